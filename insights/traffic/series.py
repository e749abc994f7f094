"""A timeline as series: one value for each step, and None where a step has nothing to say."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from datetime import datetime, timedelta
from typing import TypeVar

from insights.stats.percentiles import Percentiles
from insights.traffic import summary
from model.cached import cached_property
from model.rollups.tally import Cell, Metric, Tally
from model.rollups.timeline import Timeline

Values = list[float | None]
K = TypeVar("K", bound=Hashable)


class Trends:
    def __init__(self, timeline: Timeline, now: datetime) -> None:
        self.timeline = timeline
        self._now = now

    @cached_property
    def whole(self) -> Tally:
        return Tally.joined(self.timeline.tallies)

    @cached_property
    def _requests(self) -> list[float]:
        return [tally.requests for tally in self.timeline.tallies]

    @cached_property
    def _minutes(self) -> Values:
        """What a step's count is divided by. A step that has barely begun gives no rate."""
        step = self.timeline.step
        lengths = (min(step, self._now - start) for start in self.timeline.times)
        return [
            length / timedelta(minutes=1) if requests and length >= min(step / 2, timedelta(seconds=30)) else None
            for length, requests in zip(lengths, self._requests, strict=True)
        ]

    def each(self, measure: Callable[[Tally], float | None]) -> Values:
        return [measure(tally) if tally else None for tally in self.timeline.tallies]

    def percentiles(self, measure: Callable[[Tally], Percentiles]) -> dict[str, Values]:
        steps = [measure(tally) if tally else Percentiles() for tally in self.timeline.tallies]
        return {name: [getattr(step, name) for step in steps] for name in ("p50", "p95", "p99")}

    def share(self, count: Callable[[Tally], float]) -> Values:
        """Of each step's requests."""
        pairs = zip(self.timeline.tallies, self._requests, strict=True)
        return [count(tally) / requests if requests else None for tally, requests in pairs]

    def per_minute(self, count: Callable[[Tally], float]) -> Values:
        pairs = zip(self.timeline.tallies, self._minutes, strict=True)
        return [None if minutes is None else count(tally) / minutes for tally, minutes in pairs]

    def per_minute_by(self, metric: Metric, key: Callable[[Cell], K | None], *, total: bool = False) -> dict[K, Values]:
        """A rate for each key, largest first. A cell whose key is None is left out. `total` sums values, not counts."""
        sums: dict[K, list[float]] = defaultdict(lambda: [0.0] * len(self._requests))
        for index, tally in enumerate(self.timeline.tallies):
            for cell in tally.cells(metric):
                if (name := key(cell)) is not None:
                    sums[name][index] += cell.total if total else cell.count
        return {
            name: [
                None if minutes is None else each / minutes for each, minutes in zip(steps, self._minutes, strict=True)
            ]
            for name, steps in sorted(sums.items(), key=lambda item: -sum(item[1]))
        }

    def answered_share(self, path: str) -> Values:
        return self.share(lambda tally: tally.count(Metric.ANSWERED, path))

    def failed_share(self) -> Values:
        return self.share(lambda tally: tally.count(Metric.FAILED))

    def off_primary_share(self, primary: str) -> Values:
        return self.share(lambda tally: tally.requests - tally.count(Metric.ANSWERED, primary))

    def mean_score(self, name: str, path: str) -> Values:
        return self.each(lambda tally: tally.stat(Metric.SCORE, path, name).mean)

    def blended_score(self, name: str) -> Values:
        return self.each(lambda tally: blend.mean if (blend := summary.blended_scores(tally).get(name)) else None)

    def laid_over(self, earlier: Trends, values: Values, shift: timedelta) -> Values:
        """The `values` of an earlier timeline, on this one's steps. Older rollups may be coarser."""
        theirs = earlier.timeline
        middles = (start + self.timeline.step / 2 - shift for start in self.timeline.times)
        indices = ((middle - theirs.range.start) // theirs.step for middle in middles)
        return [values[index] if 0 <= index < len(values) else None for index in indices]


def refused(tally: Tally) -> float:
    """Requests that a limit turned away."""
    return tally.count(Metric.FAILED, label="rate_limited")


def shed(tally: Tally, primary: str | None) -> tuple[float, float, float]:
    """Under load: the requests that started further down the chain, that were queued, and that were turned away."""
    passed_over = tally.cells(Metric.MISS, primary, "shed")
    queued = sum(cell.count for cell in passed_over if cell.detail == "queued")
    unanswered = tally.count(Metric.FAILED, label="shed")
    return max(0, sum(cell.count for cell in passed_over) - unanswered), queued, max(0, unanswered - queued)
