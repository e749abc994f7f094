"""Finds what is wrong with a service now: the symptoms that have moved, explained and joined into faults."""

from __future__ import annotations

from dataclasses import replace

from insights.diagnosis import fault_findings, faults, places, symptoms
from insights.diagnosis.cell_table import CellTable
from insights.diagnosis.episodes import Episode
from insights.diagnosis.faults import Fault
from insights.diagnosis.moves import NEW_USUAL_AFTER, Move, RecentPast, is_daily, must_last
from insights.diagnosis.symptoms import Symptom
from insights.stats.sensitivity import Sums
from insights.traffic.summary import cut_off_share
from model.records import Origin
from model.times import Range
from queries.diagnosis.comparison import SEARCH_BASELINE, SEARCHED, Comparer
from queries.diagnosis.extra_work import with_more_work
from queries.diagnosis.place_search import hidden_faults

# Retries this common are a finding even with nothing to compare them with.
_MANY_RETRIES = 0.25
_MOST_FOUND = 4


def find_faults(comparer: Comparer, trouble: Episode | None, *, searches_labels: bool = True) -> list[Fault]:
    """What is wrong now, the most harmful first. `trouble` is the episode that misses an objective, if any."""
    if (past := comparer.past) is None or comparer.history.origin is Origin.ATTEMPT_COUNTERS:
        return []
    view, chain = comparer.view, comparer.view.chain
    lately = Range(min(view.now - SEARCHED[-1], trouble.range.start if trouble else view.now), view.now)
    now = past.tally(lately)
    possible = symptoms.symptoms(now, past.tally(Range.last(SEARCH_BASELINE, lately.start)), chain)
    searches = comparer.searches(past) if searches_labels else []
    found = [_placed(comparer, past, each, move) for each in possible if (move := _move(comparer, past, each, trouble))]
    found = [fault for fault in found if _is_news(comparer, past, fault, trouble)]
    # A path that loses requests is scored on those that are left, which are not the usual ones.
    losing = {each.symptom.path for each in found if each.symptom.figure == "misses" and not each.is_chronic}
    possible += [each for each in symptoms.scores(now, view.settings) if each.path not in losing]
    found += hidden_faults(comparer, past, searches, possible, found)
    found = faults.joined(sorted(found, key=lambda each: faults.precedence(each.symptom, chain.paths)))
    is_primary_hit = any((each.symptom.figure, each.symptom.path) == ("misses", chain.primary) for each in found)
    if is_primary_hit:
        found = [each for each in found if each.symptom.path == chain.primary or _is_its_own(comparer, past, each)]

    def rank(fault: Fault) -> tuple[bool, bool, float]:
        """What goes wrong on a fallback while the primary sends it more than usual may follow from that."""
        return (
            is_primary_hit and fault.symptom.path != chain.primary,
            fault.is_chronic,
            -fault_findings.weight(fault, past),
        )

    return [with_more_work(comparer, past, fault) for fault in sorted(found, key=rank)[:_MOST_FOUND]]


def _move(comparer: Comparer, past: RecentPast, symptom: Symptom, trouble: Episode | None) -> Move | None:
    sums = past.of(symptom)
    lately = past.pooled(sums, Range.last(SEARCHED[-1], past.end))
    if symptom.sensitivity.scale == "share" and lately.total < 3 and not trouble:
        return None
    move = past.move(symptom.sensitivity, sums)
    if trouble and symptom.figure == "misses":
        # What misses an objective is explained even where it has always been so.
        start = max(trouble.range.start, past.end - SEARCHED[-1])
        is_behind = _is_behind(comparer, past, symptom, trouble, Range(start, past.end))
        return move or (past.move_at(trouble.range.start) if is_behind else None)
    if move is None and symptom.figure == "retries" and _retries_much(comparer, past, sums):
        return past.move_at(past.start)
    return move


