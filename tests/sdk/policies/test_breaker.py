import asyncio
import random
import time

import pytest

import breakerboard as bb
from breakerboard.testing import set_live
from tests.sdk.harness import causes, scenario, until


def state(rag):
    return rag.status().breakers["primary"]


async def trip(style, rag, primary):
    primary.result = OSError()
    await style.repeat(rag, 5)
    assert state(rag) == "open"
    primary.result = "first"
    primary.requests.clear()


async def first_cause(style, rag, **options):
    return causes(await style.call(rag, **options))[0]


@scenario
async def test_five_errors_in_a_row_trip_it_and_three_probes_close_it(style):
    rag, primary, _ = style.pair()
    for primary.result in [OSError()] * 4 + ["first"] + [OSError()] * 4:
        await style.call(rag)
    assert state(rag) == "closed"
    assert [await first_cause(style, rag) for _ in range(2)] == ["error", "breaker_open"]
    primary.result = "first"
    style.clock.advance(29.9)
    assert await first_cause(style, rag) == "breaker_open"
    style.clock.advance(0.2)
    assert [(await first_cause(style, rag), state(rag)) for _ in range(3)] == [
        (None, "half_open"),
        (None, "half_open"),
        (None, "closed"),
    ]


@scenario
async def test_of_a_hundred_callers_at_once_exactly_three_probe_and_one_failure_reopens_it(style):
    rag, primary, _ = style.pair()
    await trip(style, rag, primary)
    style.clock.advance(30)
    gate, primary.result = primary.hang(), OSError()
    calls = [style.start(rag) for _ in range(100)]
    await until(lambda: sum(call.done() for call in calls) == 97 and primary.calls == 3)
    gate.set()
    assert sorted(causes(answer)[0] for answer in await asyncio.gather(*calls)) == ["breaker_open"] * 97 + ["error"] * 3
    assert state(rag) == "open"
    style.clock.advance(30)
    for primary.result in ("first", "first", OSError()):
        await style.call(rag)
    assert state(rag) == "open"


@pytest.mark.parametrize("ending", ["the caller's mistake", "a limit", "the caller's deadline", "an exit", "a hang"])
@scenario
async def test_a_probes_slot_comes_back_however_it_ends(style, ending):
    rag, primary, _ = style.pair({"breaker": bb.BreakerSettings(half_open_max_calls=1)}, passthrough=ValueError)
    await trip(style, rag, primary)
    style.clock.advance(30)
    if ending == "the caller's mistake":
        primary.result = ValueError()
        await style.refusal(rag, ValueError)
    elif ending == "a limit":
        with set_live(rag, "requests_per_minute", 0):
            await style.refusal(rag, bb.RateLimited)
    elif ending == "the caller's deadline":
        primary.takes_s = 0.1
        assert await first_cause(style, rag, deadline_ms=10) == "budget"
    elif ending == "an exit":
        primary.result = (leaving := type("Leaving", (BaseException,), {}))()
        await style.refusal(rag, leaving)
    else:
        primary.hang()
        call = style.start(rag)
        await until(lambda: primary.calls)
        style.clock.advance(1)
        assert causes(await call) == ["deadline", None]
        style.clock.advance(30)
    primary.result, primary.gate = "first", None
    assert (state(rag), await first_cause(style, rag), state(rag)) == ("half_open", None, "closed")


@pytest.mark.parametrize("style", ["async"], indirect=True)
@scenario
async def test_a_cancelled_probe_gives_its_slot_back(style):
    rag, primary, fallback = style.pair({"breaker": bb.BreakerSettings(half_open_max_calls=1)})
    await trip(style, rag, primary)
    style.clock.advance(30)
    primary.hang()
    call, fell_back = style.start(rag), fallback.calls
    await until(lambda: primary.calls)
    call.cancel()
    await asyncio.wait([call])
    primary.gate = None
    assert (await first_cause(style, rag), state(rag), fallback.calls) == (None, "closed", fell_back)


@pytest.mark.parametrize("late_result", ["first", OSError()], ids=repr)
@pytest.mark.parametrize("after_s", [20, 31])
@scenario
async def test_a_result_from_before_the_last_transition_changes_nothing(style, late_result, after_s):
    rag, primary, _ = style.pair({"deadline_ms": 60_000, "breaker": bb.BreakerSettings(half_open_max_calls=1)})
    gate, primary.result = primary.hang(), late_result
    early = style.start(rag)
    await until(lambda: primary.calls)
    primary.gate = None
    await trip(style, rag, primary)
    style.clock.advance(after_s)
    before = state(rag)
    gate.set()
    await early
    assert state(rag) == before
    style.clock.advance(31 - after_s)
    assert state(rag) == "half_open"


