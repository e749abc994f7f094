"""Holds the traffic after a change against the traffic before it.

Nothing here shows cause. Traffic moves by itself, so a gap counts only where it is beyond how far the figure was
wandering, beyond the trend of the last minutes before, and beyond what such figures commonly do.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, variance

from insights.impact import verdicts
from insights.impact.figures import ENOUGH_REQUESTS, FigureReading, JudgedFigure, WaitFigure, gap_between
from insights.impact.verdicts import Gap, Impact, Measure
from insights.stats import sequential
from model import formats
from model.rollups.tally import Tally

# Standard errors, for what is looked at only once: the traffic before.
_Z_ONCE = 2.5
# Several last stretches are tried, and one that is picked by chance blinds a guard.
_Z_UNDER_WAY = 3.0
# How many standard deviations of its wandering a figure is allowed.
_WANDER_IN_A_VERDICT, _WANDER_IN_A_GUARD = 3.0, 1.5
_PARTS = 3
# A share moves by this part of itself with no cause to be seen.
_SHARES_WANDER = 0.2
_ENOUGH_FOR_NO_EFFECT = 100
_FEWEST_TO_UNDO = 5


@dataclass(frozen=True, slots=True)
class ComparedPeriod:
    tally: Tally
    # Those steps of time that lie wholly within it, oldest first. Both periods have steps of the same length.
    steps: Sequence[Tally] = ()


@dataclass(frozen=True, slots=True)
class BeforeAndAfter:
    before: ComparedPeriod
    after: ComparedPeriod

    @property
    def tallies(self) -> tuple[Tally, Tally]:
        return self.before.tally, self.after.tally

    def gap(self, figure: JudgedFigure, risk: float) -> Gap:
        was, now = map(figure.read, self.tallies)
        if was is None or now is None or min(was.count, now.count) < ENOUGH_REQUESTS:
            return Gap.unbounded(was, now)
        wander = max(self._wander(figure, period) for period in (self.before, self.after))
        low, high = self._bounds(figure, was, now, risk, _WANDER_IN_A_VERDICT * wander)
        common = figure.matters(was.value)
        if figure.unit == "share":
            common = max(common, _SHARES_WANDER * max(was.value, now.value))
        is_negligible = abs(now.value - was.value) <= common and min(was.count, now.count) >= _ENOUGH_FOR_NO_EFFECT
        gap = Gap(was.value, now.value, (low - common, high + common), is_negligible)
        return _unless_it_jumped(gap, figure, lambda share: self.gap(share, risk))

    def gap_for_guard(self, figure: JudgedFigure) -> Gap:
        """Harm may grow, as a queue does, so how the figure moves after the change is no excuse."""
        was, now = map(figure.read, self.tallies)
        if figure.unit == "share" and (was is None or was.count < ENOUGH_REQUESTS):
            # With next to nothing before it, what there is must do as the baseline, or nothing could ever be undone.
            usual = was.value if was else 0
            was = FigureReading(usual, math.inf, lambda _: (usual, usual))
        fewest = _FEWEST_TO_UNDO if figure.unit == "share" else ENOUGH_REQUESTS
        if was is None or now is None or min(was.count, now.count) < fewest:
            return Gap.unbounded(was, now)
        wander = _WANDER_IN_A_GUARD * self._wander(figure, self.before)
        gap = Gap(was.value, now.value, self._bounds(figure, was, now, verdicts.RISK, wander))
        return _unless_it_jumped(gap, figure, self.gap_for_guard)

    def _bounds(
        self, figure: JudgedFigure, was: FigureReading, now: FigureReading, risk: float, wander: float
    ) -> tuple[float, float]:
        z, gap = sequential.boundary(now.count, risk), now.value - was.value
        low, high = gap_between(was, now, _Z_ONCE, z)
        low, high = gap - math.hypot(gap - low, wander), gap + math.hypot(high - gap, wander)
        if lately := _under_way(figure, self.before.steps):
            last, trend = lately
            from_last = gap_between(last, now, _Z_ONCE, z)
            low, high = min(low, from_last[0] - max(0, trend)), max(high, from_last[1] - min(0, trend))
        return low, high

    def _wander(self, figure: JudgedFigure, period: ComparedPeriod) -> float:
        """The standard deviation of the gap between two stretches of the period, without what chance explains."""
        widest = len(period.steps) // _PARTS
        widths = {widest, min(widest, max(1, len(self.after.steps)))} - {0}
        return math.sqrt(2 * max((_excess_variance(figure, period.steps, width) for width in widths), default=0))


def _unless_it_jumped(gap: Gap, figure: JudgedFigure, gap_of: Callable[[JudgedFigure], Gap]) -> Gap:
    """The p95 jumps when the share of slow requests wanders past a twentieth. So that share must have clearly moved."""
    if not isinstance(figure, WaitFigure) or gap.bounds is None or gap.verdict(figure) == "unclear":
        return gap
    slow = figure.share_over(((gap.before or 0) + (gap.after or 0)) / 2)
    if gap_of(slow).verdict(slow) == gap.verdict(figure):
        return gap
    return replace(gap, bounds=(min(0, gap.bounds[0]), max(0, gap.bounds[1])))


def _excess_variance(figure: JudgedFigure, steps: Sequence[Tally], width: int) -> float:
    starts = range(len(steps) % width, len(steps), width)
    values, by_chance = [], []
    for reading in (figure.read(Tally.joined(steps[start : start + width])) for start in starts):
        low, high = reading.bounds(1) if reading else (0, math.inf)
        if reading and math.isfinite(high):
            values.append(reading.value)
            by_chance.append(((high - low) / 2) ** 2)
    return max(0, variance(values) - fmean(by_chance)) if len(values) > 1 else 0


def _under_way(figure: JudgedFigure, steps: Sequence[Tally]) -> tuple[FigureReading, float] | None:
    """The shortest last stretch that clearly differs from the rest, and how far it moved from the one before it."""
    length = 1
    while 2 * length <= len(steps):
        parts = steps[:-length], steps[-2 * length : -length], steps[-length:]
        earlier, previous, last = (figure.read(Tally.joined(part)) for part in parts)
        if earlier and last and min(earlier.count, last.count) >= ENOUGH_REQUESTS:
            low, high = gap_between(earlier, last, _Z_UNDER_WAY, _Z_UNDER_WAY)
            if low > 0 or high < 0:
                return last, last.value - (previous or earlier).value
        length *= 2
    return None


def result(found: Sequence[Measure]) -> tuple[Impact, str]:
    """With sentences that say it."""
    impact = verdicts.result_of(found, needs_all=False)
    if impact == "no_effect":
        return impact, "Nothing has clearly changed."
    if impact == "too_few":
        shifted = [m for m in found if not m.is_negligible and abs(m.difference.estimate or 0) > (m.matters or 0)]
        if not shifted:
            return impact, "Cannot tell: there were too few requests before or after the change."
        return impact, f"Cannot tell: {_moves(shifted)}, but traffic that was left alone could have done the same."
    opening = {"helped": "It seems to have helped", "harmed": "Things got worse"}
    return (
        impact,
        f"{opening.get(impact, 'Some figures got better and others worse')}: {_moves(verdicts.moved(found))}.",
    )


def _moves(found: Sequence[Measure]) -> str:
    return formats.listed([f"{m.subject} went from {m.formatted(m.before)} to {m.formatted(m.after)}" for m in found])
