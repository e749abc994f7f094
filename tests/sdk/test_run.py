import asyncio
import contextvars

import msgspec
import pytest

import breakerboard as bb
from breakerboard import _run
from breakerboard._client import connection
from breakerboard._concurrency.clock import SYSTEM
from breakerboard._protocol.records import Record
from breakerboard.testing import capture_records, set_live
from tests.sdk.harness import causes, scenario, until


def begin(name="agent", **options):
    run = bb.run(name, **options)
    run._service.buffer.open = True
    return run


def sent(run):
    """Its record as the server would read it, or None if it made none."""
    records = [msgspec.json.decode(body, type=Record) for _, body in run._service.buffer.take("requests")]
    assert len(records) <= 1
    return records[0] if records else None


def outcome(run):
    return [(each.path, each.cause, each.error) for each in sent(run).attempts]


@scenario
async def test_a_run_is_degraded_if_any_call_in_it_was(style):
    planner, _, _ = style.pair(name="planner")
    writer, primary, _ = style.pair(name="writer")
    async with begin() as whole:
        await style.call(planner)
        await style.call(writer)
    assert (whole.degraded, outcome(whole)) == (False, [("primary", None, None)])

    primary.result = OSError()
    with begin() as run:
        answers = [await style.call(each) for each in (planner, writer, planner)]
    record = sent(run)
    assert (run.degraded, record.id, record.path) == (True, run.request_id, "degraded")
    assert record.earlier_attempts == (bb.Attempt("primary", 0, "call_fell_back", "writer"),)
    assert [stage.name for stage in record.stages] == ["planner", "writer"]
    assert [(call.service, call.id, call.path, call.error) for call in record.run_calls] == [
        ("planner", answers[0].request_id, "primary", None),
        ("writer", answers[1].request_id, "fallback", "OSError"),
        ("planner", answers[2].request_id, "primary", None),
    ]


@scenario
async def test_labels_and_the_trace_pass_down_and_a_calls_own_win(style):
    rag, _, _ = style.pair(labels={"region": "eu", "tenant": "none"})
    with capture_records(rag) as records:
        with begin(labels={"tenant": "acme", "step": "any"}, trace_id=255) as run:
            await style.call(rag, labels={"step": "plan"})
            rag.record("fallback", 5, labels={"step": "plan"})
        await style.call(rag)
    for record in records[:2]:
        assert record["labels"] == {"region": "eu", "tenant": "acme", "step": "plan"}
        assert (record["in_run"], record["trace_id"]) == ({"service": "agent", "id": run.request_id}, f"{255:032x}")
    assert (records[2]["labels"]["tenant"], "in_run" in records[2], run.degraded) == ("none", False, True)


@scenario
async def test_the_budget_bounds_the_calls_and_never_the_block_itself(style, monkeypatch):
    monkeypatch.setattr(SYSTEM, "now", style.clock.now)
    rag, primary, fallback = style.pair()
    primary.takes_s, steps = 0.7, []
    with pytest.raises(bb.NoAnswer) as raised, begin(budget_ms=1000) as run:  # noqa: PT012
        steps.append((await style.call(rag)).value)
        steps.append(round(bb.time_left_s(), 3))
        await style.call(rag)
    assert (steps, causes(raised.value), fallback.calls) == (["first", 0.3], ["budget", "budget"], 0)
    assert outcome(run) == [("primary", "budget", "rag")]
    assert (rag.status().breakers["primary"], bb.time_left_s()) == ("closed", None)


def test_an_operators_budget_replaces_that_in_the_code():
    run = bb.run("agent", budget_ms=90_000)
    with run._service.settings.holding("budget_ms", "", 5), run:
        assert bb.time_left_s() <= 0.005


@scenario
async def test_a_failure_that_the_app_works_around_degrades_the_run_and_one_that_it_does_not_fails_it(style):
    rag, primary, fallback = style.pair()
    primary.result = fallback.result = OSError()
    with begin() as run:
        await style.refusal(rag)
    assert outcome(run) == [("primary", "call_failed", "rag"), ("degraded", None, None)]
    with pytest.raises(KeyError), begin() as run:
        raise KeyError("a user's text")
    assert outcome(run) == [("primary", "error", "KeyError")]


@scenario
async def test_what_a_call_would_not_count_a_run_does_not_count(style):
    rag, primary, _ = style.pair(passthrough=ValueError)
    primary.result = ValueError("mine")
    with pytest.raises(ValueError, match="mine"), begin() as mistaken:
        await style.call(rag)
    with pytest.raises(asyncio.CancelledError), begin() as cancelled:
        raise asyncio.CancelledError
    assert (sent(mistaken), sent(cancelled)) == (None, None)


@scenario
async def test_a_caller_past_its_own_limit_is_refused_and_a_routed_call_is_no_fault(style):
    rag, _, _ = style.pair({"when": lambda request: False}, limits=bb.Limits(key_requests_per_minute=1))
    with begin() as routed:
        await style.call(rag, key="ann")
    with pytest.raises(bb.RateLimited), begin() as refused:
        await style.call(rag, key="ann")
    assert outcome(routed)[0] == ("primary", "skipped", "rag")
    assert outcome(refused) == [("primary", "rate_limited", "key_requests_per_minute")]


