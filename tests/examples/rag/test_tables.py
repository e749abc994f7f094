import pytest
from rich.console import Console

from examples.rag import tables
from examples.rag.errors import ExampleError
from examples.rag.experiment import Board, Result, Run
from tests.support.programs import free_port
from tests.support.waiting import eventually


def rows(table):
    console = Console(width=200, color_system=None)
    with console.capture() as captured:
        console.print(table)
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in captured.get().strip().splitlines()[2:]]


def test_the_tables_show_what_the_server_says_and_no_estimate_where_it_has_none(server, service):
    missed = [{"path": "primary", "cause": "deadline", "latency_ms": 800}]
    quick = {"service": service, "path": "primary", "latency_ms": 400, "scores": {"relevance": 0.9}}
    server.send(
        [quick] * 60 + [{"service": service, "path": "hybrid", "latency_ms": 9, "earlier_attempts": missed}] * 40
    )
    eventually(lambda: server.get(service, "summary")["requests"] == 100)
    board = Board(server.url)
    summary = board.ask("GET", f"services/{service}/summary")
    prediction = board.ask("GET", f"services/{service}/what-if", params={"path": "primary", "deadline_ms": 1200})
    result = Result(Run(800, summary), prediction, Run(1200, summary))

    assert [row[:4] + row[5:] for row in rows(tables.by_path(result))][:2] == [
        ["800 ms", "primary", "60", "60.0%", "0.90 of 60"],
        ["800 ms", "hybrid", "40", "40.0%", "no data"],
    ]
    title, before, predicted, _ = rows(tables.against_prediction(result))[0]
    assert (title, before) == ("fallback share", "40.0%")
    assert predicted == f"no estimate (0.0% to {prediction['fallback_share']['high']:.1%})"


def test_a_missing_server_and_a_refusal_each_get_one_line(server):
    with pytest.raises(ExampleError, match="no Breakerboard answers at"):
        Board(f"http://127.0.0.1:{free_port()}").ask("GET", "services")
    with pytest.raises(ExampleError, match=r"the server refused GET services/nobody/summary: .*nobody"):
        Board(server.url).ask("GET", "services/nobody/summary")
