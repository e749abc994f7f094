"""What to do about a finding. A change is advised only if this service can make it, and it passes a change's checks."""

from __future__ import annotations

import shlex
from dataclasses import replace
from datetime import timedelta
from typing import Any

from insights.diagnosis import traffic_findings as rules
from insights.diagnosis.fault_findings import present
from insights.diagnosis.faults import Fault
from insights.diagnosis.findings import Finding, Remedy
from insights.diagnosis.moves import RecentPast
from insights.stats import means
from insights.traffic.outcomes import unintended_misses
from insights.whatif.attempt_samples import ENOUGH_FINISHED
from model import formats
from model.changes.change import Change
from model.changes.descriptions import describe_tried
from model.rollups.tally import Metric, Stat, Tally
from model.times import Range
from queries.changes import trials
from queries.changes.safety_checks import review
from queries.service import ServiceView, usable_paths
from queries.whatif.predictions import deadline_preview, undone_by_guard
from queries.whatif.readiness import readiness
from store import catalog

# Forcing a path open takes away the answers that it still gives, and tries its taker with traffic that it has not had.
_MOST_STILL_ANSWERED, _LEAST_TAKEN, _ENOUGH_CALLS = 0.05, 0.98, 20
_LASTED, _STEADY_FOR = timedelta(minutes=3), timedelta(minutes=15)
# The part of the traffic that the other instances are trusted to take on.
_MOST_DRAINED = 0.35
_FINISH_RATE = 0.05


def advised(view: ServiceView, finding: Finding, fault: Fault, past: RecentPast, *, can_act: bool) -> Finding:
    """`can_act` is false for a fault of the past, which gets no change."""
    if fault.why.change:
        return _with_undo(view, finding, fault.why.change) if can_act else finding
    if fault.blamed:
        return in_place(view, finding, fault)
    if fault.more_work and finding.kind != "rate_limit":
        finding = replace(finding, advice=_for_more_work(finding))
    if fault.fewer_instances:
        finding = replace(finding, advice=f"Bring those instances back. {finding.advice}")
    if not can_act or view.chain.is_run:
        return finding
    if finding.kind == "deadline" and finding.path == view.chain.primary:
        now, whole = present(fault, past).range, Range(max(fault.move.settled.start, past.end - _STEADY_FOR), past.end)
        # Behind an open breaker few calls are made, so it takes longer for enough of them to finish.
        is_enough = past.tally(now).count(Metric.LATE, finding.path) >= ENOUGH_FINISHED
        finding = _with_deadline(view, finding, now if is_enough or now.start < whole.start else whole)
    if (
        fault.symptom.figure == "misses"
        and not fault.more_work
        and finding.kind in ("errors", "provider_limit", "deadline", "saturated")
    ):
        during = fault.move.settled
        before = past.pooled(past.of(fault.symptom), Range.last(_STEADY_FOR, fault.move.during.start))
        # An override would also hold through the good spells of a fault that comes and goes.
        if not fault.move.comes_and_goes and before.level < 0.1 and fault.move.during.length >= _LASTED:
            lately = Range(max(during.start, during.end - _STEADY_FOR), during.end)
            finding = _with_force_open(view, finding, past.tally(lately))
    return finding


def with_better_path(view: ServiceView, finding: Finding, score: str, lately: Tally, usual: Tally) -> Finding:
    """For a path whose answers have gone bad, where the next is known to do better, and the traffic is little."""
    path, chain = finding.path, view.chain
    if path not in chain.paths or (finding.share or 1) > _MOST_DRAINED:
        return finding
    taker = next((each for each in usable_paths(view, {}) if chain.paths.index(each) > chain.paths.index(path)), None)
    if taker is None:
        return finding
    theirs = Stat.of((*usual.cells(Metric.SCORE, taker, score), *usual.cells(Metric.SHADOW_SCORE, taker, score)))
    sign = -1 if view.settings.score(score).lower_is_better else 1
    own, other = means.interval(lately.stat(Metric.SCORE, path, score)), means.interval(theirs)
    if not (own and other and min(sign * each for each in other) > max(sign * each for each in own)):
        return finding
    if readiness(view, path).warnings or (remedy := force_open(view, path, finding.headline)) is None:
        return finding
    told = f"Forcing {path} open would send its requests to {taker}, whose mean is {formats.score(theirs.mean)}."
    return _with(replace(finding, advice=f"{finding.advice} {told}"), remedy)


def force_open(view: ServiceView, breaker: str, why: str) -> Remedy | None:
    control = view.controls.breaker(breaker)
    if "open" not in control.positions or control.danger or view.state.value("forced", breaker, view.now):
        return None
    body = {"kind": "breaker", "breaker": breaker, "state": "open"}
    words = ["breaker", "open", view.name, breaker]
    return _remedy(view, f"Force {breaker} open", ("forced", breaker, "open"), body, words, why)


