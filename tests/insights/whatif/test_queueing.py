from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from benchmarks.support import worlds
from benchmarks.support.worlds import World
from benchmarks.what_if.backends import Setup, serve
from breakerboard._protocol.records import Record
from insights.whatif import queueing
from insights.whatif.queueing import DeadlineMove
from model.rollups.timeline import Step
from tests.insights.tallies import NOON, answered, fell_back, late, miss, tally

QUEUE = World("queue", slots=3)
NO_QUEUE = [World("steady"), World("drift", drift=0.2), World("runs", runs=0.3), World("conversations", turns=8)]


def recorded(world, *, is_paced=False, stamped_at_start=False):
    """Ten minutes of the primary's calls under 1,000 ms, and a fifth of the cut-off ones as they finish."""
    rng = np.random.default_rng(1)
    requests = worlds.draw(world, 600, rng)
    if is_paced:
        requests = replace(requests, at_s=np.linspace(0, 600, len(requests)))
    finishes = rng.random(len(requests)) < 0.2
    took_ms = serve(Setup(world, drops_cancelled=True), requests, np.full(len(requests), 1000), finishes).primary_ms

    def call(at_s, ms, **fields):
        time = NOON + timedelta(seconds=at_s if stamped_at_start else at_s + ms / 1000)
        return Record("primary", ms, service="rag", time=time, **fields)

    calls = list(zip(requests.at_s.tolist(), took_ms.tolist(), finishes, strict=True))
    return (
        [call(at_s, min(ms, 1000), cause="deadline" if ms > 1000 else None) for at_s, ms, _ in calls],
        [call(at_s, ms, kind="late") for at_s, ms, runs_on in calls if runs_on and ms > 1000],
    )


def test_at_a_queue_a_call_is_slower_after_a_burst():
    sign = queueing.follows_bursts("primary", *recorded(QUEUE))
    assert (sign.moves_with, "more calls began" in sign.why) == ("load", True)


def test_at_an_even_pace_a_queue_shows_by_the_calls_that_are_left_to_finish():
    records = recorded(QUEUE, is_paced=True)
    assert queueing.follows_bursts("primary", *records) is None
    assert "left to finish" in queueing.follows_late_calls("primary", *records).why


@pytest.mark.parametrize("world", NO_QUEUE, ids=lambda world: world.name)
@pytest.mark.parametrize("options", [{}, {"is_paced": True, "stamped_at_start": True}], ids=["as sent", "misdated"])
def test_slow_spells_are_no_queue(world, options):
    records = recorded(world, **options)
    assert queueing.follows_bursts("primary", *records) is None
    assert queueing.follows_late_calls("primary", *records) is None


def test_a_burst_that_delays_calls_by_a_millisecond_is_no_queue():
    at_s = np.random.default_rng(0).exponential(0.2, 2000).cumsum()
    took_ms = 700 + np.arange(len(at_s)) - at_s.searchsorted(at_s - 0.7)
    calls = zip(at_s.tolist(), took_ms.tolist(), strict=True)
    records = [Record("primary", ms, service="rag", time=NOON + timedelta(seconds=s + ms / 1000)) for s, ms in calls]
    assert queueing.follows_bursts("primary", records, []) is None


def test_few_calls_or_none_show_no_queue():
    requests, finished = recorded(QUEUE)
    for rule in (queueing.follows_bursts, queueing.follows_late_calls):
        assert [rule("primary", requests[:count], finished) for count in (0, 1, 50)] == [None] * 3


def step(slow, deadline_ms=800, needs_ms=900, calls=100):
    """`slow` of the calls need that long, and a fifth of those that are cut off finish."""
    if needs_ms <= deadline_ms:
        return tally(answered(calls - slow, 500), answered(slow, needs_ms))
    return tally(answered(calls - slow, 500), fell_back(slow, miss("deadline", deadline_ms)), late(slow // 5, needs_ms))


def test_latency_follows_the_deadline_if_as_many_are_cut_off_under_a_longer_one():
    shorter, longer = [step(40)] * 6, [step(40, 2000, 2100)] * 6
    raised, lowered = DeadlineMove(800, shorter, 2000, longer), DeadlineMove(2000, longer, 800, shorter)
    assert queueing.follows_deadline("primary", raised) == queueing.follows_deadline("primary", lowered)
    assert queueing.follows_deadline("primary", raised).why == (
        "The latency of primary moves with its deadline: 0% of its calls needed over 2,000 ms under a deadline of "
        "800 ms, and 40% under 2,000 ms."
    )


def test_it_does_not_if_the_slow_calls_then_answer():
    assert queueing.follows_deadline("primary", DeadlineMove(800, [step(40)] * 6, 2000, [step(40, 2000)] * 6)) is None


def test_trouble_that_began_just_before_the_change_is_not_laid_to_it():
    before = [step(2)] * 15 + [step(60)] * 2
    assert queueing.follows_deadline("primary", DeadlineMove(800, before, 2000, [step(60, 2000)] * 6)) is None


@pytest.mark.parametrize(
    ("usual", "lately", "slow", "is_found"),
    [(100, 200, 0.5, True), (100, 100, 0.5, False), (100, 200, 0.02, False), (5, 7, 0.8, False)],
    ids=["busier and slower", "only slower", "only busier", "busier by chance"],
)
def test_latency_follows_the_rate_if_both_have_risen(usual, lately, slow, is_found):
    tallies = [step(usual // 50, calls=usual)] * 30 + [step(round(slow * lately), calls=lately)] * 10
    steps = [Step(60_000 * i, 60_000 * (i + 1), each) for i, each in enumerate(tallies)]
    assert (queueing.follows_rate("primary", steps[30:], steps[:30]) is not None) == is_found
