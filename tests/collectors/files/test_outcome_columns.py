import json

import msgspec
import pytest

from collectors.files.errors import BadFile
from tests.collectors.files.reading import items, read

ANSWERED = (None, None)


def log(*rows):
    return "\n".join(json.dumps({"path": "p", "latency_ms": 5} | row) for row in rows)


def outcome(record):
    return record.cause or ("error" if record.error else None), record.error


def outcomes(*rows, **options):
    return [outcome(each) for each in items(log(*rows), **options)]


@pytest.mark.parametrize("field", [None, "cause", "error", "status"])
@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("success", "true", "false"),
        ("Success", "TRUE", "FALSE"),
        ("ok", "1", "0"),
        ("isSuccess", "yes", "no"),
        ("failed", "false", "true"),
        ("is_error", "0.0", "1.0"),
        ("status", "True", "False"),
        ("outcome", "Succeeded", "Failed"),
    ],
)
def test_a_flag_is_read_by_what_its_column_is_named_whichever_field_it_is_mapped_to(column, good, bad, field):
    content = f"elapsed,{column}\n1,{good}\n2,{good}\n3,{good}\n4,{bad}\n"
    found, report = read(content, path="p", maps=["latency_ms=elapsed", *([f"{field}={column}"] if field else [])])
    assert [outcome(each) for each in found] == [ANSWERED] * 3 + [("error", None)]
    assert "Path p: 3 answered, 1 failed (error 1)." in report.details


def test_a_name_can_turn_a_flag_around_or_make_it_a_timeout():
    assert outcomes({"not_ok": True}, {"not_ok": False}, maps=["status=not_ok"]) == [("error", None), ANSWERED]
    assert outcomes({"timed_out": True}, {"timed_out": False}) == [("deadline", None), ANSWERED]


@pytest.mark.parametrize("maps", [[], ["error=status"], ["cause=status"]])
def test_statuses(maps):
    good = ["200 OK", "Succeeded", "completed", 304, "302 Found", "HTTP/1.1 201 Created", "2xx", "STATUS_CODE_OK", ""]
    bad = {
        "503 Service Unavailable": ("error", "503"),
        "429.0": ("error", "429"),
        "504": ("deadline", "504"),
        "Timed out": ("deadline", "Timed out"),
        "read_timeout": ("deadline", None),
        "DEADLINE_EXCEEDED": ("deadline", "DEADLINE_EXCEEDED"),
        "breaker open": ("breaker_open", None),
        "upstream_error": ("error", None),
        "Error: no order for Some Name": ("error", None),
        "\x1b[31mFAILED\x1b[0m": ("error", None),
    }
    rows = [{"status": status} for status in (*good, *bad)]
    assert outcomes(*rows, maps=maps) == [ANSWERED] * len(good) + list(bad.values())


def test_unknown_statuses_are_listed_and_their_rows_wait_for_what_they_mean():
    rows = [{"status": each} for each in ("ok", "partial", "partial", "Blocked", 0, "ok_after_timeout")]
    found, report = read(log(*rows))
    assert (len(found), report.left_out) == (1, 5)
    assert "'partial' (2), 'Blocked' (1), '0' (1), 'ok_after_timeout' (1)" in " ".join(report.details)
    told = outcomes(*rows, answered=["Partial", "ok_after_timeout"], failed=["blocked", "0"])
    assert told == [ANSWERED, ANSWERED, ANSWERED, ("error", "Blocked"), ("error", None), ANSWERED]


def test_a_status_that_is_said_to_be_good_outweighs_the_rest_of_its_row():
    assert outcomes({"status": "404 Not Found", "success": False}, answered=["404"]) == [ANSWERED]
    with pytest.raises(BadFile, match="--answered and --failed both name 'odd'"):
        outcomes({}, answered=["odd"], failed=["Odd"])


def test_the_columns_of_a_row_are_read_together():
    assert outcomes(
        {"status": 404, "success": True},
        {"status": 200, "success": False},
        {"status": 200, "error": "ChunkedEncodingError"},
        {"status": 0, "error": "dial: i/o timeout"},
        {"error_code": 1429, "response": {"status": 429}, "error_type": "rate_limit_exceeded"},
    ) == [
        ANSWERED,
        ("error", None),
        ("error", "ChunkedEncodingError"),
        ("deadline", None),
        ("error", "rate_limit_exceeded 429"),
    ]


@pytest.mark.parametrize(
    ("row", "options", "note"),
    [
        ({"status": "draft"}, {}, "'status' was not used, since none of its first words is known: 'draft'"),
        ({"success": False}, {"maps": ["status="]}, "'success' was not used"),
        ({"upstream_status": 503}, {}, "give --map status=upstream_status"),
        ({"order": {"status": "failed"}}, {}, "give --map status=order.status"),
    ],
)
def test_a_status_column_that_is_not_used_is_pointed_out(row, options, note):
    [found], report = read(log(row), **options)
    assert outcome(found) == ANSWERED
    assert note in " ".join(report.details)