def in_place(view: ServiceView, finding: Finding, fault: Fault) -> Finding:
    """A change made here holds for every instance and caller, so it would harm those that are well."""
    place, inside, outside, has_more_work = fault.blamed, fault.inside, fault.outside, fault.more_work is not None
    assert place is not None
    if place.label == "release":
        newest = next(reversed(catalog.names(view.session, view.name, "release")), None)
        if newest in fault.other_values:
            return replace(
                finding, advice=f"Move the requests of {place} to release {newest}, which is newer and well."
            )
        remedy = Remedy("roll_back", f"Roll back {place}")
        return replace(finding, advice=f"{remedy.label}, with whatever deploys the app.", remedies=(remedy,))
    if place.label == "model":
        return replace(finding, advice=f"Go back to the model that answered before {formats.some(place.values)}.")
    if finding.kind == "rate_limit" and has_more_work:
        return replace(finding, advice=f"Hold back {place}, or raise the limit if the provider's quota has room.")
    if finding.trigger == "tokens":
        return replace(finding, advice=f"Find what made the prompts or answers of {place} longer, and shorten them.")
    if place.label in ("instance", "host") and inside and outside:
        first = "Check the key that is used there. " * (fault.why.error_kind == "access")
        if has_more_work:
            return replace(finding, advice=f"Find why the load balancer favours {place}.")
        part = inside.requests / (inside.requests + outside.requests)
        if min(part, fault.usual_part or part) > _MOST_DRAINED:
            return replace(
                finding, advice=f"{first}Replace or restart {place}. The rest could not take over so much traffic."
            )
        remedy = Remedy("drain", f"Take {place} out of the load balancer")
        return replace(
            finding, advice=f"{remedy.label}, then replace or restart it. {first}".rstrip(), remedies=(remedy,)
        )
    if has_more_work:
        more = "have the provider's quota raised" if finding.kind == "provider_limit" else "add capacity for it"
        return replace(finding, advice=f"Limit {place} where its requests come in, or {more}.")
    what = f"Look at what changed for {place}, in its requests or its data."
    if fault.why.error_kind in ("quota", "access", "provider"):
        what = {
            "quota": f"Have the quota of {place} raised, or have it send less.",
            "access": f"Check the key that {place} uses.",
        }.get(
            fault.why.error_kind,
            f"Fix {fault.why.stage or finding.path} for {place}, or send those requests elsewhere.",
        )
    return replace(
        finding, advice=f"{what} Nothing here will help, since a change holds for all the other traffic too."
    )


def _for_more_work(finding: Finding) -> str:
    if finding.trigger == "tokens":
        return "Find what made the prompts or answers longer, and shorten them."
    more = (
        "Have the provider's quota raised"
        if finding.kind == "provider_limit"
        else f"Add capacity to {finding.stage or finding.path}"
    )
    return f"{more}, or hold back the extra requests where they come in."


def _with_undo(view: ServiceView, finding: Finding, change: Change) -> Finding:
    if view.state.status_of(change, view.now) != "active":
        return finding
    restored = view.state.restored_by_undo(change.version, view.now)
    value = restored.value if restored else None
    is_deadline = change.name == "deadline_ms"
    if is_deadline and not isinstance(value, str) and (undone := undone_by_guard(view, change.target, value)):
        return replace(finding, advice=f"{undone.told} Undoing version {change.version} would bring that harm back.")
    effect = change.name, change.target, value
    body, words = {"kind": "undo", "version": change.version}, ["undo", view.name, str(change.version)]
    return _with(finding, _remedy(view, f"Undo version {change.version}", effect, body, words, finding.headline))


