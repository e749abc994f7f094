"""The quality watch: each score on each path, and whether it has fallen, passed a floor or stopped coming."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import Literal

import numpy as np

from insights.quality.label_mix import LabelMix, QuestionGroups, label_mix
from insights.quality.mix_change import MixChange, mix_change
from insights.stats import means
from insights.stats.drift_test import ScoreDrop, ScoreSeries
from model.alerts import Alert, AlertKey
from model.config.services import ScoreSettings, ServiceSettings
from model.rollups.tally import Cell, Metric, Stat
from model.rollups.timeline import History
from model.times import Range, from_ms, to_ms

# How far back a path's baseline reaches. A fall that has lasted this long is the baseline.
BASELINE = timedelta(days=7)
# Scores older than this start no alert: they were imported, or the path has long been idle.
_STALE = timedelta(days=2)
# How many scores must have been due. At the usual rate, none of them would come once in e**25 times.
_MISSED_SCORES = 25

WatchStatus = Literal["steady", "dropped", "under_floor", "stopped", "learning"]


@dataclass(frozen=True, slots=True)
class Watch:
    """One score on one path as of now, whatever range is being looked at."""

    # "learning" until there are enough scores for both a baseline and a comparison.
    standing: WatchStatus
    # The time of the newest scored request, to the end of its rollup bucket.
    scored_at: datetime
    # A fall from the path's own baseline, and a fall past its floor.
    drop: ScoreDrop | None = None
    under_floor: ScoreDrop | None = None
    # If the scores have stopped, how many answers have gone without one.
    unscored: int | None = None
    # In place of `drop`, where the mean fell only because the path answers other questions than before.
    mix_change: MixChange | None = None
    # Likewise, where it fell only because the values of a label, such as the tenants, send other shares of them.
    label_mix: LabelMix | None = None


# By score and path.
Watches = Mapping[tuple[str, str], Watch]


def watch(
    history: History,
    settings: ServiceSettings,
    alerts: Sequence[Alert],
    now: datetime,
    groups: QuestionGroups | None = None,
) -> Watches:
    """`alerts` are the service's, oldest first. While one fires, its scores are held to what they fell from.

    `groups` is called only about a fall that nothing else explains.
    """
    newest = {alert.key: alert for alert in alerts if alert.fired_at is not None}
    watches = {}
    for (name, path), series in score_series(history, Metric.SCORE, settings).items():
        score = settings.score(name)
        scored_at = min(now, from_ms(int(series.ends_ms[-1])))
        alert = newest.get(AlertKey("quality_drop", path, name))
        drop, mix = _drop_or_mix(series, history, groups, name, path, score, alert, now)
        under = _under(series, score.floor_of(path), newest.get(AlertKey("quality_floor", path, name)), now)
        unscored = _unscored(series, history, path, now - score.late_by)
        standing: WatchStatus = "steady" if series.counts.sum() >= 2 * means.ENOUGH_SCORES else "learning"
        standing = "dropped" if drop else "under_floor" if under else "stopped" if unscored else standing
        watches[name, path] = Watch(
            *(standing, scored_at, drop, under, unscored),
            mix_change=mix if isinstance(mix, MixChange) else None,
            label_mix=mix if isinstance(mix, LabelMix) else None,
        )
    return watches


def score_series(history: History, metric: Metric, settings: ServiceSettings) -> dict[tuple[str, str], ScoreSeries]:
    """By score and path."""
    found: dict[tuple[str, str], list[tuple[int, int, Cell]]] = defaultdict(list)
    for step in history.steps:
        for cell in step.tally.cells(metric):
            if cell.count > 0:
                steps = found[cell.name, cell.path]
                if steps and steps[-1][0] == step.start_ms:  # an import has cells of its own
                    both = Stat.of((cell, steps.pop()[2]))
                    cell = Cell(metric, "", "", "", both.count, both.total, both.squares, both.low, both.high)
                steps.append((step.start_ms, step.end_ms, cell))
    series = {}
    for (name, path), steps in found.items():
        starts_ms, ends_ms, cells = zip(*steps, strict=True)
        lows, highs = zip(*map(_extremes, cells), strict=True)
        series[name, path] = ScoreSeries(
            starts_ms=np.array(starts_ms),
            ends_ms=np.array(ends_ms),
            counts=np.array([cell.count for cell in cells], float),
            totals=np.array([cell.total for cell in cells], float),
            squares=np.array([cell.squares for cell in cells], float),
            low=min(lows),
            high=max(highs),
            lower_is_better=settings.score(name).lower_is_better,
        )
    return series


def _extremes(cell: Cell) -> tuple[float, float]:
    """Counters give none. Their squares are the widest that the scale allows, which gives its far end away."""
    if cell.low is not None and cell.high is not None:
        return cell.low, cell.high
    ends = 0, cell.total / cell.count, cell.squares / cell.total if cell.total else 0
    return min(ends), max(ends)


def falling(series: ScoreSeries, min_drop: float | None, alert: Alert | None, now: datetime) -> ScoreDrop | None:
    """`alert` is the last that fired on these scores. The fall that it was about is not found a second time."""
    if alert and alert.is_firing and alert.baseline is not None:
        is_over = now - alert.since > BASELINE or series.is_back(alert.since, alert.baseline, min_drop)
        return None if is_over else series.since(alert.since, alert.baseline)
    return series.drop(min_drop, alert.clear_since if alert else None) if _is_fresh(series, now) else None


def _drop_or_mix(
    series: ScoreSeries,
    history: History,
    groups: QuestionGroups | None,
    name: str,
    path: str,
    score: ScoreSettings,
    alert: Alert | None,
    now: datetime,
) -> tuple[ScoreDrop | None, MixChange | LabelMix | None]:
    """After a change of mix the path's baseline begins anew, so that a later fall of its own is found as soon."""
    drop, min_drop = falling(series, score.min_drop, alert, now), series.least_drop(score.min_drop)
    if drop is None:
        return None, None

    @cache
    def explained(fall: ScoreDrop | None, start_ms: int = 0) -> MixChange | LabelMix | None:
        if fall is None:
            return None
        steps = [step for step in history.steps if step.start_ms >= start_ms]
        factor, is_lower = series.dispersion(fall.since).factor(fall.count), score.lower_is_better
        mix = mix_change(steps, name, path, fall.since, min_drop, lower_is_better=is_lower, dispersion=factor)
        if mix or groups is None or steps[0].start_ms >= to_ms(fall.since):
            return mix
        before = groups(Range(from_ms(steps[0].start_ms), fall.since))
        during = groups(Range(fall.since, from_ms(steps[-1].end_ms))) if before else {}
        return label_mix(before, during, name, path, fall, min_drop, lower_is_better=is_lower, dispersion=factor)

    if alert and alert.is_firing:
        mix = explained(drop)
        return None if mix else drop, mix
    mix = latest = explained(series.drop(min_drop)) or explained(drop)
    while latest:
        series = series.starting(latest.since)
        drop = falling(series, min_drop, alert, now)
        latest = explained(drop, to_ms(latest.since))
    return drop, None if drop else mix


