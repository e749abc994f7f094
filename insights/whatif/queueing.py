"""Signs that a path's calls wait for each other, so that a replay under another deadline would mislead.

A backend that drops a call when it is cut off has less to do under a shorter deadline, and more under a longer one.
If calls queue for it, their latency then follows the deadline.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile, product
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from breakerboard._protocol.records import Record
from insights.stats import proportions
from insights.stats.proportions import probit
from insights.whatif.attempt_samples import ENOUGH_FINISHED, Floats
from insights.whatif.drift import answered_within, calls_to
from model import formats
from model.rollups.tally import Metric, Tally
from model.rollups.timeline import Step

_FEWEST_CALLS, _BLOCKS = 80, 16
# In standard errors between blocks of time, and as a correlation of ranks.
_SURE, _LEAST_CORRELATION = 4.0, 0.08
# That needs fewer where it is a single test with a control group.
_SURE_IF_RANDOM = 3.2
# The least that matters, as a part of the latency or as a share of the calls that are cut off.
_FELT = 0.02
# What counts as more load, and as slower, in probits.
_BUSIER, _SLOWER = 1.25, 0.75
_FEWEST_ON_A_SIDE, _FEWEST_STEPS = 30, 2


@dataclass(frozen=True, slots=True)
class QueueSign:
    """What the path's latency was seen to move with, and a sentence that says how it showed."""

    moves_with: Literal["load", "deadline"]
    why: str


@dataclass(frozen=True, slots=True)
class DeadlineMove:
    """A change of the path's deadline, with the steps of traffic just before it and just after it, in time order."""

    before_ms: float
    before: Sequence[Tally]
    after_ms: float
    after: Sequence[Tally]


def follows_deadline(path: str, move: DeadlineMove) -> QueueSign | None:
    """With no queue, the share of calls that need more than a given time is the same under either deadline."""
    is_raised = move.after_ms > move.before_ms
    shorter_ms, longer_ms = sorted((move.before_ms, move.after_ms))
    for ms in (shorter_ms, longer_ms):
        before = _slower_than(ms, path, move.before, move.before_ms)
        after = _slower_than(ms, path, move.after, move.after_ms)
        if not (before and after):
            continue
        low, high = (before, after) if is_raised else (after, before)
        # Deadlines are changed as trouble comes and goes. A move that was under way already is not the change's doing.
        under_way = _trend(min(ms, move.before_ms), path, move.before) * (1 if is_raised else -1)
        if _is_slower(high, low) and under_way < _SLOWER / 2:
            return QueueSign(
                "deadline",
                f"The latency of {path} moves with its deadline: {formats.percent(low[0])} of its calls needed over "
                f"{formats.millis(ms)} under a deadline of {formats.millis(shorter_ms)}, and "
                f"{formats.percent(high[0])} under {formats.millis(longer_ms)}.",
            )
    return None


def follows_bursts(path: str, requests: Sequence[Record], late: Sequence[Record]) -> QueueSign | None:
    """Whether a call is slower when more calls began just before it. `requests` are all those of some span.

    It counts calls that began, and not calls in flight, of which any slow spell leaves more.
    """
    calls = _Calls.of(path, requests)
    if len(calls.start_ms) < _FEWEST_CALLS:
        return None
    began, slow_ms = calls.start_ms, float(np.quantile(calls.ran_ms, 0.9))
    for each, window_ms in product((calls, _Calls.of(path, late)), (slow_ms, 4 * slow_ms)):
        # Near the ends, some of a call's neighbours are missing.
        inside = (each.start_ms > began[0] + window_ms + slow_ms) & (each.start_ms < began[-1] - window_ms - slow_ms)
        at, needs = each.start_ms[inside], each.needs_ms[inside]
        # A record's time is in whole milliseconds, so a call may seem to have begun just beside itself.
        before = began.searchsorted(at - 2) - began.searchsorted(at - window_ms)
        after = began.searchsorted(at + window_ms) - began.searchsorted(at + 2)
        # Calls that come at an even pace have no bursts, only the rounding of the count.
        if len(at) < _FEWEST_CALLS or before.var() <= before.mean() / 4:
            continue
        correlation, errors = _correlation(at, before, needs)
        # If a sender's times are not when its calls ended, a slow call seems to have begun early or late. Then it has
        # as many fewer neighbours on one side as it has more on the other, which no queue brings about.
        is_shifted = _correlation(at, after, needs)[0] < -correlation / 2
        is_felt = each.is_slower_in(inside, before > before.mean())
        if correlation >= _LEAST_CORRELATION and errors >= _SURE and is_felt and not is_shifted:
            return QueueSign(
                "load",
                f"The latency of {path} moves with its load: a call takes longer when more calls began in the "
                f"{formats.latency(float(f'{window_ms:.2g}'))} before it.",
            )
    return None


