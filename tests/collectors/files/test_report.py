import json

import pytest

from collectors.files.errors import BadFile
from collectors.files.options import ImportOptions, conditions, mapped_columns, zone_named
from tests.collectors.files.reading import read

FELL_BACK = json.dumps({"path": "b", "latency_ms": 3, "earlier_attempts": [{"path": "a", "latency_ms": 800}]})


def test_the_first_rows_are_shown_as_they_were_read_and_all_are_counted_by_path_and_outcome():
    content = "time,path,latency_s,cause,error\n2026-03-20T12:00:00+02:00,Main,1.5,timeout,\n" + "".join(
        f",{path},0.1,{fault}\n"
        for path, fault in [("main", ",")] * 5 + [("main", ",503"), ("cache", ","), ("main", "rate_limited,key_rps")]
    )
    _, report = read(content)
    assert len(report.first_rows) == 5
    assert report.first_rows[0] == {
        "Row": "line 2",
        "Time (UTC)": "2026-03-20 10:00:00",
        "Path": "main",
        "Latency": "1,500.0 ms",
        "Outcome": "failed: deadline",
        "Error": "timeout",
    }
    assert report.details[:3] == [
        "All paths: 6 answered, 2 failed (deadline 1, error 1), 1 refused.",
        "Path main: 5 answered, 2 failed (deadline 1, error 1), 1 refused.",
        "Path cache: 1 answered, 0 failed.",
    ]


def test_a_score_file_shows_its_first_scores():
    _, report = read("request_id,faithfulness\nr1,0.5\n")
    assert report.first_rows == [{"Row": "line 2", "Request id": "r1", "Score": "faithfulness", "Value": "0.5"}]


def test_a_likely_wrong_unit_and_an_unused_time_are_pointed_out():
    content = "when,path,duration\n2026-03-20T10:00:00Z,p,0.004\n2026-03-20T10:00:01Z,p,0.8\n"
    notes = " ".join(read(content, maps=["latency_ms=duration"])[1].details)
    assert "give --map latency_ms=duration:s" in notes
    assert "give --map time=when" in notes
    assert "give" not in " ".join(read(content, maps=["latency_ms=duration:s", "time=when"])[1].details)


def test_the_primary_must_be_a_path_that_answered_or_was_tried():
    assert [read(FELL_BACK, primary=name)[1].read for name in "ab"] == [1, 1]
    with pytest.raises(BadFile, match=r"--primary: the file has no path named 'B'. Its paths are 'b'"):
        read(FELL_BACK, primary="B")


def test_the_arguments_are_the_same_in_whatever_order_they_were_given():
    def arguments(order):
        return ImportOptions(
            "svc",
            "p",
            mapped_columns(["time=when", "latency_ms=took:s", "request_id=n:ms"][::order]),
            {"f": "grade"},
            "comma",
            "dmy",
            zone_named("Europe/Berlin"),
            where=conditions(["b=2", "a=x=1"][::order]),
            rows=["r"],
            primary="p",
            answered=["fine"],
            failed=["bad"],
        ).arguments()

    assert arguments(1) == arguments(-1)
    assert " ".join(map(" ".join, arguments(1))) == (
        "--path p --primary p --rows r --where a=x=1 --where b=2 --map id=n --map latency_ms=took:s --map time=when "
        "--score f=grade --answered fine --failed bad --decimal comma --date-order dmy --timezone Europe/Berlin"
    )
    assert ImportOptions("svc").arguments() == []


@pytest.mark.parametrize(
    ("given", "listed"),
    [
        ("=took", "=took:ms"),
        ("=took:ms", "=took:ms"),
        ("=took_s", "=took_s:ms"),
        ("=took_ms:ms", "=took_ms"),
        ("=", "="),
    ],
)
def test_the_arguments_give_a_unit_that_the_columns_name_does_not(given, listed):
    options = ImportOptions("svc", columns=mapped_columns([f"latency_ms{given}"]))
    assert options.arguments() == [("--map", f"latency_ms{listed}")]