def is_outdated(fall: ScoreDrop, score: ScoreSettings, now: datetime) -> bool:
    """Whether no score has come for much longer than is usual, so that the fall says nothing about the present."""
    return now - fall.newest > max(score.late_by, 10 * (fall.newest - fall.since) / max(1, fall.count))


def _under(series: ScoreSeries, floor: float | None, alert: Alert | None, now: datetime) -> ScoreDrop | None:
    if floor is None:
        return None
    if alert and alert.is_firing:
        return None if series.is_above(alert.since, floor) else series.since(alert.since, floor)
    return series.under(floor, alert.clear_since if alert else None) if _is_fresh(series, now) else None


def _is_fresh(series: ScoreSeries, now: datetime) -> bool:
    return int(series.ends_ms[-1]) >= to_ms(now - _STALE)


def _unscored(series: ScoreSeries, history: History, path: str, due_by: datetime) -> int | None:
    """Goes by the answers given, not by the clock, since a path that answers nothing has nothing to score."""
    last_ms, due_ms = int(series.ends_ms[-1]), to_ms(due_by)
    if last_ms >= due_ms or series.counts.sum() < means.ENOUGH_SCORES:
        return None
    # The last hundred scores or so give the rate, so that a lower `score_rate` is soon the usual one.
    first = max(0, len(series.counts) - 1 - int(series.counts[::-1].cumsum().searchsorted(100)))
    first_ms = int(series.starts_ms[first])
    scored = unscored = 0.0
    for step in history.steps:
        if first_ms <= step.start_ms < last_ms:
            scored += step.tally.count(Metric.ANSWERED, path)
        elif step.start_ms >= last_ms and step.end_ms <= due_ms:
            unscored += step.tally.count(Metric.ANSWERED, path)
    coverage = min(1, series.counts[first:].sum() / scored) if scored else 0
    return round(unscored) if unscored * coverage >= _MISSED_SCORES else None
