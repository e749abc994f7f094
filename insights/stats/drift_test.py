"""Whether a path's scores have really fallen, when they are looked at every few seconds and may be heavily skewed.

A t-test fails at this twice over. Looked at often enough, a 5% test always fires. And where nearly every score is 5
and a few are 1, three bad ones in a row are far likelier than the normal curve says. So evidence is measured by
Hoeffding's bound for values with a known variance and a worst case ("Probability Inequalities for Sums of Bounded
Random Variables", 1963, theorem 3). It treats the scores as the most lopsided that they could be, a coin that
now and then gives the worst score, and it needs only the sums that the rollups hold. Chance alone gives evidence
of E about once in e**E independent looks, or less.

That holds for independent scores. Real ones come in conversations and drift, so more evidence is asked for as the
path's own past varies more between blocks of time than chance explains.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from insights.stats.dispersion import Dispersion, StepSums
from insights.stats.means import ENOUGH_SCORES
from insights.stats.sensitivity import FloatArray
from model.cached import cached_property
from model.times import from_ms, to_ms

# benchmarks/quality_alerts.py and benchmarks/alerts/quality.py measure what these give.
_TO_FIRE = 14.0
# For each time that the variance is larger than by chance. Drift gives fewer independent looks, so this is less.
_TO_FIRE_ON_SWINGS = 13.0
# In standard errors, with the swings: a fall that no drift explains, and how far a fall must be past the least drop.
_FAR, _SURELY_LARGE = 7.0, 2.0
# So few scores may have shown no bad conversation yet, nor may a single day. Their variance gets a margin.
_FEW_FOR_RUNS, _DAY_MS, _FIRST_DAY_MARGIN = 250, 86_400_000, 0.5
_TO_RECOVER = 8.0
_MIN_DROP = 0.03
# The fewest scores that a fall or a recovery is made of. A baseline needs `ENOUGH_SCORES`.
_FEWEST = 10
_TINY = 1e-12


@dataclass(frozen=True, slots=True)
class ScoreDrop:
    """The scores since `since`, which are worse than `reference`: the mean before then, or a floor."""

    since: datetime
    mean: float
    count: int
    reference: float
    # The step of the newest of them, by its start.
    newest: datetime


@dataclass(frozen=True)
class ScoreSeries:
    """One score on one path, as sums over the steps of time that hold any, oldest first."""

    starts_ms: NDArray[np.int64]
    ends_ms: NDArray[np.int64]
    counts: FloatArray
    totals: FloatArray
    squares: FloatArray
    low: float
    high: float
    lower_is_better: bool = False
    # Whether a drop needs a margin for the runs and the drift that the past may not have shown yet.
    has_margin: bool = True
    # The series that this is the end of. Its swings are still the path's own.
    whole: ScoreSeries | None = None

    def drop(self, min_drop: float | None = None, not_before: datetime | None = None) -> ScoreDrop | None:
        """A fall from the path's own earlier scores that still lasts. It may begin at any step from `not_before`."""
        counts, totals = self._from_each_step
        splits = np.flatnonzero(self._may_begin(not_before) & (counts[0] - counts >= ENOUGH_SCORES))
        before = (totals[0] - totals[splits]) / (counts[0] - counts[splits])
        evidence = self._evidence(0, splits)
        # At great volume any drift is certain, so the fall must also be large enough to matter.
        gaps, least_drop = before - totals[splits] / counts[splits], self.least_drop(min_drop)
        evidence[gaps < least_drop] = 0
        lesser = np.minimum(counts[splits], counts[0] - counts[splits])
        unseen = 1 + self.has_margin * (self.whole or self)._margin
        for best, swings in self._candidates(splits, evidence):
            is_large = gaps[best] >= least_drop + self.has_margin * _SURELY_LARGE * swings.error(lesser[best])
            if is_large and _is_beyond(swings, evidence[best], gaps[best], lesser[best], unseen):
                fall = self._fall(splits[best], self._sign * before[best])
                return None if self.is_back(fall.since, fall.reference, min_drop) else fall
        return None

    def under(self, floor: float, not_before: datetime | None = None) -> ScoreDrop | None:
        """Scores that are on the wrong side of a floor, and still are."""
        counts, totals = self._from_each_step
        splits = np.flatnonzero(self._may_begin(not_before) & (counts >= ENOUGH_SCORES))
        level = self._sign * floor
        if not len(splits) or level <= self._worst:
            return None
        means = totals[splits] / counts[splits]
        variances = np.maximum(self._variances[splits], self._variances[0])
        evidence = counts[splits] * self._divergence(means, level, variances) * (means < level - _TINY * self._size)
        for best, swings in self._candidates(splits, evidence):
            if _is_beyond(swings, evidence[best], level - means[best], counts[splits[best]]):
                fall = self._fall(splits[best], floor)
                return None if self.is_above(fall.since, floor) else fall
        return None

    def is_back(self, since: datetime, baseline: float, min_drop: float | None = None) -> bool:
        """Whether the scores have returned to the baseline that they fell from at `since`."""
        return self._has_risen(since, self._sign * baseline - self.least_drop(min_drop) / 2)

    def is_above(self, since: datetime, floor: float) -> bool:
        """Whether the scores have kept a floor again, after passing it at `since`."""
        return self._has_risen(since, self._sign * floor)

    def since(self, instant: datetime, reference: float) -> ScoreDrop | None:
        """The scores from then on, whatever they are like."""
        if self.ends_ms[-1] <= to_ms(instant):
            return None
        return self._fall(min(self._step_from(instant), len(self.counts) - 1), reference)

    def starting(self, instant: datetime) -> ScoreSeries:
        """Without the steps before then."""
        first, columns = self._step_from(instant), ("starts_ms", "ends_ms", "counts", "totals", "squares")
        return replace(self, whole=self.whole or self, **{column: getattr(self, column)[first:] for column in columns})

    def least_drop(self, chosen: float | None) -> float:
        return chosen or _MIN_DROP * self._size

    def dispersion(self, instant: datetime) -> Dispersion:
        """That of the scores before then. If those are the lesser part, that of the scores since."""
        whole = self.whole or self
        first, counts = whole._step_from(instant), whole.counts
        part = slice(first) if 2 * counts[:first].sum() >= counts.sum() else slice(first, None)
        sums = StepSums(whole.starts_ms, whole.ends_ms, counts, whole.totals).only(part)
        count = sums.counts.sum()
        variance = whole.squares[part].sum() / count - (sums.totals.sum() / count) ** 2
        return Dispersion.of(sums, variance if variance > _TINY * whole._size**2 else 0)

    def _candidates(self, splits: NDArray[np.intp], evidence: FloatArray) -> Iterator[tuple[int, Dispersion]]:
        """The likeliest split, and then ever later ones, since a long drift may hide a sharper fall."""
        left, later = evidence >= _TO_FIRE, self._from_each_step[0][splits]
        while left.any():
            best = int((evidence * left).argmax())
            yield best, self.dispersion(from_ms(int(self.starts_ms[splits[best]])))
            left &= later < later[best] / 2

    def _has_risen(self, since: datetime, level: float) -> bool:
        """A lucky run reaches the level too, so the newest scores must also be surely better than those before."""
        counts, totals = self._from_each_step
        first = self._step_from(since)
        splits = np.arange(first, len(counts))
        splits = splits[(counts[splits] >= _FEWEST) & (totals[splits] >= level * counts[splits])]
        if not len(splits):
            return False
        if splits[0] == first:
            return True
        evidence = self._evidence(first, splits).max()
        return bool(evidence >= _TO_RECOVER and evidence >= _TO_RECOVER * self.dispersion(since).run_length ** 0.5)

    def _evidence(self, first: int, splits: NDArray[np.intp]) -> FloatArray:
        """For each split, that the scores from `first` up to it and those from it on have different means."""
        counts, totals = self._from_each_step
        pooled = totals[first] / counts[first], self._variances[first]
        later, earlier = counts[splits], counts[first] - counts[splits]
        from_later = later * self._divergence(totals[splits] / later, *pooled)
        from_earlier = earlier * self._divergence((totals[first] - totals[splits]) / earlier, *pooled)
        return np.asarray(from_later + from_earlier)

    def _divergence(self, means: FloatArray, expected: float, variance: FloatArray | float) -> FloatArray:
        """The evidence in each score, if they come to `means` where `expected` was due."""
        room = max(expected - self._worst, _TINY * self._size)
        spread = variance + room**2
        due = np.clip(variance / spread, _TINY, 1 - _TINY)
        seen = np.clip(due + (expected - means) * room / spread, _TINY, 1 - _TINY)
        divergence: FloatArray = seen * np.log(seen / due) + (1 - seen) * np.log((1 - seen) / (1 - due))
        return divergence

    def _may_begin(self, not_before: datetime | None) -> NDArray[np.bool_]:
        enough = self._from_each_step[0] >= _FEWEST
        return enough if not_before is None else enough & (self.starts_ms >= to_ms(not_before))

    def _step_from(self, instant: datetime) -> int:
        """Steps widen with age, so the one that holds the instant may have come to hold good scores from before."""
        return int(self.starts_ms.searchsorted(to_ms(instant)))

    def _fall(self, first: int, reference: float) -> ScoreDrop:
        counts, totals = self._from_each_step
        mean = self._sign * totals[first] / counts[first]
        since, newest = (from_ms(int(self.starts_ms[step])) for step in (first, -1))
        return ScoreDrop(since, float(mean), round(counts[first]), float(reference), newest)

    @cached_property
    def _from_each_step(self) -> tuple[FloatArray, FloatArray]:
        """Counts and totals from each step to the end. Here and below, scores are turned so that more is better."""
        return self.counts[::-1].cumsum()[::-1], self._sign * self.totals[::-1].cumsum()[::-1]

    @cached_property
    def _variances(self) -> FloatArray:
        counts, totals = self._from_each_step
        return np.asarray(self.squares[::-1].cumsum()[::-1] / counts - (totals / counts) ** 2).clip(0)

    @property
    def _margin(self) -> float:
        days = float(self.ends_ms[-1] - self.starts_ms[0]) / _DAY_MS
        return max(min(1, _FEW_FOR_RUNS / float(self.counts.sum())), _FIRST_DAY_MARGIN / max(1, days))

    @cached_property
    def _size(self) -> float:
        counts, totals = self._from_each_step
        return float(max(self.high - self.low, abs(totals[0] / counts[0]), _TINY))

    @property
    def _sign(self) -> int:
        return -1 if self.lower_is_better else 1

    @property
    def _worst(self) -> float:
        return -self.high if self.lower_is_better else self.low


def _is_beyond(swings: Dispersion, evidence: float, gap: float, count: float, least_factor: float = 1) -> bool:
    """Whether a fall by `gap` over `count` scores is more than the path's runs and drift explain."""

    def is_enough(factor: float) -> bool:
        return evidence >= _TO_FIRE + _TO_FIRE_ON_SWINGS * (max(factor, least_factor) - 1)

    # One score can give only so much evidence, which on a path that drifts widely would never be enough.
    is_far = gap >= _FAR * swings.error(count)
    return is_enough(swings.factor(count)) or (is_far and is_enough(swings.run_length))
