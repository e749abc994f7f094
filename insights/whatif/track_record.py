"""Holds what the what-if predicted for a service's past changes against what then happened."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from insights.stats import proportions
from insights.traffic import summary
from insights.traffic.outcomes import classify
from model import formats
from model.changes.change import Change
from model.changes.forecasts import Estimate
from model.rollups.tally import Metric, Stat, Tally

_ENOUGH_REQUESTS = 20


@dataclass(frozen=True, slots=True)
class CheckedFigure:
    predicted: Estimate
    actual: float | None
    # None with no bounds, or where it lies outside them by no more than the chance of so few requests.
    held: bool | None


@dataclass(frozen=True, slots=True)
class CheckedPrediction:
    version: int
    time: datetime
    # None for a return to the code's value.
    deadline_ms: float | None
    # Those that ran under the change.
    requests: int
    fallback_share: CheckedFigure
    failed_share: CheckedFigure
    total_ms_p95: CheckedFigure

    @property
    def held(self) -> bool | None:
        figures = self.fallback_share, self.failed_share, self.total_ms_p95
        found = {each.held for each in figures if each.predicted.low is not None}
        return False if False in found else True if found == {True} else None


@dataclass(frozen=True, slots=True)
class TrackRecord:
    # Whole sentences, in plain text.
    summary: str
    # Newest first.
    changes: Sequence[CheckedPrediction]


def checked(change: Change, after: Tally, primary: str | None) -> CheckedPrediction | None:
    """None if nothing was predicted, or too few requests ran under the change."""
    if change.predicted is None or after.requests < _ENOUGH_REQUESTS:
        return None
    outcomes, predicted = classify(after, primary), change.predicted
    waits = Stat.of([*after.cells(Metric.WAIT), *after.cells(Metric.FAILED)])

    def share(bounds: Estimate, count: float) -> CheckedFigure:
        return _figure(bounds, count / after.requests, proportions.wilson(count / after.requests, after.requests))

    p95_ends = waits.histogram.quantiles(*proportions.wilson(0.95, waits.count))
    return CheckedPrediction(
        version=change.version,
        time=change.time,
        deadline_ms=None if isinstance(change.value, str) else change.value,
        requests=round(after.requests),
        fallback_share=share(predicted.fallback_share, outcomes.fell_back),
        failed_share=share(predicted.failed_share, outcomes.failed),
        total_ms_p95=_figure(predicted.total_ms_p95, summary.wait(after).p95, p95_ends),
    )


def summed_up(changes: Sequence[CheckedPrediction]) -> TrackRecord:
    if not changes:
        return TrackRecord("No prediction for this path has been put to the test yet.", changes)
    held = [each.held for each in changes]
    told = f"The bounds held for {held.count(True)} of {formats.counted(len(changes), 'recent change')}"
    others = (held.count(False), "missed for {}"), (held.count(None), "were too close to call for {}")
    told = formats.listed([told, *(words.format(count) for count, words in others if count)]) + "."
    if vague := sum(each.failed_share.predicted.estimate is None for each in changes):
        told += f" For {vague} there were only bounds, and no estimate."
    return TrackRecord(told, changes)


def _figure(bounds: Estimate, actual: float | None, ends: Sequence[float] | None) -> CheckedFigure:
    """`ends` are those of the actual figure's own 95% interval."""
    if bounds.low is None or actual is None or not ends:
        return CheckedFigure(bounds, actual, None)
    high = float("inf") if bounds.high is None else bounds.high
    if bounds.low <= actual <= high:
        return CheckedFigure(bounds, actual, held=True)
    return CheckedFigure(bounds, actual, False if ends[1] < bounds.low or ends[0] > high else None)
