"""Which deadlines to weigh, which of them to recommend, and what to warn of at each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from breakerboard._protocol.tunables import TUNABLES
from insights.traffic.summary import latency
from insights.whatif.inputs import UNNAMED
from insights.whatif.predictor import Prediction, Predictor
from insights.whatif.simulation import SimulationResult
from model import formats
from model.config.services import ObjectiveSettings
from model.rollups.tally import Metric

_POINTS = 40
# Shares of all requests: what is not worth a longer deadline, and what is not worth a change at all.
_AS_GOOD = 0.01
_WORTH_A_CHANGE = 0.02
_MORE_FAILURES = 0.005
# As a part of the deadline.
_SAME_DEADLINE = 0.05
_LATE_RECORDS = ' This path has no finish_rate, so let a sample of them finish, and report those with the kind "late".'
_SHED = "shed load or add capacity"
_UNDERSTATES = "A small trial understates what the whole would do to the queue, so raise its share in steps."


@dataclass(frozen=True, slots=True)
class Recommendation:
    deadline_ms: float
    # False if no deadline keeps the objectives, and this one only comes closest.
    meets_objectives: bool
    why: str
    # Whether a queue keeps it from judging other deadlines.
    is_queued: bool = False
    # A deadline that promises more, but should go to a share of the requests first. The present one stays meanwhile.
    trial_ms: float | None = None


def deadlines_to_weigh(predictor: Predictor) -> list[float]:
    """Round numbers, from where most calls would be cut off to where none is known to be."""
    evidence, path = predictor.evidence, predictor.subject
    if path is None or not predictor.calls:
        return []
    live_ms = evidence.of(path).deadline_ms
    seen = [(Metric.ANSWERED, None), (Metric.LATE, ""), (Metric.MISS, "deadline")]
    ends = [
        ms
        for metric, label in seen
        for ms in evidence.tally.stat(metric, path, label).histogram.quantiles(0.1, 0.995) or ()
    ]
    ends += [live_ms] if live_ms else []
    if not ends:
        return []
    limits = TUNABLES["deadline_ms"]
    low, high = np.clip((min(ends) * 0.8, max(ends) * 1.5), limits.low, limits.high)
    return sorted({float(f"{ms:.2g}") for ms in np.geomspace(low, high, _POINTS)} | ({live_ms} if live_ms else set()))


def recommend(
    predictor: Predictor, curve: Mapping[float, Prediction], objectives: ObjectiveSettings
) -> Recommendation | None:
    """Of the deadlines that keep the wait in bounds, the shortest whose share is within a point of the best one.

    Only deadlines with an estimate are considered, and none that a guard has lately undone.
    """
    if predictor.subject is None or not curve or predictor.calls < 20:
        return None
    if _is_decided_by_races(predictor):
        return None
    config = predictor.evidence.of(predictor.subject)
    open_to = {ms: each for ms, each in curve.items() if not config.ruling_out(ms)}
    if curve[max(curve)].is_queued:
        return _at_a_queue(predictor, open_to, objectives)
    known = {ms: each.run for ms, each in open_to.items() if each.run and not (each.lacks_calls or each.is_queued)}
    best = _best(predictor, known, objectives)
    if best and config.undone:
        return _after_an_undo(predictor, best, objectives)
    if best and curve[max(curve)].lacks_calls and best.deadline_ms == max(known):
        return replace(best, why=f"{best.why} There is no data on longer deadlines.")
    return best


def _is_decided_by_races(predictor: Predictor) -> bool:
    """Whether slow calls lose a race more often than they meet the deadline, so that little shows what it should be."""
    tally, path = predictor.evidence.tally, predictor.subject
    return tally.count(Metric.CANCELLED, path, "overtaken") > 4 * tally.count(Metric.MISS, path, "deadline")


def _after_an_undo(predictor: Predictor, best: Recommendation, objectives: ObjectiveSettings) -> Recommendation:
    """The replay has been wrong about a change that way, so a smaller one is only worth a trial."""
    config = predictor.evidence.of(predictor.subject or "")
    warned = next((each for each in config.undone if each.goes_its_way(best.deadline_ms)), None)
    if warned and best.deadline_ms != config.deadline_ms and (stay := _staying(predictor, objectives)):
        why = f"{warned.told} Try {formats.millis(best.deadline_ms)} on 10% of requests before applying it."
        return replace(stay, why=why, trial_ms=best.deadline_ms)
    return replace(best, why=f"{best.why} {config.undone[0].told}")


def _at_a_queue(
    predictor: Predictor, curve: Mapping[float, Prediction], objectives: ObjectiveSettings
) -> Recommendation | None:
    """The deadline stays. The replay cannot be trusted, so what it favours is put to a trial."""
    if (stay := _staying(predictor, objectives)) is None:
        return None
    path, trial_ms = predictor.subject or "", None
    hoped = _best(predictor, {ms: p.run for ms, p in curve.items() if p.run and not p.lacks_calls}, objectives)
    if _is_overloaded(predictor):
        why = f"A longer deadline may only lengthen the queue, so {_SHED}."
    elif hoped and abs(hoped.deadline_ms / stay.deadline_ms - 1) > _SAME_DEADLINE:
        trial_ms = hoped.deadline_ms
        why = f"Calls to {path} queue, so try {formats.millis(trial_ms)} on 10% of requests. {_UNDERSTATES}"
        why += f" Otherwise, {_SHED}."
    else:
        why = f"Calls to {path} queue, so {_SHED}. Or try another deadline on 10% of requests. {_UNDERSTATES}"
    told = "".join(f"{each.told} " for each in predictor.evidence.of(path).undone[:1])
    return replace(stay, why=told + why, is_queued=True, trial_ms=trial_ms)


def _staying(predictor: Predictor, objectives: ObjectiveSettings) -> Recommendation | None:
    """For the live deadline or, with none known, the one that calls are cut off at."""
    evidence, path = predictor.evidence, predictor.subject or ""
    present_ms = evidence.of(path).deadline_ms or round(evidence.tally.stat(Metric.MISS, path, "deadline").mean or 0)
    run = predictor.at_deadline(present_ms).run if present_ms else None
    return _best(predictor, {present_ms: run}, objectives) if run else None


def _is_overloaded(predictor: Predictor) -> bool:
    """Whether a longer deadline has been had at this queue, and made the calls slower or was undone."""
    undone = predictor.evidence.of(predictor.subject or "").undone
    follows = predictor.queue is not None and predictor.queue.moves_with == "deadline"
    return follows or any(each.tried_ms > each.restored_ms for each in undone)


def _best(
    predictor: Predictor, runs: Mapping[float, SimulationResult], objectives: ObjectiveSettings
) -> Recommendation | None:
    path = predictor.subject
    if path is None or not runs:
        return None
    live_ms = predictor.evidence.of(path).deadline_ms
    runs = {ms: run for ms, run in runs.items() if not _starved(predictor, ms)} or runs
    stated_ms = objectives.wait_ms or predictor.evidence.budget_ms
    wait_ms = stated_ms or _tolerated_ms(predictor, path)
    fewest_failed = min(run.failed for run in runs.values())
    runs = {ms: run for ms, run in runs.items() if run.failed <= fewest_failed + _MORE_FAILURES}
    late = {ms: 1 - run.ended_within(wait_ms) for ms, run in runs.items()}
    allowed = max(1 - objectives.in_time, min(late.values())) + 1e-9
    kept = {ms: run.answered[path] for ms, run in runs.items() if late[ms] <= allowed}
    if not (most := max(kept.values())) and not predictor.queue:
        return None  # No deadline is better than another for a path that answers nothing.
    chosen = min(ms for ms, share in kept.items() if share >= most - _AS_GOOD)
    if live_ms in kept and kept[live_ms] >= most - _WORTH_A_CHANGE:
        chosen = live_ms
    off_primary = predictor.outcomes(runs[chosen]).meant_for_primary.misses(objectives.on_primary)
    in_time = late[chosen] <= 1 - objectives.in_time + 1e-9
    why = f"At {formats.millis(chosen)}, {path} answers about {formats.percent(kept[chosen])} of requests"
    if stated_ms:
        why += f", and {formats.percent(1 - late[chosen])} end within the objective's {formats.millis(stated_ms)}"
    why += "."
    if not stated_ms and max(run.answered[path] for run in runs.values()) > most + _WORTH_A_CHANGE:
        why += " With a longer one, users would wait over 25% longer than they now do for a fallback."
    return Recommendation(chosen, in_time and not off_primary, why)


def _tolerated_ms(predictor: Predictor, path: str) -> float:
    """With no objective for the wait: a little more than a request waits today when it is cut off and falls back."""
    evidence = predictor.evidence
    cut_ms = evidence.of(path).deadline_ms or evidence.tally.stat(Metric.MISS, path, "deadline").mean
    later = (latency(evidence.tally, other).p95 for other in evidence.paths[evidence.paths.index(path) + 1 :])
    return np.inf if cut_ms is None else 1.25 * (cut_ms + next(filter(None, later), 0))


def warnings(predictor: Predictor, deadline_ms: float, prediction: Prediction) -> list[str]:
    evidence, path = predictor.evidence, predictor.subject
    assert path is not None
    found = [warning] if (warning := _starved(predictor, deadline_ms)) else []
    if undone := evidence.of(path).ruling_out(deadline_ms):
        found.append(undone.told)
    if evidence.of(path).forced_open:
        found.append(f"{path} is forced open, so no deadline matters until it is back in Auto.")
    if prediction.run is None:
        if evidence.tally.requests and not predictor.simulation:
            return [*found, "This service's traffic comes from counters. A prediction needs records or traces."]
        return [*found, f"{path} has had no calls in this range, so there is nothing to predict from."]
    if evidence.chain.primary is None:
        found.append("No path is known to be the primary; name it with primary_path in the config file.")
    if prediction.is_queued and predictor.queue:
        found.append(
            f"{predictor.queue.why} Another deadline would change its queue, so there are only bounds. "
            + (f"To cut off fewer, {_SHED}." if _is_overloaded(predictor) else "Try it on 10% of requests first.")
        )
    elif prediction.lacks_calls and _is_decided_by_races(predictor):
        found.append("A call that loses a race does not show how long it would have taken, so there are only bounds.")
    elif prediction.lacks_calls:
        found.append(
            f"It is not known whether the {formats.percent(prediction.unknown_share)} of requests that were cut off "
            f"would finish within {formats.millis(deadline_ms)}, so there are only bounds."
            + (" Set finish_rate to let a sample of them finish." if evidence.of(path).can_finish else _LATE_RECORDS)
        )
    if prediction.breaker_open_share >= 0.02:
        found.append(
            f"So many calls would time out that the breaker of {path} would trip, "
            f"and about {formats.percent(prediction.breaker_open_share)} of requests would skip that path."
        )
    if prediction.run.may_hedge < 0.95 and evidence.hedge_budget is not None:
        found.append(
            f"The hedge_budget of {evidence.hedge_budget:g} has room for only about "
            f"{formats.percent(prediction.run.may_hedge)} of the hedges. Raise it, or hedge later."
        )
    if prediction.assumes_window:
        found.append(
            f"Not every instance reports the window of the breaker of {path}, so the bounds allow for several. "
            "Upgrade the SDK to narrow them."
        )
    return found + _unproven(predictor, prediction.run)


def _starved(predictor: Predictor, deadline_ms: float) -> str | None:
    """Whether the next path still has time to answer, when every path before it runs to its deadline."""
    evidence, paths = predictor.evidence, predictor.evidence.paths
    if evidence.budget_ms is None or predictor.subject not in paths[:-1]:
        return None
    position = paths.index(predictor.subject)
    following, budget = paths[position + 1], formats.millis(evidence.budget_ms)
    left_ms = evidence.budget_ms - deadline_ms - sum(evidence.of(path).deadline_ms or 0 for path in paths[:position])
    if left_ms <= 0:
        return f"This leaves {following} none of the {budget} budget, so a call that is cut off gets no answer."
    needs_ms = latency(evidence.tally, following).p95 or latency(evidence.earlier, following).p95
    if needs_ms and left_ms < needs_ms:
        return (
            f"This leaves {following} {formats.millis(left_ms)} of the {budget} budget, "
            f"and its p95 is {formats.millis(needs_ms)}."
        )
    return None


def _unproven(predictor: Predictor, run: SimulationResult) -> list[str]:
    assert predictor.simulation is not None
    unproven = (path for path, each in predictor.simulation.paths.items() if each.attempts is None)
    return [
        "No record names a fallback. The prediction assumes that one answers, at an unknown speed."
        if path == UNNAMED
        else f"{path} has had no calls lately. The prediction assumes that it answers, at an unknown speed."
        for path in unproven
        if run.answered[path] >= 0.01
    ]