def test_a_flag_that_is_named_as_a_score_is_no_outcome():
    [found] = items(log({"success": False}), scores=["passed=success"])
    assert (outcome(found), found.scores) == (ANSWERED, {"passed": 0})


@pytest.mark.parametrize(
    ("error", "kept"),
    [
        ("Order 1234 for Some Name not found", ("error", None)),
        ("Order 404 for Some Name not found", ("error", None)),
        ("200 orders were lost", ("error", None)),
        ("Alice", ("error", None)),
        ("alice@example.com", ("error", None)),
        ("sk-abc123def", ("error", None)),
        ("找不到订单", ("error", None)),
        ("RateLimitError 429", ("error", "RateLimitError 429")),
        ("context_length_exceeded", ("error", "context_length_exceeded")),
        ("\x1b[31mKeyError\x1b[0m: 'Some Name'", ("error", "KeyError")),
        ("openai.RateLimitError: Error code: 429 - {'message': 'Some Name'}", ("error", "RateLimitError 429")),
        (
            "Traceback (most recent call last):\n" + "  File x\n" * 500 + "ValueError: Some Name",
            ("error", "ValueError"),
        ),
        ("connect ECONNREFUSED 10.0.0.1:443", ("error", "ECONNREFUSED")),
        ("APITimeoutError: Request timed out.", ("deadline", "APITimeoutError")),
        ("context deadline exceeded", ("deadline", None)),
        ("BadRequestError: status 400, timeout must be positive", ("error", "BadRequestError 400")),
        ({"type": "overloaded_error", "status": 529, "message": "Some Name"}, ("error", "overloaded_error 529")),
        ({"type": "Some Name is unknown"}, ("error", None)),
        (["Some Name is unknown"], ("error", None)),
        ([], ANSWERED),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_only_an_errors_type_and_status_are_kept(error, kept):
    assert outcomes({"error": error}) == [kept]


def test_no_field_keeps_a_message_or_a_colour():
    text = "\x1b[31mOrder 1234 for Some Name not found\x1b[0m " * 10
    faults = {"cause": text, "error": text}
    parts = {"retries": [text, "HTTP 503"], "stages": [{"name": "db", "latency_ms": 1} | faults]}
    earlier = [{"path": "a", "latency_ms": 1} | faults | parts, {"path": "b", "latency_ms": 1, "error": "ReadTimeout"}]
    [found] = items(log(faults | parts | {"earlier_attempts": earlier, "instance": "\x1b[1mweb\x1b[0m"}))
    stored = msgspec.json.encode(found).decode()
    assert not any(part in stored for part in ("1234", "ome ", "[3", "[0"))
    assert [each.cause for each in found.attempts] == ["error", "deadline", "error"]
    assert (found.retries, found.stages[0].cause, found.instance) == (("error", "503"), "error", "web")


def test_a_records_own_cause_and_error_stay_as_they_are():
    faults = [("error", "ReadTimeout"), ("rate_limited", "key_rps"), ("shed", "queued"), ("low_confidence", None)]
    assert outcomes(*({"cause": cause, "error": error} for cause, error in faults)) == faults


@pytest.mark.parametrize("column", ["errors", "err", "Exceptions", "failure", "errormessage", "response.errors"])
def test_the_kin_of_an_error_column_are_read(column):
    rows = ({column: cell} for cell in ("", [], 0, "RateLimitError", ["ReadTimeout"], "it broke"))
    assert outcomes(*rows) == [ANSWERED] * 3 + [
        ("error", "RateLimitError"),
        ("deadline", "ReadTimeout"),
        ("error", None),
    ]


@pytest.mark.parametrize("column", ["error_count", "numErrors", "failure_reason", "judge.exception"])
def test_other_columns_about_errors_are_named_and_can_be_mapped(column):
    [found], report = read(log({column: 1}))
    assert outcome(found) == ANSWERED
    assert f"give --map status={column}." in " ".join(report.details)
    assert outcomes({column: 0}, {column: 1}, maps=[f"status={column}"]) == [ANSWERED, ("error", None)]


@pytest.mark.parametrize("column", ["status", "success"])
@pytest.mark.parametrize("text", ["No account for Jane", "jane@example.com", "Jane Doe", "jane-555-0100"])
def test_free_text_in_a_status_is_not_repeated(column, text):
    _, among_statuses = read(log({column: "ok"}, {column: text}))
    _, alone = read(log({column: text}))
    assert among_statuses.reasons[0].startswith(f"line 2: '{column}' has text that is not a known status")
    assert f"'{column}' was not used" in " ".join(alone.details)
    assert "jane" not in " ".join([*among_statuses.details, *among_statuses.problems, *alone.details]).lower()
