import json
import tracemalloc

import pytest

from collectors.files.errors import BadFile
from collectors.files.importer import import_file
from collectors.files.options import ImportOptions
from tests.collectors.files.reading import items, read


def rows(*latencies):
    return [{"path": "p", "latency_ms": each, "passages": [{"rank": 1}]} for each in latencies]


def latencies(document, indent=None, **options):
    return [each.latency_ms for each in items(json.dumps(document, indent=indent), **options)]


def test_the_list_that_has_latencies_is_found_among_others():
    found, report = read(json.dumps({"path": "run.yaml", "results": {"tests": [{"id": 1}], "results": rows(1, 2)}}))
    assert [each.latency_ms for each in found] == [1, 2]
    assert "The rows were found in results.results; --rows names other lists." in report.details


def test_lists_that_are_alike_must_be_named():
    document = {"warm_up": rows(1), "run.1": {"main": rows(2, 3)}}
    with pytest.raises(BadFile, match=r"could be in 'warm_up', 'run.1.main'; name one or more of these with --rows"):
        latencies(document)
    assert latencies(document, rows=["run.1.main"]) == [2, 3]
    assert latencies(document, rows=["run.1.main", "warm_up"]) == [1, 2, 3]


@pytest.mark.parametrize("padding", [0, 100_000])
def test_a_path_leads_through_every_item_of_a_list_or_names_one(padding):
    document = {"runs": [{"duration": 9, "log": "x" * padding, "calls": rows(n, n + 1)} for n in (1, 3)]}
    assert latencies(document) == latencies(document, rows=["runs.calls"]) == [1, 2, 3, 4]
    assert latencies(document, rows=["runs.1.calls"]) == [3, 4]


def test_each_line_of_json_lines_can_hold_rows():
    content = "\n".join(json.dumps({"batch": rows(n, n)}) for n in (1, 2))
    assert [each.latency_ms for each in items(content, rows=["batch"])] == [1, 1, 2, 2]


@pytest.mark.parametrize("indent", [None, 1])
def test_a_document_far_longer_than_one_read_loses_no_row(indent):
    document = {"before": list(range(30_000)), "results": {"results": rows(*range(3000))}, "after": {"a": [{}]}}
    assert latencies(document, indent) == list(range(3000))


def test_a_document_is_never_held_whole(tmp_path):
    answered = [row | {"answer": "word " * 20_000} for row in rows(*range(200))]
    (tmp_path / "run.json").write_text(json.dumps({"results": {"results": answered}}))
    tracemalloc.start()
    with (tmp_path / "run.json").open("rb") as file:
        report = import_file(file, "run.json", ImportOptions("svc"), None)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (report.read, peak < 4 * 2**20) == (200, True)


@pytest.mark.parametrize(
    ("content", "named", "message"),
    [
        (json.dumps({"a": {"b": rows(1)}}), ["a.c"], "--rows: nothing is at 'a.c'. The lists of objects are 'a.b'"),
        (json.dumps({"a": {"b": rows(1)}}), ["a.b", "c"], "--rows: nothing is at 'c'"),
        (json.dumps({"a": [1, 2]}), ["a"], "item 2: it is not a JSON object"),
        (json.dumps({"a": {"b": rows(1)}}, indent=1)[:-1], [], "ends before its JSON object does"),
        (json.dumps({"a": {"b": rows(1)}}, indent=1).replace('"b":', '"b"'), [], "line 3: the JSON is broken"),
        ('{"a":' * 100_000, [], "nests too deeply"),
        ("path,latency_ms\np,1\n", ["a"], "this file is not JSON"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_path_or_a_broken_document_is_named(content, named, message):
    with pytest.raises(BadFile, match=message):
        items(content, rows=named)
