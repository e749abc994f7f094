import json

import pytest

from breakerboard._protocol.records import Attempt, Record
from collectors.files.errors import BadFile
from tests.collectors.files.reading import items, read

ROWS = [
    {"id": 1, "path": "primary", "latency_ms": 812.5, "faithfulness": 0.9},
    {"id": 2, "path": "cache", "latency_ms": 3, "faithfulness": float("nan")},
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
SAVED = {
    "array": json.dumps(ROWS),
    "indented array": json.dumps(ROWS, indent=2),
    "lines": LINES,
    "lines with gaps": "\ufeff\n" + LINES.replace("\n", "\r\n \r\n"),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "comma after the last": json.dumps(ROWS)[:-1] + ",]",
    "fence and comment": f"```json\n// March\n{json.dumps(ROWS)}\n```",
    "under a key": json.dumps({"count": 2, "results": ROWS}, indent=1),
    "lists by column": json.dumps({name: [row[name] for row in ROWS] for name in ROWS[0]}),
    "pandas by column": json.dumps({name: {n: row[name] for n, row in enumerate(ROWS)} for name in ROWS[0]}),
    "pandas by index": json.dumps(dict(enumerate(ROWS))),
    "pandas split": json.dumps({"columns": list(ROWS[0]), "index": [0, 1], "data": [[*row.values()] for row in ROWS]}),
    "pandas table": json.dumps({"schema": {"fields": [{"name": name} for name in ROWS[0]]}, "data": ROWS}),
    "numbers as text": json.dumps([{name: str(value) for name, value in row.items()} for row in ROWS]),
}


@pytest.mark.parametrize("way", SAVED)
def test_json_in_any_usual_shape_gives_the_same_records(way):
    assert items(SAVED[way]) == [
        Record(service="svc", id="1", path="primary", latency_ms=812.5, scores={"faithfulness": 0.9}),
        Record(service="svc", id="2", path="cache", latency_ms=3),
    ]


@pytest.mark.parametrize("indent", [None, 1])
def test_an_array_far_longer_than_one_read_loses_no_row(indent):
    rows = [{"path": "p", "latency_ms": n, "text": "é]," * (n % 97)} for n in range(3000)]
    assert [each.latency_ms for each in items(json.dumps(rows, indent=indent))] == list(range(3000))


def test_a_whole_record_keeps_its_attempts_and_scores():
    earlier = {"path": "primary", "cause": "deadline", "latency_ms": 800}
    row = {"id": "r", "path": "b", "latency_ms": 3, "earlier_attempts": [earlier], "scores": {"Grounded": 1}}
    [found] = items(json.dumps(row))
    assert (found.earlier_attempts, found.scores) == ((Attempt(**earlier),), {"Grounded": 1})


def test_a_value_inside_an_object_is_mapped_by_its_dotted_name():
    row = {"path": "p", "timing": {"total": 1.5}, "error": {"type": "Timeout", "message": "private"}, "level": "INFO"}
    [found] = items(json.dumps([row]), maps=["latency_ms=timing.total:s"])
    assert (found.latency_ms, found.error, found.level) == (1500, "Timeout", None)


def test_a_field_that_first_appears_far_down_is_read():
    lines = '{"path": "p", "latency_ms": 1}\n' * 1500 + '{"path": "p", "latency_ms": 1, "Error": "503", "x": 4}\n'
    last = items(lines, scores=["x"])[-1]
    assert (last.error, last.scores) == ("503", {"x": 4})


def test_a_line_that_is_not_json_costs_only_itself():
    found, report = read('ncy_ms": 2}\n' + LINES + "[1]\n" + '{"path": "cut sh')
    assert len(found) == 2
    assert report.reasons == ["line 1: it is not JSON", "line 4: it is not a JSON object", "line 5: it is not JSON"]


def test_rows_that_share_a_line_are_named_by_their_number():
    assert read(json.dumps([*ROWS, {"path": "p"}]))[1].reasons == ["item 3: latency_ms is empty"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[]", "the file has no rows"),
        (json.dumps(ROWS)[:-1], "ends before its JSON array does"),
        (json.dumps(ROWS, indent=1).replace('"cache"', "cache"), "line 10: the JSON is broken"),
        ('[{"a":' + "[" * 100_000, "nests too deeply"),
        ('[{"a":"' + "x" * 17 * 2**20, "longer than the limit of 16 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_broken_json_is_refused_with_its_place(content, message):
    with pytest.raises(BadFile, match=message):
        items(content)
