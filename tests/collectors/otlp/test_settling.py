from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from collectors.intake import Intake
from collectors.otlp import settling
from collectors.otlp.config import OtlpRule
from store.engine.database import Store
from store.requests import held_spans
from tests.collectors.otlp.exports import ROOT, call, evaluation, ids, logs, request, root, span, traces

RULES = [OtlpRule(service="svc", preset="genai")]
FAILURE, ANSWER = call(1, "big", "Boom"), call(2, "small", start_ms=200)
on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


def send(receiver, after_s, *spans):
    receiver.settle(after_s)
    return receiver.send(traces("svc", *spans), rules=RULES, after_s=after_s)


def counted(receiver, after_s, **options):
    receiver.settle(after_s, **options)
    return sorted([each.path for each in record.attempts] for record in receiver.records("svc"))


def held(receiver):
    with receiver.store.read() as session:
        return held_spans.count(session)


@pytest.fixture(autouse=True)
def _the_service_exists(receiver):
    receiver.send(logs("svc", evaluation(1, {"breakerboard.request_id": "none"})))


@on_sqlite
@pytest.mark.parametrize(
    ("spans", "wait_s"), [([root(), FAILURE, ANSWER], 10), ([FAILURE, ANSWER], 60), ([FAILURE], 300)]
)
def test_a_request_waits_longer_without_its_parent_and_longest_without_an_answer(receiver, spans, wait_s):
    send(receiver, 0, *spans)
    assert (len(counted(receiver, wait_s - 1)), len(counted(receiver, wait_s))) == (0, 1)


@on_sqlite
def test_a_slow_fallback_is_waited_for_and_the_parent_ends_the_wait(receiver):
    send(receiver, 0, FAILURE)
    send(receiver, 200, ANSWER)
    send(receiver, 205, root())
    assert (counted(receiver, 214), counted(receiver, 215)) == ([], [["big", "small"]])


def test_two_servers_and_a_restart_count_each_request_once(receiver, db):
    numbers = range(1, 9)
    with closing(Store(db)) as store, closing(Intake(store)) as intake, ThreadPoolExecutor(2) as pool:
        other = type(receiver)(store, intake)

        def send_failures(server):
            for trace in numbers:
                send(server, 0, call(1, "big", "Boom", trace=trace), root(trace=trace))

        list(pool.map(send_failures, [receiver, other]))
        # No server ran for an hour, which is no time for the rest to have come in.
        assert counted(other, 3605, started_s=3600) == []
        answers = [call(2, "small", start_ms=200, trace=trace) for trace in numbers]
        other.send(traces("svc", *answers), rules=RULES, after_s=3605)
        list(pool.map(lambda server: server.settle(3615, started_s=3600), [receiver, other]))
    assert counted(receiver, 3615) == [["big", "small"]] * len(numbers)
    receiver.settle(5000)
    assert held(receiver) == 0


@on_sqlite
def test_a_span_that_comes_after_the_wait_never_counts_its_request_again(receiver):
    send(receiver, 0, root(), ANSWER)
    send(receiver, 100, FAILURE, call(3, "big", start_ms=400))
    assert counted(receiver, 110) == [["big"], ["small"]]
    send(receiver, 2000, FAILURE)
    assert counted(receiver, 3000) == [["big"], ["small"]]


def test_past_the_limit_the_oldest_spans_are_counted_early_and_none_is_lost(receiver, monkeypatch):
    monkeypatch.setattr(settling, "MOST_HELD", 5)
    for trace in range(1, 6):
        send(receiver, trace, call(1, "big", "Boom", trace=trace), call(2, "small", start_ms=200, trace=trace))
        assert held(receiver) <= 5
    assert (len(counted(receiver, 5)), counted(receiver, 100)) == (3, [["big", "small"]] * 5)
    assert receiver.intake.counts["accepted"] == 1 + 3


@on_sqlite
def test_a_trace_that_never_ends_is_counted_as_it_goes_and_keeps_little(receiver, monkeypatch):
    monkeypatch.setattr(settling, "_MOST_SETTLED_IN_A_TRACE", 2)
    for number in range(1, 11):
        send(receiver, 30 * number, call(number, start_ms=200 * number))
    assert (len(receiver.records("svc")), held(receiver)) == (8, 2 + 2)
    assert len(counted(receiver, 400)) == 10


@on_sqlite
def test_a_try_that_cannot_be_stored_is_refused_while_its_sender_can_be_told(receiver):
    faulty = call(1, ms=-1), call(2, start_ms=3_600_000), call(3, start_ms=-(10**11)), call(4) | {"spanId": ""}
    refusals = " ".join(send(receiver, 0, *faulty).rejections)
    assert all(each in refusals for each in ("end time", "in the future", "retention limit", "spanId"))
    assert "not allowed" in receiver.send(traces("svc", ANSWER, root()), rules=RULES, only="other").rejections[0]
    assert held(receiver) == 0


@on_sqlite
def test_no_span_is_held_for_a_service_with_no_preset(receiver):
    receiver.send(traces("other", root(), ANSWER), rules=RULES)
    assert held(receiver) == 0


@pytest.mark.parametrize(("is_early", "above"), [(True, [root()]), (False, [root()]), (True, []), (False, [])])
@on_sqlite
def test_an_evaluation_of_any_try_of_the_parent_or_of_the_response_reaches_the_request(receiver, is_early, above):
    subjects = {"failure": ids(1), "answer": ids(2), "parent": ids(ROOT), "trace": {"traceId": ids(1)["traceId"]}}
    events = [evaluation(0.5, {"gen_ai.evaluation.name": name}, **named) for name, named in subjects.items()]
    events.append(evaluation(0.5, {"gen_ai.evaluation.name": "response", "gen_ai.response.id": "reply-2"}))
    send(receiver, 0, FAILURE, call(2, "small", values={"breakerboard.score.own": 0.5}, start_ms=200), *above)
    receiver.settle(0 if is_early else 60)
    receiver.send(logs("svc", *events))
    receiver.settle(60)
    assert receiver.scores("svc") == {"small": dict.fromkeys([*subjects, "response", "own"], 0.5)}


def test_an_evaluation_of_a_span_above_several_requests_is_about_the_last(receiver):
    receiver.send(logs("svc", evaluation(0.9, **ids(ROOT)), evaluation(0.1, **ids(1))))
    send(receiver, 0, call(1, "plan"), span(ROOT, {"openinference.span.kind": "CHAIN"}, ms=900))
    send(receiver, 5, call(2, "write", start_ms=200))
    receiver.settle(10)
    receiver.settle(15)
    assert receiver.scores("svc") == {"plan": {"faithfulness": 0.1}, "write": {"faithfulness": 0.9}}


@on_sqlite
def test_a_judge_whose_own_call_is_counted_scores_the_response_that_it_names(receiver):
    send(receiver, 0, call(1, "big", parent=None), call(2, "judge", parent=None, trace=2))
    receiver.settle(10)
    receiver.send(logs("svc", evaluation(0.7, {"gen_ai.response.id": "reply-1"}, **ids(2, trace=2))))
    assert receiver.scores("svc") == {"big": {"faithfulness": 0.7}, "judge": {}}


@on_sqlite
def test_an_evaluation_of_a_call_under_breakerboard_path_reaches_that_request(receiver):
    send(receiver, 0, request(ROOT, "own", ms=900), ANSWER)
    receiver.send(logs("svc", evaluation(0.7, {"gen_ai.response.id": "reply-2"})))
    receiver.settle(10)
    assert receiver.scores("svc") == {"own": {"faithfulness": 0.7}}
