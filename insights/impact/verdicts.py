"""Whether a change helped, from how each figure compares. The comparing is for a control group, or before and after."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from insights.impact import figures
from insights.impact.figures import FORMATS, FigureReading, JudgedFigure, Unit, WaitFigure
from insights.stats.means import Comparison
from model import formats
from model.changes.forecasts import Estimate, Forecast
from model.config.services import ServiceSettings
from model.rollups.tally import Metric, Tally

# "too_few" stands for every "cannot tell".
Impact = Literal["helped", "harmed", "mixed", "no_effect", "too_few"]
Method = Literal["control_group", "before_after"]

# That any figure is ever called better or worse when the change does nothing.
RISK = 0.05
_DIFFERENCES = {"share": (100, ".1f", " points"), "ms": (1, ",.0f", " ms"), "score": (1, ",.3g", "")}


@dataclass(frozen=True, slots=True)
class Gap:
    """One figure without the change and with it, and the bounds of what the change itself added to it."""

    before: float | None
    after: float | None
    # None with too few requests or scores.
    bounds: tuple[float, float] | None = None
    is_negligible: bool = False

    @classmethod
    def unbounded(cls, before: FigureReading | None, after: FigureReading | None) -> Gap:
        return cls(before.value if before else None, after.value if after else None)

    def worse_by(self, figure: JudgedFigure) -> float:
        """At least."""
        low, high = self.bounds or (-math.inf, math.inf)
        return low if figure.lower_is_better else -high

    def verdict(self, figure: JudgedFigure) -> Comparison:
        if self.bounds is None:
            return "too_few"
        if self.is_negligible or self.bounds[0] <= 0 <= self.bounds[1]:
            return "unclear"
        return "worse" if self.worse_by(figure) > 0 else "better"


class Sides(Protocol):
    """Traffic without a change and with it."""

    @property
    def tallies(self) -> tuple[Tally, Tally]: ...

    def gap(self, figure: JudgedFigure, risk: float) -> Gap:
        """For a verdict."""

    def gap_for_guard(self, figure: JudgedFigure) -> Gap:
        """Sooner sure of harm than `gap`, since taking a change back costs little."""


@dataclass(frozen=True, slots=True)
class Measure:
    """One figure. `name` is `fallback_share`, `failed_share`, `total_ms_p95`, or that of a score.

    In a trial, `before` is the control group's and `after` the trial arm's.
    """

    name: str
    label: str
    unit: Unit
    before: float | None
    predicted: Estimate | None
    after: float | None
    verdict: Comparison
    # Why a figure that has moved is no better or worse for it.
    note: str | None = None
    # After minus before, with the bounds of what the change itself did.
    difference: Estimate = Estimate()  # noqa: RUF009 - immutable
    # The least difference that matters, and whether there is none of that size.
    matters: float | None = None
    is_negligible: bool = False

    def formatted(self, value: float | None) -> str:
        return FORMATS[self.unit](value)

    @property
    def formatted_prediction(self) -> str:
        estimate = self.predicted or Estimate()
        if estimate.low is None:
            return "none"
        low, high = self.formatted(estimate.low), self.formatted(estimate.high)
        bounds = f"at least {low}" if estimate.high is None else f"{low} to {high}"
        return bounds if estimate.estimate is None else f"{self.formatted(estimate.estimate)} ({bounds})"

    @property
    def formatted_difference(self) -> str:
        scale, digits, unit = _DIFFERENCES[self.unit]
        ends = self.difference.low, self.difference.high
        low, high = (None if each is None else f"{scale * each:+{digits}}" for each in ends)
        if low and high:
            return f"{low} to {high}{unit}"
        return f"{low}{unit} or above" if low else f"{high}{unit} or below" if high else "not yet known"

    @property
    def subject(self) -> str:
        return self.label if self.unit == "score" else f"the {self.label.lower()}"


def measures(
    sides: Sides, predicted: Forecast | None, primary: str | None, settings: ServiceSettings, setting: str = ""
) -> list[Measure]:
    """`setting` is the name of what was changed."""

    def row(figure: JudgedFigure) -> Measure:
        expected = None
        if predicted:
            expected = predicted.scores.get(figure.name) if figure.unit == "score" else getattr(predicted, figure.name)
        return _measure(figure, sides.gap(figure, risk), expected)

    def unless_only_by_failures(figure: JudgedFigure, on_its_own: JudgedFigure) -> Measure:
        """A request with no answer does not fall back, and is often quick. That is no gain, nor its end a loss."""
        measure = row(figure)
        if {measure.verdict, failed.verdict} != {"better", "worse"} or row(on_its_own).verdict == measure.verdict:
            return measure
        note = f"Only because {'fewer' if failed.verdict == 'worse' else 'more'} requests get an answer"
        return replace(measure, verdict="unclear", note=note)

    scores, failures = figures.scores(sides.tallies, settings), figures.failed_share(setting)
    risk = RISK / (3 + len(scores))
    failed = row(failures)
    found = [failed, unless_only_by_failures(WaitFigure(), WaitFigure(of=(Metric.WAIT,))), *map(row, scores)]
    if primary is None:
        return found
    fell_back = figures.fallback_share(primary)
    off_primary = replace(fell_back, counted=lambda tally: fell_back.counted(tally) + failures.counted(tally))
    return [unless_only_by_failures(fell_back, off_primary), *found]


def result_of(found: Sequence[Measure], *, needs_all: bool) -> Impact:
    """With `needs_all`, no effect needs enough of every score too."""
    if moves := {measure.verdict for measure in moved(found)}:
        return "mixed" if len(moves) > 1 else "helped" if moves == {"better"} else "harmed"
    judged = [measure for measure in found if needs_all or measure.verdict != "too_few"]
    return "no_effect" if judged and all(measure.is_negligible for measure in judged) else "too_few"


def moved(found: Sequence[Measure]) -> list[Measure]:
    return [measure for measure in found if measure.verdict in ("better", "worse")]


def named(found: Sequence[Measure]) -> str:
    names = [measure.subject for measure in found]
    return formats.listed(names) if 0 < len(names) <= 5 else formats.some(names, 5)


def _measure(figure: JudgedFigure, gap: Gap, predicted: Estimate | None) -> Measure:
    measure = Measure(figure.name, figure.label, figure.unit, gap.before, predicted, gap.after, gap.verdict(figure))
    if gap.bounds is None or gap.before is None or gap.after is None:
        return measure
    difference = Estimate(gap.after - gap.before, *(each if math.isfinite(each) else None for each in gap.bounds))
    return replace(measure, difference=difference, matters=figure.matters(gap.before), is_negligible=gap.is_negligible)
