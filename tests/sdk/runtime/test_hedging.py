import asyncio
import threading

import pytest

import breakerboard as bb
from breakerboard._runtime import hedging
from breakerboard._runtime.attempt import PathAttempt
from breakerboard.testing import capture_records, set_live
from tests.sdk.harness import Style, scenario, until

ONE_FAULT = bb.BreakerSettings(failure_threshold=1, failure_rate=0.01, window=1, min_calls=1)
ATTEMPTS = []


@pytest.fixture(autouse=True)
def noting_attempts(monkeypatch):
    monkeypatch.setattr(hedging, "PathAttempt", lambda *args: ATTEMPTS.append(PathAttempt(*args)) or ATTEMPTS[-1])
    yield
    ATTEMPTS.clear()


def hedged(style, hedge="prefer", **options):
    rag, primary, fallback = style.pair({"hedge_after_ms": 500, "hedge": hedge, "breaker": ONE_FAULT}, **options)
    return rag, primary, fallback


def told(outcome):
    return [(each.path, each.start_ms, each.latency_ms, each.cause) for each in outcome.attempts]


async def after(style, seconds, backend, calls=1):
    """Passes time, and waits until the backend has had that many calls."""
    style.clock.advance(seconds)
    await until(lambda: backend.calls >= calls)


async def seen(rag, path):
    """Waits until the request has taken note of that path's answer, so that time may pass again."""
    await until(lambda: any(each.path is rag._instance.paths[path] and each.ready_at for each in ATTEMPTS))


@scenario
async def test_in_the_worked_example_the_user_waits_800_ms_and_not_1100(style):
    rag, primary, fallback = hedged(style)
    primary.hang()
    fallback.takes_s = 0.3
    call = style.start(rag)
    await after(style, 0, primary)
    await after(style, 0.5, fallback)
    answer = await call
    assert (answer.value, answer.total_ms, answer.latency_ms, answer.degraded) == ("second", 800, 300, True)
    assert told(answer) == [("primary", 0, 800, "deadline"), ("fallback", 500, 300, None)]


@scenario
async def test_an_answer_before_the_hedge_is_recorded_as_if_there_were_none(style):
    rag, primary, fallback = hedged(style)
    primary.takes_s = 0.499
    assert ((await style.call(rag)).attempts, fallback.calls) == ((bb.Attempt("primary", 499),), 0)
    primary.takes_s, primary.result = 0, OSError()
    assert told(await style.call(rag)) == [("primary", None, 0, "error"), ("fallback", None, 0, None)]


@scenario
async def test_prefer_waits_for_the_earlier_path_and_the_unused_answer_is_paid_for(style):
    async def priced(request):
        bb.report_usage(model="small", input_tokens=10, output_tokens=5)
        style.clock.advance(0.1)
        return "second"

    primary = style.backend("first")
    rag = style.service(primary.path("primary", hedge_after_ms=500), style.path("fallback", priced))
    gate = primary.hang()
    with capture_records(rag) as records:
        call = style.start(rag)
        await after(style, 0, primary)
        style.clock.advance(0.5)
        await seen(rag, "fallback")
        style.clock.advance(0.1)
        gate.set()
        answer = await call
    assert (answer.value, answer.degraded) == ("first", False)
    assert told(answer) == [("fallback", 500, 100, "cancelled"), ("primary", 0, 700, None)]
    (unused,) = records[0]["earlier_attempts"]
    assert (unused["output_tokens"], "usage_partial" in unused, records[0]["start_ms"]) == (5, False, 0)


@scenario
async def test_race_takes_the_first_answer_and_does_not_blame_the_loser(style):
    rag, primary, fallback = hedged(style, "race")
    primary.hang()
    fallback.takes_s = 0.1
    call = style.start(rag)
    await after(style, 0, primary)
    await after(style, 0.5, fallback)
    answer = await call
    assert (answer.total_ms, told(answer)) == (600, [("primary", 0, 600, "cancelled"), ("fallback", 500, 100, None)])
    assert rag.status().breakers["primary"] == "closed"