@scenario
async def test_a_stream_counts_from_its_commit_and_once(style):
    rag, primary, _ = style.pair()
    primary.result = OSError()
    with begin() as run:
        stream = style.stream(rag)
        await style.next(stream)
        assert run.degraded
        await style.read(stream)
    assert [call.path for call in sent(run).run_calls] == ["fallback"]


@scenario
async def test_runs_nest_and_those_side_by_side_stay_apart(style):
    rag, primary, _ = style.pair()
    good, _, _ = style.pair()
    primary.result = OSError()

    async def step(service):
        async with begin("step", labels={"step": 1}) as run:
            await asyncio.sleep(0)
            await style.call(service)
        return run

    with begin(labels={"tenant": "acme"}) as outer:
        inner = await asyncio.gather(step(rag), step(good))
    assert [run.degraded for run in inner] == [True, False]
    assert (outcome(outer)[0][2], sent(inner[0]).labels) == ("step", {"tenant": "acme", "step": "1"})


@scenario
async def test_a_judge_a_shadow_call_and_a_task_that_outlives_it_are_no_part_of_a_run(style):
    failing, primary, _ = style.pair()
    primary.result = OSError()
    paths = style.backend().path("a", score_rate=1), bb.Path("b", failing.call, deadline_ms=9e4, shadow_rate=1)
    rag = style.service(*paths, scorer=lambda request, value: failing.call(request) and None)
    with capture_records(rag), begin(labels={"tenant": "acme"}) as run:
        await style.call(rag)
        await until(lambda: primary.calls >= 2 and not rag._instance.sampler.busy)
        later = contextvars.copy_context()
    with capture_records(failing) as records:
        await asyncio.to_thread(later.run, failing.call, "question")
    assert (run.degraded, "labels" in records[0]) == (False, False)


@scenario
async def test_a_call_that_was_made_for_a_hedge_that_lost_does_not_degrade_the_run(style):
    inner, primary, _ = style.pair()
    primary.result, first = OSError(), style.backend("first")
    gate = first.hang()
    hedge = bb.Path("b", lambda request: inner.call(request) and gate.set(), deadline_ms=9e4, is_empty=bool)
    with begin() as run:
        answer = await style.call(style.service(first.path("a", hedge_after_ms=0), hedge))
    assert (answer.path, primary.calls, run.degraded) == ("a", 1, False)


def test_a_generator_that_is_stepped_in_one_context_keeps_its_run_to_itself():
    rag = bb.Service("rag", [bb.Path("a", bool, deadline_ms=9e4, is_empty=bool), bb.Path("b", str, deadline_ms=9e4)])
    run = begin(budget_ms=9e4)

    def steps():
        with run:
            yield "thinking"
            yield rag.call("q").value

    context, inner = contextvars.copy_context(), steps()
    seen = [(chunk, bb.time_left_s()) for chunk in iter(lambda: context.run(next, inner, None), None)]
    assert (seen, sent(run).path) == ([("thinking", None), ("q", None)], "degraded")


def test_a_long_run_lists_its_first_calls_and_the_one_that_degraded_it():
    rag = bb.Service("rag", [bb.Path("a", str, deadline_ms=9e4), bb.Path("b", str, deadline_ms=9e4)])
    with begin() as run:
        for _ in range(250):
            rag.call("q")
        with set_live(rag, "forced", "open", target="a"):
            rag.call("q")
    calls = sent(run).run_calls
    assert (len(calls), calls[-1].cause) == (199, "forced_open")


def test_a_run_is_entered_once_and_its_arguments_are_checked():
    with bb.run("agent") as run, pytest.raises(RuntimeError, match="entered once"):
        run.__enter__()
    with pytest.raises(ValueError, match="run 'agent': budget_ms must be a number"):
        bb.run("agent", budget_ms="20s")


def test_names_past_the_limit_start_no_more_connections(mock, monkeypatch, caplog):
    monkeypatch.setattr(_run, "_services", _run._RunServices())
    monkeypatch.setattr(_run, "MOST_SERVICES", 1)
    first, again, other = (bb.run(name, url=mock.url)._service for name in ("agent-1", "agent-1", "agent-2"))
    assert (first is again, other.connection, "put what varies in labels" in caplog.text) == (True, None, True)
    connection.close(first.connection)


def test_runs_sign_off_with_the_last_service_and_report_again_if_there_are_more(mock, monkeypatch):
    monkeypatch.setattr(connection, "_open", set())
    one, two = (bb.Service(name, [bb.Path("a", str, deadline_ms=9)], url=mock.url) for name in ("one", "two"))
    idle = bb.run("idle", url=mock.url)._service
    with bb.run("busy", url=mock.url) as busy:
        one.close()
        assert idle.buffer.open
        two.close()
    assert (idle.buffer.open, busy._service.buffer.open) == (False, True)
    assert bb.run("idle", url=mock.url)._service.buffer.open
    connection._close_all()
