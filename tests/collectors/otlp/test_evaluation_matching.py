from datetime import timedelta
from itertools import permutations

from store import retention
from store.requests import traces
from tests.collectors.otlp import exports
from tests.collectors.otlp.exports import NOW, evaluation, ids, logs, request, span

CALL = {"gen_ai.operation.name": "chat"}
FAITHFUL = {"faithfulness": 0.5}


def late(value, scope=""):
    key = f"{scope}evaluations.0.evaluation"
    return {f"{key}.name": "faithfulness", f"{key}.score": value, f"{key}.explanation": "private"}


def stories(trace):
    """The exports that each lead one evaluation to the request on the path `scored`, beside one that gets none."""
    at = {"trace": trace}
    scored, other = request(1, "scored", parent=9, **at), request(5, "other", parent=9, start_ms=200, **at)
    call = span(2, CALL | {"gen_ai.response.id": f"chat-{trace}"}, parent=1, start_ms=10, ms=50, **at)
    return {
        "its span": [[scored, other], evaluation(0.5, **ids(1, trace))],
        "a span inside it": [[scored, other], [call], evaluation(0.5, **ids(2, trace))],
        "a response inside it": [[scored, other], [call], evaluation(0.5, {"gen_ai.response.id": f"chat-{trace}"})],
        "a span below one that is not kept": [
            [scored, other],
            [span(3, {}, parent=1, **at), span(2, CALL, parent=3, start_ms=10, **at)],
            evaluation(0.5, **ids(2, trace)),
        ],
        "any span of a trace that it is the root of": [[request(1, "scored", **at)], evaluation(0.5, **ids(7, trace))],
        "a link": [[scored, other], [request(8, "carrier", late(0.5), trace=trace + 500, links=[ids(1, trace)])]],
        "its whole trace": [[scored], [span(8, late(0.5, "trace."), trace=trace + 500, links=[ids(9, trace)])]],
    }


def test_an_evaluation_finds_its_request_however_it_names_it_and_in_whatever_order_they_come(receiver):
    trace = 0
    for way, parts in stories(0).items():
        for order in permutations(range(len(parts))):
            trace += 1
            service = f"svc-{trace}"
            for index in order:
                part = stories(trace)[way][index]
                receiver.send(exports.traces(service, *part) if isinstance(part, list) else logs(service, part))
            assert {"other": {}} | receiver.scores(service) == {"scored": FAITHFUL, "other": {}}, (way, order)
            assert receiver.waiting(service) == 0


def test_an_evaluation_waits_for_its_own_request_while_another_of_the_trace_is_there(receiver):
    receiver.send(exports.traces("svc", request(1, "first", parent=9)))
    for _ in range(2):
        receiver.send(logs("svc", evaluation(0.5, **ids(2))))
    assert (receiver.scores("svc"), receiver.waiting("svc")) == ({"first": {}}, 1)
    receiver.send(exports.traces("svc", request(2, "second", parent=9)))
    assert receiver.scores("svc") == {"first": {}, "second": FAITHFUL}


def test_a_judge_can_be_another_service_unless_its_token_is_for_that_service_alone(receiver):
    receiver.send(exports.traces("svc", request(1, "a", trace=1), request(1, "b", trace=2)))
    receiver.send(logs("judge", evaluation(0.5, **ids(1, trace=1))))
    receiver.send(logs("judge", evaluation(0.5, **ids(1, trace=2))), only="judge")
    assert receiver.scores("svc") == {"a": FAITHFUL, "b": {}}


def test_an_evaluation_can_name_its_request_by_id_and_a_later_one_replaces_it(receiver):
    receiver.send(exports.traces("svc", request(1, values={"breakerboard.request_id": "r-1"})))
    receiver.send(logs("svc", evaluation(0.1, **ids(1)), evaluation(0.2, **ids(1))))
    assert receiver.scores("svc") == {"primary": {"faithfulness": 0.2}}
    receiver.send(logs("svc", evaluation(0.5, {"breakerboard.request_id": "r-1"})))
    assert receiver.scores("svc") == {"primary": FAITHFUL}


def test_spans_and_waiting_evaluations_go_with_the_raw_rows(receiver):
    receiver.send(exports.traces("svc", request(1, parent=9)))
    receiver.send(logs("svc", evaluation(0.5, **ids(2))))
    list(retention.sweep(receiver.store, NOW + timedelta(days=8)))
    with receiver.store.read() as session:
        assert traces.spans(session, [f"{1:032x}"]) == []
    assert receiver.waiting("svc") == 0
