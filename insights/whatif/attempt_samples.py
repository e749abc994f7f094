"""How a path's attempts go: a weighted sample of durations and endings, drawn up from its rollups.

A call that was cut off hides its true duration. Here it stays "at least this long", unless calls that were left to
finish, or that ran under a looser deadline, show what such calls go on to do.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from model.rollups.histogram import GROWTH
from model.rollups.tally import Metric, Stat, Tally

Floats = NDArray[np.float64]

# Fewer finished calls than this give no estimate.
ENOUGH_FINISHED = 10
_ENOUGH_LOOSER = 20
_ENOUGH_OUTLASTING = 5
_SPREAD = GROWTH ** np.linspace(-0.4, 0.4, 5)


class Ending(IntEnum):
    ANSWER = 0
    # An error or an empty answer, after that long.
    FAULT = 1
    # It takes at least that long.
    CUT = 2
    # The same, but it lost a hedge, so no deadline was missed.
    CANCELLED = 3
    # A fallback answered, and the record does not say what became of this path.
    UNTOLD = 4
    SKIPPED = 5
    # The request ends here, whatever the deadline.
    REFUSED = 6


@dataclass(frozen=True, slots=True)
class AttemptSample:
    ms: Floats
    weight: Floats
    end: NDArray[np.int8]

    @classmethod
    def of(cls, ms: Sequence[float] | Floats, weight: Sequence[float] | Floats, end: Ending) -> AttemptSample:
        return cls(np.asarray(ms, np.float64), np.asarray(weight, np.float64), np.full(len(ms), end, np.int8))

    @classmethod
    def joined(cls, parts: Iterable[AttemptSample]) -> AttemptSample:
        kept = [cls.of([], [], Ending.ANSWER), *parts]
        ms, weight = np.concatenate([p.ms for p in kept]), np.concatenate([p.weight for p in kept])
        return cls(ms, weight, np.concatenate([p.end for p in kept])).where(weight > 0)

    def where(self, chosen: NDArray[np.bool_]) -> AttemptSample:
        return AttemptSample(self.ms[chosen], self.weight[chosen], self.end[chosen])

    def scaled_to(self, count: float) -> AttemptSample:
        return AttemptSample(self.ms, self.weight * count / self.weight.sum(), self.end)

    def count(self, *ends: Ending) -> float:
        return float(self.weight[np.isin(self.end, ends)].sum() if ends else self.weight.sum())

    def draw(self, uniform: Floats) -> tuple[Floats, NDArray[np.int8]]:
        order = np.lexsort((self.ms, self.end))
        below = self.weight[order].cumsum()
        picked = order[np.minimum(below.searchsorted(uniform * below[-1]), len(order) - 1)]
        return self.ms[picked], self.end[picked]


def observed(
    tally: Tally,
    path: str,
    *,
    deadlines_ms: Collection[float] = (),
    has_stage_deadlines: bool = False,
    ignored_causes: Collection[str] = (),
    ignored_errors: float = 0,
    exact_ms: Sequence[float] = (),
) -> AttemptSample:
    """`deadlines_ms` are those that the path is known to have had. `exact_ms` are some of its answers' latencies."""
    misses = tally.split(Metric.MISS, "name", path)
    cut = _cut_offs(misses.pop("deadline", Stat()), deadlines_ms, has_stage_deadlines)
    answers = _spread(tally.stat(Metric.ANSWERED, path), Ending.ANSWER, exact_ms)
    for limit_ms in {*deadlines_ms, *cut.ms[cut.end == Ending.CUT][-1:]}:
        # The bucket that holds a deadline reaches past it, but those answers came in time.
        answers.ms[(answers.ms > limit_ms) & (answers.ms <= limit_ms * GROWTH)] = limit_ms
    parts = [answers, cut]
    misses.pop("cancelled", None)
    for how, stat in tally.split(Metric.CANCELLED, "name", path).items():
        parts.append(_spread(stat, Ending.ANSWER if how == "unused" else Ending.CANCELLED))
    for cause, stat in misses.items():
        if cause in ("error", "empty", "budget"):
            faults = _spread(stat, Ending.FAULT)
            if cause == "error" and ignored_errors:
                faults = faults.scaled_to(stat.count - ignored_errors)
            # An attempt that the budget left out says nothing about the path.
            parts.append(faults.where(faults.ms > 0) if cause == "budget" else faults)
        elif cause not in ignored_causes:
            refused = min(stat.count, tally.count(Metric.FAILED, path, cause))
            parts.append(AttemptSample.of([stat.mean or 0], [refused], Ending.REFUSED))
            parts.append(AttemptSample.of([stat.mean or 0], [stat.count - refused], Ending.SKIPPED))
    return _with_cancelled_imputed(AttemptSample.joined(parts))