@pytest.mark.parametrize("hedge", ["prefer", "race"])
@pytest.mark.parametrize(("result", "cause"), [(OSError(), "error"), ("", "empty")])
@scenario
async def test_a_hedge_that_fails_is_followed_by_the_next_and_costs_the_earlier_path_nothing(
    style, hedge, result, cause
):
    first, second, third = style.backend("first"), style.backend(result), style.backend("third")
    rag = style.service(first.path("a", hedge_after_ms=500, hedge=hedge), second.path("b"), third.path("c"))
    gate, _ = first.hang(), third.hang()
    call = style.start(rag)
    await after(style, 0, first)
    await after(style, 0.5, third)
    gate.set()
    assert told(await call) == [("b", 500, 0, cause), ("c", 500, 0, "cancelled"), ("a", 0, 500, None)]


@scenario
async def test_a_hedge_goes_past_a_path_that_is_forced_open_and_says_so_only_if_it_mattered(style):
    first, second, third = style.backend("first"), style.backend(), style.backend("third")
    rag = style.service(first.path("a", hedge_after_ms=500), second.path("b"), third.path("c"))
    with set_live(rag, "forced", "open", target="b"):
        for calls, result, expected in ((1, "first", ["cancelled", None]), (2, "", ["empty", "forced_open", None])):
            gate, first.result = first.hang(), result
            call = style.start(rag)
            await after(style, 0, first, calls)
            await after(style, 0.5, third, calls)
            gate.set()
            assert [each.cause for each in (await call).attempts] == expected


@scenario
async def test_a_mistake_that_only_the_hedge_finds_is_raised_only_if_its_turn_comes(style):
    rag, primary, fallback = hedged(style, "race", passthrough=ValueError)
    fallback.result, gate = ValueError("mine"), primary.hang()
    call = style.start(rag)
    await after(style, 0, primary)
    style.clock.advance(0.5)
    await seen(rag, "fallback")
    gate.set()
    assert (await call).value == "first"

    primary.hang()
    call = style.start(rag)
    await after(style, 0, primary, 2)
    await after(style, 0.5, fallback, 2)
    style.clock.advance(0.3)
    with pytest.raises(ValueError, match="mine"):
        await call
    assert not rag._instance._shedder.in_flight


@scenario
async def test_a_retry_goes_on_beside_the_hedge(style):
    results = [ConnectionError(), "first"]

    async def flaky(request):
        if isinstance(result := results.pop(0), Exception):
            raise result
        return result

    fallback = style.backend("second")
    retry = bb.Retry(base_s=0.4, factor=1)
    rag = style.service(style.path("primary", flaky, hedge_after_ms=100, retry=retry), fallback.path("fallback"))
    answer = await style.call(rag)
    assert (answer.value, answer.attempts[-1].retries) == ("first", ("ConnectionError",))
    assert (answer.attempts[0].cause, answer.attempts[0].start_ms) == ("cancelled", 100)


@pytest.mark.parametrize(("result", "budget", "hedges"), [("first", 0.1, 13), ("first", 0, 0), ("", 0.1, 40)])
@pytest.mark.parametrize("style", [Style(is_async=True)])  # A thread may have its answer before the hedge is due.
@scenario
async def test_the_budget_bounds_the_extra_calls_but_not_those_that_were_needed_anyway(style, result, budget, hedges):
    primary, fallback = style.backend(result), style.backend("second")
    never_trips = bb.BreakerSettings(empty_trips=False)
    paths = primary.path("primary", hedge_after_ms=0, breaker=never_trips), fallback.path("fallback")
    answers = await style.repeat(style.service(*paths, hedge_budget=budget), 40)
    assert sum(answer.attempts[0].start_ms is not None for answer in answers) == hedges


@scenario
async def test_nothing_is_hedged_under_load(style):
    first, second = style.backend("first"), style.backend("second")
    load = bb.Load(high_at=1, signal=lambda: 5, high_path="primary")
    rag = style.service(first.path("primary", hedge_after_ms=0), second.path("fallback"), load=load)
    assert (len((await style.call(rag)).attempts), second.calls) == (1, 0)


@scenario
async def test_the_hedge_and_its_mode_are_live_settings(style):
    rag, primary, _ = style.pair()
    primary.hang()
    with set_live(rag, "hedge_after_ms", 0, target="primary"), set_live(rag, "hedge", "race", target="primary"):
        assert told(await style.call(rag)) == [("primary", 0, 0, "cancelled"), ("fallback", 0, 0, None)]
    with (
        pytest.raises(ValueError, match="does not apply to fallback"),
        set_live(rag, "hedge", "race", target="fallback"),
    ):
        pass