def follows_late_calls(path: str, requests: Sequence[Record], late: Sequence[Record]) -> QueueSign | None:
    """Whether a cut-off call that is left to finish holds up the next ones. This shows also at an even pace.

    The calls that finish are drawn at random, so those that are dropped are a control group.
    """
    calls, finished_ms = _Calls.of(path, requests), _Calls.of(path, late).start_ms
    if len(finished_ms) < ENOUGH_FINISHED:
        return None
    chosen = calls.is_cut & (calls.start_ms > finished_ms[0]) & (calls.start_ms < finished_ms[-1])
    at, cut_ms = calls.start_ms[chosen], calls.ran_ms[chosen]
    was_finished = np.isin(np.arange(len(at)), ((at[1:] + at[:-1]) / 2).searchsorted(finished_ms[1:-1]))
    # The calls that would have had its slot began at about the time that it was cut off.
    first, last = (calls.start_ms.searchsorted(at + part * cut_ms) for part in (0.5, 1.25))
    sums, has_next = np.append(0, _ranks(calls.needs_ms).cumsum()), last > first
    slowness = (sums[last] - sums[first])[has_next] / (last - first)[has_next]
    if _correlation(at[has_next], was_finished[has_next].astype(float), slowness)[1] < _SURE_IF_RANDOM:
        return None
    return QueueSign(
        "load",
        f"The latency of {path} moves with its load: calls take longer after a cut-off call is left to finish than "
        "after one is dropped.",
    )


def follows_rate(path: str, steps: Sequence[Step], before: Sequence[Step]) -> QueueSign | None:
    """Whether calls became slow as more of them came. This also shows where all are cut off, or they are very many."""
    # The last step may still be filling.
    served = list(dropwhile(lambda step: not step.tally.requests, (*before, *steps)))[:-1]
    if len(served) < 3 * _FEWEST_STEPS or not any(step.tally.count(Metric.MISS, path, "deadline") for step in steps):
        return None
    until_ms = served[0].start_ms + (served[-1].end_ms - served[0].start_ms) / 3
    early = [step for step in served if step.start_ms < until_ms]
    lately = [step for step in served if step.start_ms >= max(until_ms, steps[0].start_ms)]
    if min(len(early), len(lately)) < _FEWEST_STEPS:
        return None
    (usual, usual_error), (rate, error) = _rate(early), _rate(lately)
    if rate < _BUSIER * usual or rate - usual < _SURE * math.hypot(error, usual_error):
        return None
    sides = [[step.tally for step in side] for side in (early, lately)]
    shortest_ms = min(Tally.joined(side).stat(Metric.MISS, path, "deadline").mean or math.inf for side in sides)
    low, high = (_slower_than(shortest_ms, path, side, math.inf) for side in sides)
    if not (low and high and _is_slower(high, low)):
        return None
    return QueueSign(
        "load",
        f"The latency of {path} moves with its load: {formats.percent(high[0])} of its calls need over "
        f"{formats.millis(shortest_ms)} at {formats.rate(rate)}, and {formats.percent(low[0])} did at "
        f"{formats.rate(usual)}.",
    )


def _trend(ms: float, path: str, steps: Sequence[Tally]) -> float:
    """How much more of the last calls than of all needed over that long, in probits."""
    calls = np.cumsum([calls_to(tally, path) for tally in reversed(steps)])
    last = steps[-1 - int(calls.searchsorted(3 * _FEWEST_ON_A_SIDE)) :]
    whole, end = (_slower_than(ms, path, each, math.inf) for each in (steps, last))
    return probit(end[0]) - probit(whole[0]) if whole and end else 0


