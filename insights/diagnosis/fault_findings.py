"""Tells a fault as a finding: what moved, by how much, where, and which way it is going."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from insights.diagnosis.cell_table import CellTable
from insights.diagnosis.faults import Fault
from insights.diagnosis.findings import Finding, Trigger
from insights.diagnosis.moves import Present, RecentPast
from insights.diagnosis.symptoms import Symptom
from insights.fleet.chain import PathChain
from insights.stats.sensitivity import Sums
from insights.traffic.outcomes import classify
from model import formats
from model.rollups.tally import Metric, Tally

_MISSES = {
    "deadline": "missed the deadline of",
    "budget": "ran out of budget on",
    "call_fell_back": "had a call that fell back, and so left",
    "call_failed": "had a call that failed, and so left",
    "too_long": "were too long for",
    "error": "failed on",
    "empty": "got an empty answer from",
}


def finding(fault: Fault, past: RecentPast, chain: PathChain, *, is_one_of_several: bool) -> Finding:
    symptom, why, work = fault.symptom, fault.why, fault.more_work
    is_share = symptom.sensitivity.scale == "share"
    now = present(fault, past)
    trigger: Trigger | None = "change" if why.change else work.trigger if work else None
    sentences = (
        why.cause,
        _open_breaker(fault, past.tally(now.range)),
        concentration(fault),
        f"It shows only on {fault.place.only}." if fault.place and fault.place.only else "",
        work.sentence(fault.place) if work else "",
        fault.fewer_instances,
        "It comes and goes." * fault.move.comes_and_goes,
        "It was about the same at this time on earlier days." * fault.is_daily,
    )
    return Finding(
        kind=why.kind,
        severity="warning",
        headline=_headline(fault, now, past, chain, is_one_of_several),
        since=fault.move.during.start if fault.move.baseline else None,
        cause=" ".join(filter(None, sentences)),
        advice=why.advice,
        path=symptom.path,
        stage=why.stage,
        score=symptom.name if symptom.figure == "score" else None,
        where=fault.blamed.pairs if fault.blamed else (),
        trigger=trigger,
        share=now.level if is_share else None,
        # The whole service's figure says little of where one place is going.
        trend=now.trend if (is_share or fault.place is None) and chain.primary in (None, symptom.path) else None,
    )


def present(fault: Fault, past: RecentPast) -> Present:
    symptom, during = fault.symptom, fault.move.during
    is_share = symptom.sensitivity.scale == "share"
    sums = _touched(fault, past.table) if is_share else past.of(symptom)
    if fault.move.comes_and_goes:
        return Present(during, past.pooled(sums, during).level, None)
    return past.present(sums, during) if is_share else past.present(sums, during, symptom.sensitivity.halved())


def weight(fault: Fault, past: RecentPast) -> float:
    """About how much of the traffic it harms, to rank faults by."""
    if fault.symptom.sensitivity.scale == "share":
        level = present(fault, past).level
    elif fault.inside and fault.outside:
        level = fault.inside.requests / (fault.inside.requests + fault.outside.requests)
    else:
        level = 1
    return level if fault.symptom.figure == "misses" else level / 20


def led(first: Finding, whole: Finding, now: Present, *, is_one_of_several: bool, comes_and_goes: bool) -> Finding:
    """`first` under the headline of `whole`, which is about all that the service loses."""
    before = (
        ""
        if now.earlier is None or comes_and_goes
        else f" Just before, {formats.percent(now.earlier)} fell back or got no answer."
    )
    own = (
        f" That accounts for {formats.percent(first.share)} of requests."
        if is_one_of_several and (first.share or 0) < 0.9 * now.level
        else ""
    )
    return replace(
        first,
        severity=whole.severity,
        headline=whole.headline,
        cause=first.cause + own + before,
        cost=whole.cost,
        trend=None if comes_and_goes else now.trend,
    )


def _touched(fault: Fault, table: CellTable) -> Sums:
    """The requests that it touches. One that meets it on several paths counts on the first."""
    first = fault.symptom
    alike = (each for each in fault.symptoms if (each.figure, each.path) == (first.figure, first.path))
    requests = table.requests
    return Sums(sum((each.sums(table).totals for each in alike), 0 * requests).clip(0, requests), requests)


def _headline(fault: Fault, now: Present, past: RecentPast, chain: PathChain, is_one_of_several: bool) -> str:
    symptom, on = fault.symptom, f" on {fault.place}" if fault.place else ""
    if symptom.figure == "retries":
        status = re.search(r"\b[45]\d\d\b", fault.why.error or "")
        return f"Retries are hiding {f'{status[0]}s' if status else fault.why.error or 'errors'}{on}"
    if symptom.figure == "score":
        moved = "fallen" if symptom.sensitivity.sign < 0 else "risen"
        return f"{formats.capitalized(symptom.name)} on {symptom.path} has {moved}{on}"
    if symptom.figure == "first_chunk":
        return f"The first chunk of {symptom.path} comes later{on}"
    if symptom.figure == "wait":
        return f"Callers have waited longer{on}"
    if symptom.figure == "latency":
        return f"{f'The {fault.why.stage} stage' if fault.why.stage else symptom.path} has been slower{on}"
    tally = fault.inside or past.tally(now.range)
    outcomes, share = classify(tally, chain.primary), _touched(fault, CellTable([tally])).whole.level
    if chain.primary not in (None, symptom.path):
        own = symptom.sums(CellTable([tally])).whole.level
        return f"{formats.percent(own)} of the calls to {symptom.path}{on} got no answer from it"
    if symptom.path == chain.primary and not is_one_of_several:
        fates = (outcomes.failed, "got no answer"), (outcomes.fell_back, "fell back")
        told = [(formats.percent(outcomes.share(n)), fate) for n, fate in fates if n > 0.1 * share * outcomes.requests]
        if told:
            return f"{told[0][0]} of requests{on} {told[0][1]}" + "".join(f" and {a} {b}" for a, b in told[1:])
    fate = "lost a race on" if fault.why.kind == "slow_answers" else _MISSES.get(symptom.name, "were kept off")
    return f"{formats.percent(share)} of requests{on} {fate} {symptom.path}"


def concentration(fault: Fault) -> str:
    symptom = fault.symptom
    if fault.inside is None or fault.outside is None:
        return ""
    table = CellTable([fault.inside, fault.outside])
    sums = _touched(fault, table) if symptom.sensitivity.scale == "share" else symptom.sums(table)
    here, there = (_figure(symptom, sums.part(slice(row, row + 1)).level) for row in (0, 1))
    if sums.counts[1] < 0.05 * sums.counts.sum() and fault.place and not fault.place.gain:
        share = formats.percent(table.requests[0] / table.requests.sum())
        return f"It began with {fault.place}, which had {share} of the requests from then on."
    of = f" of {'their' if fault.place and len(fault.place.values) > 1 else 'its'} requests" * (
        symptom.sensitivity.scale == "share"
    )
    return f"It is concentrated on {fault.place}: {here}{of}, against {there} elsewhere."


def _figure(symptom: Symptom, level: float) -> str:
    if symptom.sensitivity.scale == "share":
        return formats.percent(level)
    return formats.score(level) if symptom.figure == "score" else formats.millis(float(f"{level:.2g}"))


def _open_breaker(fault: Fault, lately: Tally) -> str:
    later: Sequence[Symptom] = fault.symptoms[1:]
    path = next((each.path for each in later if each.name == "breaker_open"), None)
    if path is None or not lately.count(Metric.MISS, path, "breaker_open"):
        return ""
    stage = next((cell.name for cell in lately.cells(Metric.STAGE_MISS, path) if cell.detail == "breaker_open"), None)
    is_on_and_off = lately.count(Metric.ANSWERED, path) > lately.count(Metric.MISS, path, "breaker_open")
    return f"The breaker of {stage or path} {'has been open part of the time' if is_on_and_off else 'is open'}."