def _with_cancelled_imputed(attempts: AttemptSample) -> AttemptSample:
    """Kaplan and Meier's rule again: a call that lost a hedge goes on as those did that were seen to outlast it."""
    if not attempts.count(Ending.CANCELLED):
        return attempts
    calls = attempts.where(attempts.end <= Ending.CANCELLED)
    order = np.lexsort((calls.end, calls.ms))
    ms, weight, end = calls.ms[order], calls.weight[order], calls.end[order]
    longer, longer_seen = (each[::-1].cumsum()[::-1] - each for each in (weight, weight * (end != Ending.CANCELLED)))
    is_moved = (end == Ending.CANCELLED) & (longer_seen >= _ENOUGH_OUTLASTING)
    gain = np.cumprod(1 + np.divide(weight, longer, out=np.zeros_like(weight), where=is_moved))
    imputed = AttemptSample(ms, weight * gain, end).where(~is_moved)
    return AttemptSample.joined([imputed, attempts.where(attempts.end > Ending.CANCELLED)])


def sampled_calls(tally: Tally, metric: Metric, path: str, exact_ms: Sequence[float] = ()) -> AttemptSample:
    """The path's late or shadow calls."""
    ends = {"": Ending.ANSWER, "deadline": Ending.CUT}
    return AttemptSample.joined(
        _spread(stat, ends.get(cause, Ending.FAULT), () if cause else exact_ms)
        for cause, stat in tally.split(metric, "name", path).items()
    )


def impute_cut_offs(attempts: AttemptSample, finished: AttemptSample) -> tuple[AttemptSample, float]:
    """Puts what is known of the cut-off calls in their place. Also gives the number of calls that this rests on."""
    is_cut = attempts.end == Ending.CUT
    if is_cut.any() and finished.count() >= ENOUGH_FINISHED:
        # The bucket that holds a deadline begins before it, but these calls all missed it.
        missed_ms = np.maximum(finished.ms, attempts.ms[is_cut].min() + 0.001)
        in_their_place = AttemptSample(missed_ms, finished.weight, finished.end).scaled_to(attempts.count(Ending.CUT))
        return AttemptSample.joined([attempts.where(~is_cut), in_their_place]), finished.count()
    # Kaplan and Meier's rule: a call cut off early goes on as those did that were seen to get past that point.
    ms, end, weight, fewest = attempts.ms, attempts.end, attempts.weight.copy(), 0.0
    for cut_ms in np.unique(ms[is_cut]):
        well_past = ms > cut_ms * 1.05
        if attempts.weight[well_past & (end == Ending.ANSWER)].sum() < _ENOUGH_LOOSER:
            break
        moved, heirs = is_cut & (ms == cut_ms), ((ms > cut_ms) & (end <= Ending.FAULT)) | (well_past & is_cut)
        weight[heirs] *= 1 + weight[moved].sum() / weight[heirs].sum()
        weight[moved], fewest = 0, float(attempts.weight[heirs].sum())
    return AttemptSample(ms, weight, end).where(weight > 0), fewest


def _cut_offs(stat: Stat, deadlines_ms: Collection[float], has_stage_deadlines: bool) -> AttemptSample:
    ms, counts = _buckets(stat)
    if len(ms) and ms[-1] <= ms[0] * GROWTH**3:
        ms, counts = np.array([stat.mean]), np.array([stat.count])
    at_deadline = ms.copy()
    for deadline_ms in sorted(deadlines_ms):
        # Timers fire late, which does not show that the call needed that much more.
        at_deadline[(ms >= deadline_ms / GROWTH) & (ms <= 1.3 * deadline_ms + 20)] = deadline_ms
    cut = AttemptSample.of(at_deadline, counts, Ending.CUT)
    if has_stage_deadlines and deadlines_ms:
        cut.end[at_deadline < min(deadlines_ms)] = Ending.FAULT
    return cut


def _buckets(stat: Stat) -> tuple[Floats, Floats]:
    if stat.mean is None:
        return np.array([]), np.array([])
    return stat.histogram.buckets() if stat.histogram.blob else (np.array([stat.mean]), np.array([stat.count]))


def _spread(stat: Stat, end: Ending, exact_ms: Sequence[float] = ()) -> AttemptSample:
    """Each bucket's count is spread over the exact values that fall in it, or evenly if those are few."""
    centres, counts = _buckets(stat)
    parts = []
    if len(exact_ms) and len(centres):
        exact = np.asarray(exact_ms, np.float64)
        bucket = np.minimum((centres * GROWTH**0.5).searchsorted(exact), len(centres) - 1)
        held = np.bincount(bucket, minlength=len(centres))
        is_known = held >= np.minimum(counts, 20)
        parts.append(AttemptSample.of(exact, (counts * is_known)[bucket] / held[bucket], end))
        counts = counts * ~is_known
    even = AttemptSample.of(np.outer(centres, _SPREAD).ravel(), np.repeat(counts / len(_SPREAD), len(_SPREAD)), end)
    return AttemptSample.joined([*parts, even])
