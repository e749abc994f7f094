"""How far the next traffic may differ from the evidence, beyond chance: by drift, runs, conversations and cycles.

A share moves in probits, the standard deviations of a normal distribution. When calls slow down, the share that is
slower than any one time moves by about as many of those as for any other time. So a leeway that is measured where
there are many calls also serves for a deadline that few of them reach.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from insights.stats.proportions import NORMAL, probit
from insights.stats.wander import BlockSeries, Leeway, leeway
from insights.traffic.outcomes import classify
from insights.whatif.attempt_samples import Floats
from model.causes import FAULTS
from model.rollups.tally import Metric, Tally
from model.rollups.timeline import Step

# A change is judged by at least this much of the traffic after it.
HORIZON_S = 900
_BLOCKS, _FEWEST_IN_A_BLOCK, _FEWEST_RARE_IN_A_BLOCK = 40, 15, 3
_MARKS = (0.15, 0.5, 0.85, 0.97)
# In standard deviations of one score.
_SLIGHT = 0.2


def shifted(share: float, probits: float) -> float:
    return NORMAL.cdf(probit(share) + probits) if probits else share


def in_shares(moves: Leeway, low: float, high: float, noise: float = 0) -> Leeway:
    """A leeway in probits, as what it takes from the lowest share and adds to the highest."""
    # A share that was seen to be none or all may only be near that, and then it can move.
    low, high = (min(max(share, noise / 2), 1 - noise / 2) for share in (low, high))
    return Leeway(max(0, low - shifted(low, -moves.down)), max(0, shifted(high, moves.up) - high))


def calls_to(tally: Tally, path: str) -> float:
    return tally.count(Metric.ANSWERED, path) + sum(tally.count(Metric.MISS, path, cause) for cause in FAULTS)


def answered_within(tally: Tally, path: str, ms: float, metric: Metric = Metric.ANSWERED) -> float:
    answers = tally.stat(metric, path, "")
    return answers.count if ms == math.inf else answers.histogram.count_up_to(ms)


class Drift:
    """`steps` make up the evidence, and `before` lead up to it. With none, every leeway is nothing."""

    def __init__(self, steps: Sequence[Step], before: Sequence[Step] = ()) -> None:
        self._steps = [*before, *steps] if steps else []
        self._is_recent = np.arange(len(self._steps)) >= len(before)
        self._recent = Tally.joined(step.tally for step in steps)
        self._horizon_s = max(HORIZON_S, (steps[-1].end_ms - steps[0].start_ms) / 1000 if steps else 0)
        self._marks: dict[str, list[float]] = {}
        self._known: dict[tuple[object, ...], Leeway] = {}

    def of_misses(self, path: str, deadline_ms: float) -> Leeway:
        """For the share of the path's calls that give no answer by then, in probits."""
        marks = self._marks_of(path)
        above = int(np.searchsorted(marks, deadline_ms))
        found = self.of_pace(path)
        for ms in marks[max(0, above - 1) : above + 1]:
            found |= self._at(path, ms)
        return found

    def of_pace(self, path: str) -> Leeway:
        """For the share of the path's calls that are slower than its median answer, in probits."""
        return self._at(path, marks[min(1, len(marks) - 1)]) if (marks := self._marks_of(path)) else Leeway()

    def of_late_calls(self, path: str) -> Leeway:
        """The same for the calls that were left to finish, which are all that is known of longer deadlines."""

        def find() -> Leeway:
            median = self._recent.stat(Metric.LATE, path).histogram.quantiles(0.5)
            if not median:
                return Leeway()
            calls = self._each(lambda tally: tally.count(Metric.LATE, path)) * self._is_recent
            quick = self._each(lambda tally: answered_within(tally, path, median[0], Metric.LATE))
            return self._of_share(calls - quick * self._is_recent, calls)

        return self._once(("late", path), find)

    def of_failures(self) -> Leeway:
        """For the share of requests with no answer, in probits."""

        def find() -> Leeway:
            failed = self._each(lambda tally: classify(tally, None).failed)
            return self._of_share(failed, self._each(lambda tally: tally.requests))

        return self._once(("failures",), find)

    def of_score(self, name: str) -> Leeway:
        """For a score, in its own units. Each is held against its path's mean, so a shift of traffic is no drift."""

        def find() -> Leeway:
            whole = Tally.joined(step.tally for step in self._steps).split(Metric.SCORE, "path", name=name)
            means = {path: stat.mean or 0 for path, stat in whole.items()}
            squares = sum((stat.variance or 0) * (stat.count - 1) for stat in whole.values())
            counts = self._each(lambda tally: tally.count(Metric.SCORE, name=name))
            if squares <= 0 or not counts[self._is_recent].any():
                return Leeway()
            deviation = math.sqrt(squares / counts.sum())
            sums = self._each(
                lambda t: sum(c.total - c.count * means[c.path] for c in t.cells(Metric.SCORE, name=name))
            )
            start_s, end_s, sums, counts, recent = self._blocks(sums, counts, _FEWEST_IN_A_BLOCK)
            series = BlockSeries(start_s, end_s, sums / counts / deviation, 1 / counts, recent)
            # Scores are too few to show a slight drift, so they are taken to share a little of the latency's.
            pace = self.of_pace(max(whole, key=lambda path: whole[path].count))
            least = min(_SLIGHT, max(pace.down, pace.up))
            return (leeway(series, self._horizon_s) | Leeway(least, least)) * deviation

        return self._once(("score", name), find)

    def unevenness(self, path: str) -> float:
        """How far the path's slowness differs from step to step beyond chance, as a standard deviation in probits."""
        if not (marks := self._marks_of(path)):
            return 0
        calls = self._each(lambda tally: calls_to(tally, path))
        quick = self._each(lambda tally: answered_within(tally, path, marks[min(1, len(marks) - 1)]))
        calls, quick = calls[self._is_recent & (calls > 0)], quick[self._is_recent & (calls > 0)]
        share = quick.sum() / max(1, calls.sum())
        if len(calls) < 4 or not 0 < share < 1:
            return 0
        excess = ((quick - share * calls) ** 2 / calls).sum() / (share * (1 - share)) - (len(calls) - 1)
        if excess < 3 * math.sqrt(2 * len(calls)):
            return 0
        # The correlation between two calls of one step, and then that of the normal variables behind them.
        alike = min(0.95, math.sin(math.pi / 2 * min(1, excess / max(1, calls.sum() - len(calls)))))
        return math.sqrt(alike / (1 - alike))

    def _marks_of(self, path: str) -> list[float]:
        """The times at which the path's slowness is measured. None is past a deadline that cut calls off."""
        if path not in self._marks:
            cuts = self._cuts_ms(path)[self._is_recent]
            quantiles = self._recent.stat(Metric.ANSWERED, path).histogram.quantiles(*_MARKS) or []
            last_ms = float(cuts.min(initial=math.inf))
            self._marks[path] = [*(ms for ms in quantiles if ms < last_ms), last_ms] if self._steps else []
        return self._marks[path]

    def _cuts_ms(self, path: str) -> Floats:
        return self._each(lambda tally: tally.stat(Metric.MISS, path, "deadline").mean or math.inf)

    def _at(self, path: str, ms: float) -> Leeway:
        def find() -> Leeway:
            # Under a shorter deadline it was not seen which calls would have answered by then.
            is_told = self._is_recent | (self._cuts_ms(path) >= 0.95 * ms)
            calls = self._each(lambda tally: calls_to(tally, path))
            missed = calls - self._each(lambda tally: answered_within(tally, path, ms))
            return self._of_share(missed * is_told, calls * is_told)

        return self._once(("misses", path, ms), find)

    def _of_share(self, hits: Floats, counts: Floats) -> Leeway:
        rare = min(hits.sum(), counts.sum() - hits.sum())
        if rare < 4 * _FEWEST_RARE_IN_A_BLOCK or not counts[self._is_recent].any():
            return Leeway()
        least = max(_FEWEST_IN_A_BLOCK, _FEWEST_RARE_IN_A_BLOCK * counts.sum() / rare)
        start_s, end_s, hits, counts, recent = self._blocks(hits, counts, least)
        values = np.array([probit(share) for share in (hits + 0.375) / (counts + 0.75)])
        variance = np.empty(len(counts))
        for side in (slice(-recent), slice(-recent, None)):
            share = (hits[side].sum() + 1) / (counts[side].sum() + 2)
            variance[side] = share * (1 - share) / NORMAL.pdf(probit(share)) ** 2 / counts[side]
        return leeway(BlockSeries(start_s, end_s, values, variance, recent), self._horizon_s)

    def _blocks(self, sums: Floats, counts: Floats, least: float) -> tuple[Floats, Floats, Floats, Floats, int]:
        """Steps joined into blocks of like size: their starts, ends, sums and counts, and how many are recent."""
        size, rows = max(least, counts.sum() / _BLOCKS), []
        for is_recent in (False, True):
            used = np.flatnonzero((self._is_recent == is_recent) & (counts > 0))
            total = counts[used].sum()
            middles = counts[used].cumsum() - counts[used] / 2
            block = (middles * max(1, total // size) / max(total, 1e-9)).astype(int)
            for first, after in pairwise([*np.flatnonzero(np.diff(block, prepend=-1)), len(used)]):
                part = used[first:after]
                span_s = self._steps[part[0]].start_ms / 1000, self._steps[part[-1]].end_ms / 1000
                rows.append((*span_s, is_recent, sums[part].sum(), counts[part].sum()))
        start_s, end_s, recent, sums, counts = np.array(rows).T
        return start_s, end_s, sums, counts, int(recent.sum())

    def _each(self, figure: Callable[[Tally], float]) -> Floats:
        return np.array([figure(step.tally) for step in self._steps], np.float64)

    def _once(self, key: tuple[object, ...], find: Callable[[], Leeway]) -> Leeway:
        if key not in self._known:
            self._known[key] = find()
        return self._known[key]
