"""Alerts on the quality watch, and on a fallback that has stopped giving answers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

import numpy as np

from insights.alerts.rule_results import Breach, Fired, RuleResult, Undecided, is_firing
from insights.quality.score_watch import Watches, falling, score_series
from insights.stats.drift_test import ScoreDrop, ScoreSeries
from model import formats
from model.alerts import AlertKey
from model.causes import FAULTS
from model.config.services import ServiceSettings
from model.rollups.tally import Metric, Tally
from model.rollups.timeline import History

SHADOW_CALLS = "shadow calls"
# By how much the share of a fallback's attempts that answer must fall.
_ANSWERS_LOST = 0.4


def watched(
    watches: Watches, settings: ServiceSettings, unscored_paths: Collection[str], fired: Fired, now: datetime
) -> Iterator[RuleResult]:
    """`unscored_paths` are those whose scoring has been turned off."""
    for (name, path), watch in watches.items():
        score = settings.score(name)
        if fall := watch.drop:
            message = _fallen(name, path, fall, "scores")
            yield Breach(AlertKey("quality_drop", path, name), message, fall.since, fall.reference)
        if fall := watch.under_floor:
            side = "over its limit" if score.lower_is_better else "under its floor"
            message = f"{name} on {path} is {fall.mean:.3g} over {fall.count:,} scores, {side} of {fall.reference:g}."
            yield Breach(AlertKey("quality_floor", path, name), message, fall.since)
        key = AlertKey("scores_stopped", path, name)
        if path in unscored_paths:
            continue
        if watch.unscored:
            message = f"No {name} score has arrived for {path}, although it has given {watch.unscored:,} more answers."
            yield Breach(key, message, watch.scored_at)
        elif is_firing(fired, key) and _is_same_gap(fired[key].since, watch.scored_at, now - score.late_by):
            yield Undecided(key)


def shadow_drops(history: History, settings: ServiceSettings, fired: Fired, now: datetime) -> Iterator[Breach]:
    """Shadow calls meet other requests than those that fall back, so they have a baseline of their own."""
    for (name, path), series in score_series(history, Metric.SHADOW_SCORE, settings).items():
        key = AlertKey("shadow_drop", path, name)
        if fall := falling(series, settings.score(name).min_drop, fired.get(key), now):
            yield Breach(key, _fallen(name, path, fall, SHADOW_CALLS), fall.since, fall.reference)


def failing_fallbacks(history: History, primary: str | None, min_bad: int, fired: Fired, now: datetime) -> list[Breach]:
    """Each fallback is held to its own past, since a cache that misses most of the time may be working as meant."""
    steps: dict[AlertKey, list[tuple[int, int, float, float]]] = defaultdict(list)
    for step in history.steps:
        for (path, subject), (made, answered) in _attempts(step.tally).items():
            if path != primary and made > 0:
                steps[AlertKey("fallback_failing", path, subject)].append((step.start_ms, step.end_ms, made, answered))
    findings = []
    for key, rows in steps.items():
        if all(made == answered for _, _, made, answered in rows):
            continue
        starts_ms, ends_ms, counts, totals = map(np.array, zip(*rows, strict=True))
        series = ScoreSeries(starts_ms, ends_ms, counts, totals, squares=totals, low=0, high=1)
        fall = falling(series, _ANSWERS_LOST, fired.get(key), now)
        if fall and (is_firing(fired, key) or round(fall.count * (1 - fall.mean)) >= min_bad):
            how, tries = ("failed", SHADOW_CALLS) if key.subject else ("came back empty", "attempts")
            message = (
                f"{key.path} {how} in {formats.percent(1 - fall.mean)} of its last {fall.count:,} {tries}, "
                f"against {formats.percent(1 - fall.reference)} before."
            )
            findings.append(Breach(key, message, fall.since, fall.reference))
    return findings


def _attempts(tally: Tally) -> dict[tuple[str, str | None], list[float]]:
    """For each path, in traffic and in shadow calls: the attempts that count, and those of them that answered.

    In traffic only an empty answer counts against it. The requests that reach a fallback are often those that fail
    everywhere, so its share of errors swings with the primary's troubles, not with its own.
    """
    found: dict[tuple[str, str | None], list[float]] = defaultdict(lambda: [0.0, 0.0])
    for metric, subject, labels in (
        (Metric.ANSWERED, None, ("",)),
        (Metric.MISS, None, ("empty",)),
        (Metric.SHADOW, SHADOW_CALLS, ("", *FAULTS)),
    ):
        for cell in tally.cells(metric):
            if cell.label in labels:
                sums = found[cell.path, subject]
                sums[0] += cell.count
                sums[1] += 0 if cell.label else cell.count
    return found


def _fallen(name: str, path: str, fall: ScoreDrop, what: str) -> str:
    verb = "fallen" if fall.mean < fall.reference else "risen"
    return f"{name} on {path} has {verb} from {fall.reference:.3g} to {fall.mean:.3g}, over {fall.count:,} {what}."


def _is_same_gap(since: datetime, scored_at: datetime, due_by: datetime) -> bool:
    """The last score's step widens with age, by up to an hour. That is no new score."""
    return scored_at <= due_by and scored_at - since < timedelta(hours=1)