def _rate(steps: Sequence[Step]) -> tuple[float, float]:
    """Per second, with its standard error. It counts requests, since a breaker that opens leaves fewer calls."""
    counts = np.array([step.tally.requests for step in steps])
    seconds = np.array([step.end_ms - step.start_ms for step in steps]) / 1000
    rate = float(counts.sum() / seconds.sum())
    return rate, math.sqrt(max(counts.sum(), ((counts - rate * seconds) ** 2).sum())) / float(seconds.sum())


def _slower_than(ms: float, path: str, steps: Sequence[Tally], deadline_ms: float) -> tuple[float, float] | None:
    """The share of calls that gave no answer by then, and how many independent calls that is worth."""
    calls = np.array([calls_to(tally, path) - tally.count(Metric.MISS, path, "error") for tally in steps])
    if calls.sum() < _FEWEST_ON_A_SIDE:
        return None
    slow = calls - np.array([answered_within(tally, path, ms) for tally in steps])
    share = float(slow.sum() / calls.sum())
    between = float(((slow - share * calls) ** 2).sum()) / calls.sum() ** 2
    worth = min(float(calls.sum()), share * (1 - share) / between if between > 1e-12 else math.inf)
    if ms <= deadline_ms:
        return share, worth
    whole = Tally.joined(steps)
    if (finished := whole.count(Metric.LATE, path)) < ENOUGH_FINISHED:
        return None
    return share * (1 - answered_within(whole, path, ms, Metric.LATE) / finished), min(
        worth, finished / max(share, 0.01)
    )


def _is_slower(one: tuple[float, float], other: tuple[float, float]) -> bool:
    is_sure = proportions.difference(*one, *other, z=3)[0] > 0
    return is_sure and one[0] - other[0] >= 0.1 and probit(one[0]) - probit(other[0]) >= _SLOWER


@dataclass(frozen=True, slots=True)
class _Calls:
    """Those that answered or were cut off, in the order in which they began."""

    start_ms: Floats
    ran_ms: Floats
    is_cut: NDArray[np.bool_]

    @classmethod
    def of(cls, path: str, records: Sequence[Record]) -> _Calls:
        found = []
        for record in records:
            assert record.time is not None
            timeline = record.timeline
            began_ms = 1000 * record.time.timestamp() - max(start_ms + each.latency_ms for start_ms, each in timeline)
            for after_ms, attempt in timeline:
                if attempt.path == path and attempt.cause in (None, "deadline"):
                    found.append((began_ms + after_ms, attempt.latency_ms, attempt.cause is not None))
        start_ms, ran_ms, is_cut = np.array(sorted(found), np.float64).reshape(-1, 3).T
        return cls(start_ms, ran_ms, is_cut.astype(bool))

    @property
    def needs_ms(self) -> Floats:
        return np.where(self.is_cut, math.inf, self.ran_ms)

    def is_slower_in(self, among: NDArray[np.bool_], part: NDArray[np.bool_]) -> bool:
        """By enough to matter. Where calls take much the same time, ranks also show a delay of a millisecond."""
        ran, cut = self.ran_ms[among], self.is_cut[among]
        more_cut = cut[part].mean() - cut[~part].mean()
        return bool(ran[part].mean() >= (1 + _FELT) * ran[~part].mean() or more_cut >= _FELT)


def _correlation(at_ms: Floats, one: Floats, other: Floats) -> tuple[float, float]:
    """Of their ranks within blocks of time, so that no slow drift makes it. Also that in standard errors."""
    if len(at_ms) < _FEWEST_CALLS:
        return 0, 0
    blocks = np.array_split(at_ms.argsort(), _BLOCKS)
    x, y = ([ranks[block] - ranks[block].mean() for block in blocks] for ranks in (_ranks(one), _ranks(other)))
    products = np.array([a @ b for a, b in zip(x, y, strict=True)])
    scale = math.sqrt(sum(a @ a for a in x) * sum(b @ b for b in y))
    if not scale:
        return 0, 0
    # Blocks that happen to agree are no surer than independent calls would be.
    error = max(float(products.std(ddof=1)) * math.sqrt(_BLOCKS), scale / math.sqrt(len(at_ms)))
    return float(products.sum()) / scale, float(products.sum()) / error


def _ranks(values: Floats) -> Floats:
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, side="right")) / 2
