"""Deadlines against the real clock, with code that will not stop."""

import asyncio
import signal
import subprocess
import sys
import threading
import time

import pytest
import uvloop

import breakerboard as bb
from breakerboard._concurrency.clock import SYSTEM
from tests.sdk.harness import causes, scenario, until

FALLBACK = bb.Path("fallback", lambda request: "second", deadline_ms=30_000)
NEVER_TRIPS = bb.BreakerSettings(failure_threshold=10_000, window=10_000, min_calls=10_000)


def service(function, deadline_ms=30_000, **options):
    return bb.Service("rag", [bb.Path("primary", function, deadline_ms=deadline_ms, **options), FALLBACK])


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
@pytest.mark.parametrize("manner", ["ignores cancellation", "cleans up slowly"])
def test_the_fallback_does_not_wait_for_a_primary_that_will_not_stop(run, manner):
    async def main():
        let_go, stage = asyncio.Event(), []

        async def stubborn(request):
            try:
                await let_go.wait()
            except asyncio.CancelledError:
                stage.append("cancelled")
                await let_go.wait()
                stage.append("ended")
                if manner == "cleans up slowly":
                    raise
            return "too late"

        answer = await service(stubborn, 50).acall("question")
        assert (answer.value, causes(answer)) == ("second", ["deadline", None])
        assert answer.attempts[0].latency_ms >= 50
        await until(lambda: stage == ["cancelled"])
        let_go.set()
        await until(lambda: stage == ["cancelled", "ended"])

    run(main())


@scenario
async def test_more_hung_primaries_than_threads_leave_fallbacks_working_and_start_nothing_later(style):
    gate, started, before = style.gate(), [], set(threading.enumerate())

    def hang(request):
        started.append(request)
        gate.wait(30)
        return "first"

    rag = style.service(bb.Path("hung", hang, deadline_ms=800, max_threads=8, breaker=NEVER_TRIPS), FALLBACK)
    calls = [style.start(rag) for _ in range(40)]
    await until(lambda: len(started) == 8 and sum(call.done() for call in calls) == 32)
    style.clock.advance(0.8)
    answers = await asyncio.gather(*calls) + await style.repeat(rag, 5)
    assert sorted(causes(answer)[0] for answer in answers) == ["deadline"] * 8 + ["saturated"] * 37
    assert sum(thread.name == "breakerboard hung" for thread in set(threading.enumerate()) - before) == 8
    gate.set()
    await until(lambda: not rag._instance.paths["hung"].workers.busy)
    assert len(started) == 8
    assert (await style.call(rag)).value == "first"


def test_cut_off_calls_hold_at_most_a_quarter_of_the_threads():
    gate = threading.Event()
    rag = service(lambda request: gate.wait(30), 100, max_threads=8, breaker=NEVER_TRIPS)
    try:
        assert [causes(rag.call("question"))[0] for _ in range(4)] == ["deadline"] * 2 + ["saturated"] * 2
    finally:
        gate.set()


def test_the_process_exits_with_calls_still_hung_and_ctrl_c_passes_through():
    app = """if True:
        import threading, breakerboard as bb
        def hang(request):
            print("hung", flush=True)
            threading.Event().wait()
        rag = bb.Service("rag", [bb.Path("primary", hang, deadline_ms=600_000, retry=bb.Retry(on=Exception),
                                         breaker=bb.BreakerSettings(failure_threshold=1)),
                                 bb.Path("fallback", lambda request: print("fell back"), deadline_ms=1000)])
        try:
            rag.call("question")
        except KeyboardInterrupt:
            print(rag.status().breakers["primary"])
    """
    app = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n{app}"
    with subprocess.Popen([sys.executable, "-c", app], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "hung\n"
            time.sleep(0.05)  # Python cannot see a signal that lands just as a thread starts to block on a lock.
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=30)[0], process.returncode) == ("closed\n", 0)
        finally:
            process.kill()


def test_the_callers_cancellation_stops_the_path_and_counts_nothing():
    async def main():
        events = []

        async def hang(request):
            events.append("started")
            try:
                await asyncio.Event().wait()
            finally:
                events.append("stopped")

        rag = service(hang, retry=bb.Retry(on=Exception), breaker=bb.BreakerSettings(failure_threshold=1))
        call = asyncio.create_task(rag.acall("question"))
        await until(lambda: events)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        await until(lambda: events == ["started", "stopped"])
        assert rag.status().breakers["primary"] == "closed"

    asyncio.run(main())


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
def test_an_exit_raised_inside_a_path_reaches_the_caller(kind):
    def leave(request):
        raise kind

    with pytest.raises(kind):
        service(leave).call("question")


async def answer_later(request):
    await asyncio.sleep(0)
    return asyncio.get_running_loop()


@pytest.mark.parametrize("function", [answer_later, lambda request: answer_later(request)])
def test_a_coroutine_is_awaited_whichever_way_it_is_called(function):
    rag = service(function)
    assert isinstance(loop := rag.call("question").value, asyncio.AbstractEventLoop)
    assert rag.call("question").value is loop

    async def main():
        assert (await rag.acall("question")).value is asyncio.get_running_loop()

    asyncio.run(main())


def test_a_plain_function_in_the_async_call_does_not_block_the_loop():
    async def main():
        loop_ran = threading.Event()
        call = asyncio.create_task(service(lambda request: loop_ran.wait(20)).acall("question"))
        await asyncio.sleep(0.01)
        loop_ran.set()
        assert (await call).value is True

    asyncio.run(main())


def test_an_answer_in_hand_is_used_though_it_blocked_the_loop_past_its_deadline():
    async def blocking(request):
        time.sleep(0.3)
        return "first"

    assert asyncio.run(service(blocking, 250).acall("question")).value == "first"


@scenario
async def test_a_client_that_times_out_with_the_time_left_is_a_miss_and_not_an_error(style):
    async def obedient(request):
        time.sleep(bb.time_left_s())
        raise TimeoutError

    rag = style.service(style.path("primary", obedient, 10), FALLBACK, clock=SYSTEM)
    assert {causes(answer)[0] for answer in await style.repeat(rag, 8)} == {"deadline"}


def test_a_generator_is_refused_by_call_and_never_taken_for_an_answer():
    with pytest.raises(TypeError, match=r"use stream\(\)"):
        service(lambda request: (yield "chunk")).call("question")
