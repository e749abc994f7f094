"""The figures that a change is judged by: how each is read from traffic, and how sure that reading is."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from insights.stats import sequential
from insights.stats.means import ENOUGH_SCORES
from insights.traffic import summary
from insights.traffic.outcomes import classify
from model import formats
from model.causes import is_per_key
from model.config.services import ServiceSettings
from model.rollups.tally import WAITS, Cell, Metric, Stat, Tally

Unit = Literal["share", "ms", "score"]

ENOUGH_REQUESTS = 20
# A wait of a few milliseconds doubles whenever the machine is busy.
LEAST_WAIT_MS = 20
FORMATS: dict[Unit, Callable[[float | None], str]] = {
    "share": formats.percent,
    "ms": formats.millis,
    "score": formats.score,
}


@dataclass(frozen=True, slots=True)
class FigureReading:
    value: float
    count: float
    # Given how many standard errors, its lowest and highest value. The highest may be infinite.
    bounds: Callable[[float], tuple[float, float]]


def gap_between(before: FigureReading, after: FigureReading, z_before: float, z_after: float) -> tuple[float, float]:
    """The interval of after minus before, by Newcombe's way of joining two."""
    (was_low, was_high), (low, high) = before.bounds(z_before), after.bounds(z_after)
    gap = after.value - before.value
    return (
        gap - math.hypot(after.value - low, was_high - before.value),
        gap + math.hypot(high - after.value, before.value - was_low),
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgedFigure(ABC):
    name: str
    label: str
    unit: Unit
    lower_is_better: bool = True
    # A gap matters from `least`, and from this part of the figure.
    least: float
    part: float

    def matters(self, value: float) -> float:
        return max(self.least, self.part * abs(value))

    @abstractmethod
    def read(self, tally: Tally) -> FigureReading | None: ...

    @abstractmethod
    def blocks(self, tallies: Sequence[Tally], near: float) -> sequential.BlockSums:
        """The sums of a value of each request that the figure rises with, where it is `near` this."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ShareFigure(JudgedFigure):
    unit: Unit = "share"
    least: float = 0.01
    part: float = 0.1
    counted: Callable[[Tally], float]

    def read(self, tally: Tally) -> FigureReading | None:
        if (count := tally.requests) <= 0:
            return None
        share = min(1, max(0, self.counted(tally) / count))
        return FigureReading(share, count, lambda z: sequential.true_shares(share, count, z))

    def blocks(self, tallies: Sequence[Tally], near: float) -> sequential.BlockSums:
        return _of_counts([(tally.requests, self.counted(tally)) for tally in tallies])


@dataclass(frozen=True, slots=True, kw_only=True)
class WaitFigure(JudgedFigure):
    name: str = "total_ms_p95"
    label: str = "p95 wait"
    unit: Unit = "ms"
    least: float = LEAST_WAIT_MS
    part: float = 0.1
    of: tuple[Metric, ...] = WAITS
    # Too few waits put no upper bound on their p95. This takes the longest of them for it.
    trusts_longest: bool = False

    def read(self, tally: Tally) -> FigureReading | None:
        waits = self._waits(tally)
        if not (p95 := waits.histogram.quantiles(0.95)):
            return None

        def bounds(z: float) -> tuple[float, float]:
            shares = sequential.seen_shares(0.95, waits.count, z)
            low, high = waits.histogram.quantiles(*shares) or (0, 0)
            return low, high if shares[1] < 1 or self.trusts_longest else math.inf

        return FigureReading(p95[0], waits.count, bounds)

    def blocks(self, tallies: Sequence[Tally], near: float) -> sequential.BlockSums:
        return _of_counts([(w.count, w.count - w.histogram.count_up_to(near)) for w in map(self._waits, tallies)])

    def share_over(self, limit_ms: float) -> ShareFigure:
        return ShareFigure(name=self.name, label=self.label, counted=lambda tally: self.blocks([tally], limit_ms)[0, 1])

    def _waits(self, tally: Tally) -> Stat:
        return Stat.of(cell for metric in self.of for cell in tally.cells(metric))


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoreFigure(JudgedFigure):
    """What users got of one score, as in the summary."""

    unit: Unit = "score"
    least: float = 1e-9
    part: float = 0.03
    # By path, the variance of its scores on both sides together. Scores that happen to agree do not show that the
    # next will.
    spreads: dict[str, float]

    @classmethod
    def of(cls, name: str, sides: Sequence[Tally], settings: ServiceSettings) -> ScoreFigure:
        spreads, pooled = {}, _variance_within([side.stat(Metric.SCORE, name=name) for side in sides])
        for path in {cell.path for side in sides for cell in side.cells(Metric.SCORE, name=name)}:
            stats = [side.stat(Metric.SCORE, path, name) for side in sides]
            spreads[path] = max(_variance_within(stats), 0 if sum(s.count for s in stats) >= ENOUGH_SCORES else pooled)
        return cls(name=name, label=name, lower_is_better=settings.score(name).lower_is_better, spreads=spreads)

    def read(self, tally: Tally) -> FigureReading | None:
        if (blend := summary.blended_scores(Tally(_for_score(tally, self.name))).get(self.name)) is None:
            return None
        stats = {path: s for path, s in tally.split(Metric.SCORE, "path", name=self.name).items() if s.count > 0}
        weights = {path: tally.count(Metric.ANSWERED, path) or stat.count for path, stat in stats.items()}
        answers, variance = sum(weights.values()), 0.0
        for path, stat in stats.items():
            weight = weights[path] / answers
            variance += weight**2 * max(stat.variance or 0, self.spreads.get(path, 0)) / stat.count
            # Which path answers is chance too.
            variance += weight * (stat.total / stat.count - blend.mean) ** 2 / answers
        error = math.sqrt(variance)
        return FigureReading(blend.mean, blend.count, lambda z: (blend.mean - z * error, blend.mean + z * error))

    def blocks(self, tallies: Sequence[Tally], near: float) -> sequential.BlockSums:
        stats = (tally.stat(Metric.SCORE, name=self.name) for tally in tallies)
        return np.array([(each.count, each.total, each.squares) for each in stats], np.float64).reshape(-1, 3)


def failed_share(setting: str) -> ShareFigure:
    """Of the requests with no answer, those that a change of this setting may account for."""

    def counted(tally: Tally) -> float:
        outcomes = classify(tally)
        return outcomes.unanswered if is_per_key(setting) else outcomes.failed

    return ShareFigure(name="failed_share", label="Share with no answer", counted=counted)


def fallback_share(primary: str) -> ShareFigure:
    return ShareFigure(
        name="fallback_share", label="Fallback share", least=0.02, counted=lambda t: classify(t, primary).fell_back
    )


def scores(sides: Sequence[Tally], settings: ServiceSettings) -> list[ScoreFigure]:
    names = {cell.name for side in sides for cell in side.cells(Metric.SCORE)}
    return [ScoreFigure.of(name, sides, settings) for name in sorted(names)]


def _for_score(tally: Tally, name: str) -> list[Cell]:
    return [*tally.cells(Metric.ANSWERED), *tally.cells(Metric.SCORE, name=name)]


def _variance_within(stats: Sequence[Stat]) -> float:
    degrees = sum(max(0, each.count - 1) for each in stats)
    return sum((each.variance or 0) * max(0, each.count - 1) for each in stats) / degrees if degrees else 0


def _of_counts(counts: Sequence[tuple[float, float]]) -> sequential.BlockSums:
    return np.array([(count, some, some) for count, some in counts], np.float64).reshape(-1, 3)