def _retries_much(comparer: Comparer, past: RecentPast, sums: Sums) -> bool:
    now = past.present(sums, Range.last(SEARCHED[0], past.end))
    return (
        now.level >= _MANY_RETRIES
        and past.pooled(sums, now.range).total >= comparer.view.settings.alerts.min_requests / 2
    )


def _is_behind(comparer: Comparer, past: RecentPast, symptom: Symptom, trouble: Episode, lately: Range) -> bool:
    """Whether it accounts for a good part of what is lost now."""
    primary, settings = comparer.view.chain.primary, comparer.view.settings
    now = past.present(past.losses, lately).range
    missed, tally = past.pooled(past.of(symptom), now).total, past.tally(now)
    if symptom.path == primary and trouble.is_off_primary(settings):
        return missed >= 0.2 * past.pooled(past.losses, now).total > 0
    return trouble.is_failing(settings) and faults.ends_requests(symptom, tally)


def _placed(comparer: Comparer, past: RecentPast, symptom: Symptom, move: Move) -> Fault:
    labels = comparer.labels(move)
    place = places.locate(symptom, labels, has_moved=True)
    now, usual = (past.pooled(past.of(symptom), each) for each in (move.settled, move.baseline))
    is_chronic = usual.total >= 20 and not symptom.sensitivity.halved().matters(now.level, usual.level)
    if is_chronic and place:
        # What is new in one place, on top of what has always been so everywhere, is a fault of its own.
        inside, outside = symptom.sums(
            CellTable([labels.within(place, outside=out)[0] for out in (False, True)])
        ).totals
        place = place if inside >= 1.5 * outside else None
    data = comparer.data(move)
    if (symptom.sensitivity.scale == "amount" or symptom.name == "deadline") and not move.comes_and_goes:
        # A stage that is still getting slower is told as it is now.
        latest = past.present(past.of(symptom), move.during, symptom.sensitivity.halved().halved()).range
        data = replace(data, tally=past.tally(latest)) if past.pooled(past.of(symptom), latest).size >= 100 else data
    fault = faults.explained(symptom, move, data, labels, place)
    return replace(fault, is_chronic=is_chronic and fault.place is None)


def _is_news(comparer: Comparer, past: RecentPast, fault: Fault, trouble: Episode | None) -> bool:
    symptom, move = fault.symptom, fault.move
    if (trouble and symptom.figure == "misses") or move.baseline is None:
        return True
    if not must_last(symptom) <= move.during.length <= NEW_USUAL_AFTER:
        return False
    if symptom.figure in ("wait", "first_chunk") and _fewer_are_cut_off(past, symptom.path, move):
        return False
    now = fault_findings.present(fault, past)
    seen = past.pooled(past.of(symptom), move.during)
    if symptom.sensitivity.scale == "share" and seen.total < comparer.view.settings.alerts.min_bad:
        return False
    if is_daily(
        symptom.sensitivity, past.pooled(past.of(symptom), now.range), symptom.sums(comparer.earlier_days(now.range))
    ):
        return False
    return places.shifted_mix(symptom, comparer.labels(move)) is None


def _fewer_are_cut_off(past: RecentPast, path: str, move: Move) -> bool:
    """Then the path's answers take longer only because its slow calls are now among them."""
    now, usual = (cut_off_share(past.tally(each), path) or 0 for each in (move.settled, move.baseline))
    return usual - now >= 0.04


def _is_its_own(comparer: Comparer, past: RecentPast, fault: Fault) -> bool:
    """A cache never had every answer. That more requests now find so is no fault of the cache."""
    symptom = fault.symptom
    if fault.why.kind == "breaker_open":  # the warning signs have it, with its cause
        return False
    now, usual = (past.pooled(past.of(symptom), each) for each in (fault.move.settled, fault.move.baseline))
    has_moved = symptom.sensitivity.matters(now.level, usual.level) and symptom.sensitivity.deviations(now, usual) > 3
    return symptom.name != "empty" or fault.place is not None or has_moved or now.level >= 0.9
