"""Scores that have fallen: on which path, where, and whether anybody is worse off."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from insights.diagnosis import fault_findings, faults, places, symptoms
from insights.diagnosis.findings import Finding
from insights.diagnosis.root_cause import QUALITY_ADVICE
from insights.quality.mix_change import MixChange
from insights.quality.score_watch import is_outdated
from insights.stats.drift_test import ScoreDrop
from model import formats
from model.config.services import ScoreSettings
from model.rollups.tally import Metric, Tally
from queries.diagnosis import advice
from queries.diagnosis.comparison import Comparer
from queries.quality import watches
from queries.service import ServiceView

_SOUNDS_BAD = re.compile("halluc|toxic|harmful|bias|error|fail|refus|risk|violat|loss|latency|cost", re.IGNORECASE)


def poor_quality(comparer: Comparer, current: Tally) -> Iterator[Finding]:
    """`current` is the traffic since it last changed its ways."""
    view = comparer.view
    # `_compared` looks at the labels itself, and at all of them.
    for (name, path), watch in watches(view, past=comparer.history, by_labels=False).items():
        if watch.mix_change:
            yield _other_questions(name, path, watch.mix_change, view.settings.score(name))
        if (fall := watch.drop or watch.under_floor) is None or is_outdated(fall, view.settings.score(name), view.now):
            continue
        reference = formats.score(fall.reference)
        against = f"It was {reference} before" if watch.drop else f"Its floor is {reference}"
        share = current.count(Metric.ANSWERED, path) / current.requests if current.requests else None
        finding = Finding(
            kind="quality",
            severity="warning",
            headline=f"{formats.capitalized(name)} on {path} has averaged {formats.score(fall.mean)}",
            since=fall.since,
            cause=f"{against}; over {formats.counted(fall.count, 'score')}, that is too large a change to be chance.",
            cost="" if share is None else f"It answers {formats.percent(share)} of requests, and returns no errors.",
            advice=QUALITY_ADVICE,
            path=path,
            score=name,
            share=share,
        )
        yield _compared(comparer, finding, name, path, fall, can_be_mix=watch.under_floor is None)


def _compared(
    comparer: Comparer, finding: Finding, name: str, path: str, fall: ScoreDrop, *, can_be_mix: bool
) -> Finding:
    view, past = comparer.view, comparer.past
    if past is None:
        return finding
    move = past.move_at(fall.since)
    scored = symptoms.scores(past.tally(move.during), view.settings)
    symptom = next((each for each in scored if (each.path, each.name) == (path, name)), None)
    labels = comparer.labels(move)
    if symptom and (place := places.locate(symptom, labels, has_moved=True)):
        fault = faults.explained(symptom, move, comparer.data(move), labels, place)
        cause = f"{finding.cause} {fault_findings.concentration(fault)}"
        inside, whole = labels.within(place)[0].count(Metric.ANSWERED, path), past.tally(move.settled).requests
        placed = replace(finding, cause=cause, cost="", where=place.pairs, share=min(1, inside / whole))
        return advice.in_place(view, placed, fault)
    if symptom and can_be_mix and (grown := places.shifted_mix(symptom, labels)):
        return Finding(
            kind="quality",
            severity="ok",
            headline=f"The mix of requests on {path} has changed",
            since=fall.since,
            cause=f"Its mean {name} went from {formats.score(fall.reference)} to {formats.score(fall.mean)} because "
            f"{grown} sends more of them. Each {grown.label} is answered as well as before.",
            path=path,
            trigger="mix",
        )
    return advice.with_better_path(view, finding, name, past.tally(move.during), Tally.joined(past.table.tallies))


def unless_lower_is_better(view: ServiceView, finding: Finding) -> Finding:
    """Higher is taken to be better. Where a score's name puts that in doubt, its fall is no ground for acting."""
    name = finding.score
    if name is None or not _SOUNDS_BAD.search(name) or "lower_is_better" in view.settings.score(name).model_fields_set:
        return finding
    advice = (
        f"If a lower {name} is better, all is well. Set lower_is_better for that score in the config file, either way."
    )
    return replace(finding, severity="unknown", advice=advice, remedies=())


def _other_questions(name: str, path: str, mix: MixChange, score: ScoreSettings) -> Finding:
    lost = (mix.blend_before - mix.blend) * (-1 if score.lower_is_better else 1)
    # More requests on a worse path cost something, though no path has changed.
    verdict = "No path answers worse" if lost > 0.01 * abs(mix.blend_before) else "Nobody is worse off"
    shares = f"{formats.percent(mix.share)} of requests, against {formats.percent(mix.share_before)} before"
    return Finding(
        kind="quality",
        severity="ok",
        headline=f"The mix of questions on {path} has changed",
        since=mix.since,
        cause=f"It answers {shares}, so its mean {name} went from {formats.score(mix.mean_before)} to "
        f"{formats.score(mix.mean)}.",
        cost=f"{verdict}: over all answers it is {formats.score(mix.blend)}, "
        f"and was {formats.score(mix.blend_before)}.",
        path=path,
        trigger="mix",
    )
