import json

import pytest

from collectors.otlp.config import OtlpRule
from tests.collectors.otlp.exports import attributes, evaluation, ids, logs, request, span, traces

pytestmark = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


def test_earlier_attempts_come_out_of_the_spans_duration(receiver):
    earlier = json.dumps([{"path": "primary", "cause": "deadline", "latency_ms": 800}])
    said = {"breakerboard.earlier_attempts": earlier, "breakerboard.config_version": "7", "breakerboard.score.f": 0.78}
    receiver.send(traces("svc", request(1, "fallback", said, ms=1100)))
    [found] = receiver.records("svc")
    assert (found.latency_ms, found.total_ms, found.config_version, found.scores) == (300, 1100, 7, {"f": 0.78})
    assert (found.earlier_attempts[0].cause, found.cause, found.trace_id) == ("deadline", None, f"{1:032x}")


def test_a_span_that_failed_is_a_request_with_no_answer_and_only_the_errors_type_is_kept(receiver):
    raised = {"name": "exception", "attributes": attributes({"exception.type": "Boom", "exception.message": "private"})}
    failed = {"code": 2, "message": "private"}
    receiver.send(
        traces(
            "svc",
            request(1, "typed", {"error.type": "429"}, status=failed),
            request(2, "raised", status=failed, events=[raised]),
            request(3, "recovered", events=[raised]),
            request(4, "empty", {"breakerboard.cause": "empty"}),
        )
    )
    assert {each.path: (each.cause, each.error) for each in receiver.records("svc")} == {
        "typed": ("error", "429"),
        "raised": ("error", "Boom"),
        "recovered": (None, None),
        "empty": ("empty", None),
    }


def test_a_rule_picks_spans_and_names_their_paths(receiver):
    chat = {"gen_ai.operation.name": "chat"}
    rule = OtlpRule(service="gate*", where=chat, path_from="gen_ai.response.model", paths={"big-*": "primary"})
    spans = [
        span(1, chat | {"gen_ai.response.model": "big-2026"}),
        span(2, chat | {"gen_ai.response.model": "small", "gen_ai.request.model": "big-2026"}),
        span(3, chat | {"gen_ai.request.model": "big-2026", "error.type": "timeout"}),
        span(4, {"gen_ai.operation.name": "embeddings", "gen_ai.response.model": "embedder"}),
    ]
    receiver.send(traces("gateway", *spans), rules=[rule])
    found = sorted((each.path, each.error or "") for each in receiver.records("gateway"))
    assert found == [("primary", ""), ("primary", "timeout"), ("small", "")]
    assert receiver.send(traces("other", *spans), rules=[rule]).requests == []


def test_evaluations_on_the_requests_own_span_are_its_scores(receiver):
    inline = {"annotations.0.annotation.name": "helpful", "annotations.0.annotation.score": 4}
    inline |= {"session.evaluations.0.evaluation.name": "mood", "session.evaluations.0.evaluation.score": 1}
    event = {"name": "gen_ai.evaluation.result", "attributes": evaluation(0.5)["attributes"]}
    receiver.send(traces("svc", request(1, values=inline, events=[event])))
    assert receiver.scores("svc") == {"primary": {"helpful": 4, "faithfulness": 0.5}}


def test_each_bad_span_is_refused_alone_with_its_reason(receiver):
    contents = receiver.send(
        traces(
            "svc",
            request(1),
            request(2, "x" * 10_000),
            request(3, ms=-1),
            request(4, traceId="not hex"),
            request(5, start_ms=3_600_000),
            request(6, values={"breakerboard.earlier_attempts": "["}),
            request(7, startTimeUnixNano=2**64 - 1, endTimeUnixNano=2**64 - 1),
        )
    )
    assert len(receiver.records("svc")) == 1
    assert contents.rejections == [
        "path must have at most 200 characters",
        "a span needs a start time, and an end time that is not before it",
        "a span needs a traceId of 32 hex digits and a spanId of 16",
        "breakerboard.earlier_attempts must be a JSON array, as text",
        *["time is more than 5 min in the future"] * 2,
    ]


def test_a_service_that_is_missing_or_not_the_tokens_costs_only_the_spans_that_matter(receiver):
    spans = request(1), span(2, {"gen_ai.operation.name": "chat"})
    assert receiver.send(traces(None, *spans)).rejections == ["the resource has no service.name"]
    assert receiver.send(traces("svc", *spans), only="mine").rejections == [
        "service 'svc' is not allowed for this token"
    ]


def test_an_evaluation_with_no_number_leaves_its_request_unscored(receiver):
    receiver.send(traces("svc", request(1)))
    contents = receiver.send(
        logs(
            "svc",
            evaluation(None, {"error.type": "timeout"}, **ids(1)),
            evaluation(None, {"gen_ai.evaluation.score.label": "pass"}, **ids(1)),
            evaluation(0.5, {"gen_ai.evaluation.name": None}, **ids(1)),
            evaluation(0.5),
        )
    )
    assert receiver.scores("svc") == {"primary": {}}
    assert (len(contents.warnings), len(contents.rejections)) == (1, 2)