def _with_deadline(view: ServiceView, finding: Finding, range_: Range) -> Finding:
    path = finding.path
    assert path is not None
    trial = view.state.trial(view.now)
    if trial and not trial.by_autopilot and (trial.name, trial.target) == ("deadline_ms", path):
        step = "promote it if it helps"
        if trials.shares_queue(view, trial):
            step = "its calls queue, so promote it only if all requests together gain"
        told = f"Version {trial.version} is trying {describe_tried(trial)}: {step}."
        return replace(finding, advice=f"{told} {finding.advice}")
    if view.where or not (weighed := (preview := deadline_preview(view, path, range_)).from_here_up()):
        return finding
    best, is_known = weighed
    if best and best.is_queued and preview.queue:
        return replace(finding, advice=f"{preview.queue.why} {best.why}")
    if best and best.trial_ms:
        return replace(finding, advice=f"{finding.advice} {best.why}")
    then = None if best is None else preview.at(best.deadline_ms)
    share = then.fallback_share.estimate if then else None
    # The trouble may span several deadlines, so its share need not be the one that the live deadline gives.
    live_share = preview.at(preview.live_ms).fallback_share.estimate if preview.live_ms else None
    if best is None or then is None or share is None or share >= 0.75 * max(finding.share or 0, live_share or 0):
        if preview.undone:
            return replace(finding, advice=f"{finding.advice} {preview.undone[0].told}")
        if is_known:
            return finding if best is None else rules.with_no_better_deadline(finding, is_known=True)
        body = {"kind": "setting", "name": "finish_rate", "target": path, "value": _FINISH_RATE, "ttl_s": 3600}
        words = ["set", view.name, "finish_rate", f"{_FINISH_RATE}", "--target", path, "--for", "1h"]
        label = f"Let {formats.percent(_FINISH_RATE)} of cut-off calls finish"
        learn = _remedy(view, label, ("finish_rate", path, _FINISH_RATE), body, words, finding.headline)
        if view.number("finish_rate", path):
            waiting = "Too few cut-off calls have finished yet to tell whether a longer deadline would help."
            return replace(finding, advice=f"{finding.advice} {waiting}")
        return _with(
            rules.with_no_better_deadline(finding, is_known=False, can_finish=view.offers("finish_rate", path)), learn
        )
    if best.deadline_ms == preview.live_ms:
        change = view.state.in_force("deadline_ms", path, view.now)
        is_new = change is not None and change.time >= range_.start
        return rules.with_new_deadline(finding, best.deadline_ms, share) if is_new else finding
    body = {"kind": "deadline", "path": path, "deadline_ms": best.deadline_ms}
    words = ["deadline", view.name, path, f"{best.deadline_ms:.0f}", "--guard"]
    label = f"Set the deadline of {path} to {formats.millis(best.deadline_ms)}"
    remedy = _remedy(view, label, ("deadline_ms", path, best.deadline_ms), body, words, finding.headline)
    if remedy is None and view.offers("deadline_ms", path):
        return finding
    better = rules.with_better_deadline(finding, best.deadline_ms, share, then.total_ms_p95, in_code=remedy is None)
    return _with(better, remedy)


def _with_force_open(view: ServiceView, finding: Finding, lately: Tally) -> Finding:
    path, chain = finding.path, view.chain
    if path is None or path not in chain.paths or finding.deadline_ms:
        return finding
    # A stage's breaker also keeps requests off the later paths that need it.
    breaker = finding.stage if finding.stage in chain.stages[path] else path
    assert breaker is not None
    needing = {each for each in chain.paths if breaker in chain.breakers_of(each)}
    left = [each for each in usable_paths(view, {breaker: "open"}) if chain.paths.index(each) > chain.paths.index(path)]
    lost = sum(unintended_misses(lately, path).values())
    still = sum(lately.count(Metric.ANSWERED, each) for each in needing)
    taken = sum(lately.count(Metric.ANSWERED, each) for each in left)
    if not left or lost < _ENOUGH_CALLS or still > _MOST_STILL_ANSWERED * (lost + still):
        return finding
    # Calls that need only a little longer are cured by a deadline, once enough of them have shown it.
    needs_ms, cut_ms = lately.stat(Metric.LATE, path, "").mean, lately.stat(Metric.MISS, path, "deadline").mean
    if needs_ms and cut_ms and needs_ms < 2 * cut_ms:
        return finding
    # A breaker that has opened by itself already spares users the wait, and closes again when it can.
    if lately.count(Metric.MISS, path, "breaker_open") > lost / 2:
        return finding
    if taken < _LEAST_TAKEN * (taken + lately.count(Metric.FAILED)) or taken < _ENOUGH_CALLS:
        return finding
    if (remedy := force_open(view, breaker, finding.headline)) is None:
        return finding
    told = (
        f"Until then, force {breaker} open so that users do not wait for it: {left[0]} is already taking its requests."
    )
    return _with(replace(finding, advice=f"{finding.advice} {told}"), remedy)


def _with(finding: Finding, remedy: Remedy | None) -> Finding:
    return finding if remedy is None else replace(finding, remedies=(*finding.remedies, remedy))


def _remedy(
    view: ServiceView,
    label: str,
    effect: tuple[str, str, float | str | None],
    body: dict[str, Any],
    words: list[str],
    why: str,
) -> Remedy | None:
    """None if the change would be refused or warned of. Part of the traffic is no ground for a change to all of it."""
    name, target, value = effect
    draft = Change(
        service=view.name,
        version=view.state.version + 1,
        fingerprint="",
        kind=body["kind"],
        name=name,
        target=target,
        value=value,
        undoes=body.get("version"),
        share=view.change(body["version"]).share if "version" in body else None,
        actor="",
        reason=why,
        time=view.now,
    )
    found = review(view, draft)
    if view.where or found.dangers or found.warnings or not (name == "forced" or view.controls.takes_settings):
        return None
    return Remedy("change", label, body, shlex.join(["breakerboard", *words, "--reason", why]))
