"""Made-up runs, in the shapes that these tools write."""

import json

import pytest

from collectors.files.errors import BadFile
from tests.collectors.files.reading import items, read

JMETER = """\
timeStamp,elapsed,label,responseCode,responseMessage,threadName,success,failureMessage,Latency,Connect
1774000800123,1204,ask,200,OK,Users 1-1,true,,104,1
1774000801123,111,ask,200,OK,Users 1-2,false,Test failed: text expected to contain Paris,11,1
1774000802123,5000,ask,Non HTTP response code: java.net.SocketTimeoutException,Read timed out,Users 1-1,false,,0,0
1774000803123,30,ask,503,Service Unavailable,Users 1-2,false,,29,0
"""
K6_CSV = """\
metric_name,timestamp,metric_value,check,error,error_code,expected_response,name,service,status,extra_tags
http_reqs,1774000800,1.000000,,,,true,ask,,200,
http_req_duration,1774000800,114.365000,,,,true,ask,,200,
vus,1774000801,1.000000,,,,,,,,
http_req_duration,1774000801,20.500000,,,1503,false,ask,,503,
http_req_duration,1774000802,60000.000000,,request timeout,1050,false,ask,,0,
"""


def k6_point(metric, value, **tags):
    data = {"time": "2026-03-20T12:00:00.625742514+02:00", "value": value, "tags": tags or None}
    return {"metric": metric, "type": "Point", "data": data}


K6_JSON = "\n".join(
    json.dumps(line)
    for line in (
        {"type": "Metric", "data": {"name": "http_req_duration", "type": "trend"}, "metric": "http_req_duration"},
        k6_point("http_reqs", 1, status="200", expected_response="true"),
        k6_point("http_req_duration", 114.365, status="200", expected_response="true"),
        k6_point("vus", 1),
        k6_point("http_req_duration", 20.5, status="503", expected_response="false", error_code="1503"),
        k6_point("http_req_duration", 6e4, status="0", error="request timeout", error_code="1050"),
    )
)


def figures(records):
    return [(each.latency_ms, each.cause, each.error) for each in records]


def test_jmeter():
    assert figures(items(JMETER, path="p")) == [
        (1204, None, None),
        (111, "error", None),
        (5000, "deadline", "SocketTimeoutException"),
        (30, None, "503"),
    ]


@pytest.mark.parametrize(("content", "column"), [(K6_CSV, "metric_name"), (K6_JSON, "metric")], ids=["csv", "json"])
def test_k6_needs_its_metric_picked(content, column):
    with pytest.raises(BadFile, match=f"--where {column}=http_req_duration.*'http_reqs'"):
        items(content, path="p")
    found, report = read(content, path="p", where=[f"{column}=http_req_duration"])
    assert figures(found) == [(114.365, None, None), (20.5, None, "503"), (60_000, "deadline", "request timeout 1050")]
    assert (report.problems, report.first.hour) == ([], 10)
    assert "--where skipped 2 rows." in report.details


def test_promptfoo_has_an_answer_where_only_an_assertion_failed():
    graded = {"gradingResult": {"componentResults": [{"pass": True, "score": 1}]}, "provider": {"id": "big"}}
    results = [
        graded | {"latencyMs": 400, "success": True, "failureReason": 0, "namedScores": {"tone": 1}},
        graded | {"latencyMs": 300, "success": False, "failureReason": 1, "error": "Expected Paris"},
        graded | {"latencyMs": 20, "success": False, "failureReason": 2, "error": "API error: 500 Oops"},
    ]
    run = {"evalId": "e", "results": {"prompts": [{"id": "a"}], "results": results}, "config": {"tests": [{"v": 1}]}}
    found = items(json.dumps(run, indent=2), maps=["path=provider.id"])
    assert figures(found) == [(400, None, None), (300, None, None), (20, None, "500")]
    assert (found[0].path, found[0].scores) == ("big", {"tone": 1})


@pytest.mark.parametrize("completion_s", [None, 1.5])
def test_deepeval_has_scores_and_a_latency_only_if_the_app_gave_one(completion_s):
    metrics = [{"name": "Answer Relevancy", "success": False, "score": 0.25, "reason": "Off topic"}]
    case = {"name": "t", "success": False, "metricsData": metrics, "runDuration": 9.1, "completionTime": completion_s}
    run = {"testRunData": {"testCases": [case], "metricsScores": [{"metric": "Answer Relevancy", "scores": [0.25]}]}}
    [found], report = read(json.dumps(run), path="p")
    assert (found.scores, found.cause) == ({"answer_relevancy": 0.25}, None)
    assert (found.latency_ms, report.is_path_scores) == ((1500, False) if completion_s else (0, True))


def test_guidellm_has_its_failures_in_a_list_of_their_own():
    def request(id, seconds, status, error=None):
        timings = {"request_latency": seconds, "time_to_first_token_ms": 40, "inter_token_latency_ms": 9}
        return timings | {
            "request_id": id,
            "request_start_time": 1774000800.5,
            "info": {"status": status, "error": error},
        }

    first = {
        "successful": [request("a", 1.5, "completed")],
        "errored": [],
        "incomplete": [request("b", 1, "cancelled")],
    }
    second = {"successful": [], "errored": [request("c", 30, "errored", "ReadTimeout('')")], "total": None}
    content = json.dumps({"benchmarks": [{"duration": 60, "requests": each} for each in (first, second)]})
    found, report = read(content, path="p")
    assert figures(found) == [(1500, None, None), (30_000, "deadline", "ReadTimeout")]
    assert (found[0].first_chunk_ms, report.first.year) == (40, 2026)
    assert "The rows in benchmarks.requests.incomplete were not read." in report.details


def test_a_status_that_k6_expected_is_answered_though_it_has_an_error_code():
    header = K6_CSV.splitlines()[0]
    flags = "true", "false", ""
    table = "\n".join([header, *(f"http_req_duration,1774000800,5,,,1404,{flag},ask,,404," for flag in flags)])
    points = (k6_point("http_req_duration", 5, status="404", error_code="1404", expected_response=f) for f in flags)
    for content in (table, "\n".join(map(json.dumps, points))):
        assert [each.error for each in items(content, path="p")] == [None, "404", "404"]