@scenario
async def test_a_stream_is_hedged_up_to_its_first_chunk_and_the_loser_is_closed(style):
    gate, begun, closed = style.gate(), style.gate(), []

    async def slow(request):
        try:
            begun.set()
            await style.wait(gate)
            yield "late"
        finally:
            closed.append(request)

    async def quick(request):
        await style.wait(begun)
        yield "x"
        yield "y"

    rag = style.service(style.path("primary", slow, hedge_after_ms=0, hedge="race"), style.path("fallback", quick))
    stream = style.stream(rag)
    assert (await style.read(stream), [each.cause for each in stream.attempts]) == (["x", "y"], ["cancelled", None])
    gate.set()
    await until(lambda: closed)


def test_a_caller_that_goes_away_cancels_both_calls():
    started, cancelled = [], []

    async def hangs(request):
        started.append(request)
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(request)

    async def main():
        rag = bb.Service(
            "rag", [bb.Path("a", hangs, deadline_ms=9e4, hedge_after_ms=1), bb.Path("b", hangs, deadline_ms=9e4)]
        )
        with capture_records(rag) as records:
            call = asyncio.create_task(rag.acall("q"))
            await until(lambda: len(started) == 2)
            call.cancel()
            await until(lambda: len(cancelled) == 2)
        assert (call.cancelled(), records) == (True, [])

    asyncio.run(main())


def test_what_a_losing_thread_goes_on_to_use_is_sent_after_it():
    entered, gate = threading.Event(), threading.Event()

    def slow(request):
        entered.set()
        gate.wait(30)
        bb.report_usage(model="big", input_tokens=100, output_tokens=50)
        return "late"

    first = bb.Path("a", slow, deadline_ms=9e4, hedge_after_ms=0, hedge="race")
    rag = bb.Service("rag", [first, bb.Path("b", lambda request: entered.wait(30), deadline_ms=9e4)])
    with capture_records(rag) as records:
        rag.call("q")
        gate.set()
        asyncio.run(until(lambda: len(rag._instance.buffer.queues["requests"]) == 2))
    assert [records[1][name] for name in ("kind", "path", "cause", "output_tokens")] == ["late", "a", "cancelled", 50]


def test_a_hedge_with_no_free_thread_keeps_its_ordinary_turn():
    fail = threading.Event()
    first = bb.Path("a", lambda request: fail.wait(30) and None, deadline_ms=9e4, hedge_after_ms=0)
    rag = bb.Service("rag", [first, bb.Path("b", str, deadline_ms=9e4)])
    workers = rag._instance.paths["b"].workers
    submit, refusals = workers.submit, [False]
    workers.submit = lambda *args: (fail.set() or refusals.pop()) if refusals else submit(*args)
    assert [(each.path, each.cause) for each in rag.call("q").attempts] == [("a", "empty"), ("b", None)]


def test_a_hedge_on_the_last_path_or_with_an_unknown_mode_is_refused():
    with pytest.raises(ValueError, match="put it on the path that is slow"):
        bb.Service("rag", [bb.Path("a", str, deadline_ms=9), bb.Path("b", str, deadline_ms=9, hedge_after_ms=5)])
    with pytest.raises(ValueError, match="hedge must be one of prefer, race"):
        bb.Path("a", str, deadline_ms=9, hedge="first")


@pytest.mark.parametrize("loser", ["a", "b"])
def test_threads_that_lost_never_shut_out_a_call_that_is_needed(loser):
    entered, hold = threading.Semaphore(0), threading.Event()

    def loses(request):
        if request == "needed":
            return loser
        entered.release()
        return hold.wait(30)

    def wins(request):
        return None if request == "needed" else entered.acquire(timeout=30)

    first, second = (loses, wins) if loser == "a" else (wins, loses)
    paths = (
        bb.Path("a", first, deadline_ms=9e4, hedge="race", max_threads=4),
        bb.Path("b", second, deadline_ms=9e4, max_threads=4),
    )
    rag = bb.Service("rag", paths)
    with set_live(rag, "hedge_after_ms", 0, target="a"):
        assert rag.call("spare").attempts[0].cause == "cancelled"
    assert rag.call("needed").value == loser
    hold.set()