@scenario
async def test_nothing_moves_a_breaker_that_is_forced_open(style):
    rag, primary, _ = style.pair()
    gate = primary.hang()
    early = style.start(rag)
    await until(lambda: primary.calls)
    with set_live(rag, "forced", "open", target="primary"):
        gate.set()
        assert (await early).path == "primary"
        style.clock.advance(3600)
        assert (await first_cause(style, rag), rag.forced("primary"), primary.calls) == ("forced_open", "open", 1)
    assert await first_cause(style, rag) is None


@scenario
async def test_forced_closed_it_lets_all_through_and_shows_that_it_would_be_open(style):
    rag, primary, _ = style.pair()
    primary.result = OSError()
    with set_live(rag, "forced", "closed", target="primary"):
        assert {causes(answer)[0] for answer in await style.repeat(rag, 20)} == {"error"}
        assert state(rag) == "open"
    assert await first_cause(style, rag) == "breaker_open"


@pytest.mark.parametrize(
    ("name", "value"),
    [("failure_threshold", 99), ("failure_rate", 1), ("half_open_max_calls", 9), ("deadline_ms", 5000)],
)
@scenario
async def test_editing_a_setting_keeps_an_open_breaker_open(style, name, value):
    rag, primary, _ = style.pair()
    await trip(style, rag, primary)
    with set_live(rag, name, value, target="primary"):
        assert await first_cause(style, rag) == "breaker_open"
    assert state(rag) == "open"


@scenario
async def test_raising_the_deadline_of_a_path_that_tripped_on_deadlines_makes_a_probe_due(style):
    rag, primary, _ = style.pair()
    primary.takes_s = 0.92
    assert [causes(answer)[0] for answer in await style.repeat(rag, 21)] == ["deadline"] * 20 + ["breaker_open"]
    with set_live(rag, "deadline_ms", 1000, target="primary"):
        assert [answer.path for answer in await style.repeat(rag, 3)] == ["primary"] * 3
        assert state(rag) == "closed"


@scenario
async def test_with_no_traffic_it_shows_that_a_probe_is_due_and_looking_uses_no_slot(style):
    rag, primary, _ = style.pair()
    await trip(style, rag, primary)
    style.clock.advance(30)
    assert {state(rag) for _ in range(10)} == {"half_open"}
    assert [answer.path for answer in await style.repeat(rag, 3)] == ["primary"] * 3


@pytest.mark.parametrize("failure", ["error", "deadline", "empty"])
@scenario
async def test_nine_failures_in_ten_trip_it_also_at_one_request_every_few_seconds(style, failure):
    rag, primary, _ = style.pair({"breaker": bb.BreakerSettings(failure_threshold=10)})
    bad = {"error": (OSError(), 0), "deadline": ("first", 0.9), "empty": ("", 0)}[failure]
    for number in range(20):
        assert state(rag) == "closed"
        primary.result, primary.takes_s = ("first", 0) if number % 10 == 0 else bad
        await style.call(rag)
        style.clock.advance(5)
    assert state(rag) == "open"


@scenario
async def test_four_misses_in_ten_give_that_much_fallback_and_no_more(style):
    rag, primary, _ = style.pair()
    draws = random.Random(1)
    slow = [draws.random() < 0.4 for _ in range(500)]
    degraded = []
    for is_slow in slow:
        primary.takes_s = 0.92 if is_slow else 0.1
        degraded.append((await style.call(rag)).degraded)
    assert degraded == slow


@scenario
async def test_callers_with_tiny_deadlines_neither_trip_nor_saturate_it_for_everyone(style):
    rag, primary, _ = style.pair({"max_threads": 8})
    primary.hang()
    for _ in range(30):
        already, call = primary.calls, style.start(rag, deadline_ms=1)
        await until(lambda already=already, call=call: call.done() or primary.calls > already)
        style.clock.advance(0.002)
        assert causes(await call)[0] in ("budget", "saturated")
    primary.gate = None
    assert (await first_cause(style, rag), state(rag)) == (None, "closed")


@pytest.mark.parametrize("shift_s", [3600, -3600])
def test_moving_the_wall_clock_changes_no_deadline_cooldown_or_bucket(monkeypatch, shift_s):
    true_time = time.time

    def move_the_clock(request):
        monkeypatch.setattr(time, "time", lambda: true_time() + shift_s)
        monkeypatch.setattr(time, "time_ns", lambda: int(time.time() * 1e9))
        return bb.time_left_s()

    breaker = bb.BreakerSettings(failure_threshold=1, recovery_timeout_s=1800)
    broken = bb.Path("primary", lambda request: 1 / 0, deadline_ms=600_000, breaker=breaker)
    fallback = bb.Path("fallback", move_the_clock, deadline_ms=600_000)
    rag = bb.Service("rag", [broken, fallback], limits=bb.Limits(tokens_per_hour=100))
    assert 500 < rag.call("question", tokens=90).value <= 600
    assert causes(rag.call("question", tokens=1)) == ["breaker_open", None]
    with pytest.raises(bb.RateLimited) as refused:
        rag.call("question", tokens=90)
    assert refused.value.retry_after_s == pytest.approx(81 * 36, abs=100)
