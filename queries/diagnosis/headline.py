"""The headline diagnosis: what happened, since when, what it costs, and what to try."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from insights.diagnosis import traffic_findings as rules
from insights.diagnosis.episodes import Episode, episodes
from insights.diagnosis.findings import WORST_FIRST, Diagnosis, Finding
from insights.diagnosis.root_cause import IncidentData
from insights.traffic.stoppage import Stoppage, stoppage, traffic
from insights.traffic.uncounted_calls import counted_by_events
from model import formats
from model.filling import is_filling
from model.records import Origin
from model.rollups.tally import Tally
from model.rollups.timeline import Timeline
from model.times import Range
from queries.diagnosis.trouble_search import TroubleSearch, coarseness, search
from queries.diagnosis.warning_signs import past_outages, warning_signs
from queries.service import ServiceView
from queries.whatif import predictions
from queries.whatif.predictions import deadline_preview

_RECENT = timedelta(minutes=20)
# After a longer stop, what the last requests showed is told as being over.
_STILL_CURRENT = timedelta(minutes=2)
_UNREAD = Finding(
    kind="no_data",
    severity="unknown",
    headline="No current figures",
    advice="Its source is catching up, or its queries match nothing. The Sources page says which.",
)
_FURTHER = ((timedelta(hours=3), 180), (timedelta(days=3), 72))


def diagnosis(view: ServiceView, range_: Range) -> Diagnosis:
    """For a range that is still filling, how things stand now, however long it is. For any other, its worst trouble.

    Show `main.title(zone, view.now)` as the headline, with `main.details` under it.
    """
    if not is_filling(range_, view.now):
        every = *troubles(view, search(view, range_)), *past_outages(view, range_)
        past = sorted(every, key=lambda finding: WORST_FIRST.index(finding.severity))
        first, *rest = past or [_untroubled(view, range_)]
        return Diagnosis(first, (*rest, *_stop_at_the_end(view, range_)))
    recent = view.timeline(Range.last(_RECENT, view.now), points=120, detail=True, current=True)
    found, tally = _traffic(view, recent)
    stopped = [rules.stopped(view.stoppage)] if view.stoppage else []
    if view.stoppage and (found[0].kind in ("silent", "no_data") or view.now - view.stoppage.since >= _STILL_CURRENT):
        found, stopped, tally = stopped, [], Tally()
    if view.uncounted and (uncounted := rules.uncounted(view.uncounted)) not in found:
        found = [*found, uncounted]
    signs = [sign for sign in warning_signs(view, recent, tally) if not _explained(sign, found[0])]
    # Trouble with the traffic is what users feel, so among equals it leads.
    main, *others = sorted((*stopped, *found, *signs), key=lambda finding: WORST_FIRST.index(finding.severity))
    others = [finding for finding in others if finding.kind != "well"]
    ended = *_latest_over(view, range_, found[0]), *(each for each in past_outages(view, range_) if each.until)
    over = [replace(finding, severity="ok", advice="") for finding in ended]
    return Diagnosis(main, (*others, *over))


def troubles(view: ServiceView, found: TroubleSearch) -> list[Finding]:
    """The worst episodes, the one that lost most requests first. Each has its `since` and `until`."""
    return [_past(view, episode) for episode in found.worst]


def _past(view: ServiceView, episode: Episode) -> Finding:
    finding = _trouble(view, episode, view.totals(episode.range, detail=True).tally)
    until = episode.range.end if episode.range.end < view.now else None
    return _qualified(view, replace(finding, since=episode.range.start, until=until), episode.range)


def _qualified(view: ServiceView, finding: Finding, range_: Range) -> Finding:
    return replace(finding, cost=f"{finding.cost} {coarseness(view, range_)}".strip())


def _latest_over(view: ServiceView, range_: Range, current: Finding) -> Iterator[Finding]:
    before = current.since if current.severity in ("critical", "warning") else view.now
    if before and (over := [each for each in search(view, range_).episodes if each.range.end <= before]):
        yield _past(view, over[-1])


def _trouble(view: ServiceView, episode: Episode, tally: Tally) -> Finding:
    earlier = view.totals(Range.last(predictions.EARLIER, episode.range.start)).tally
    return rules.trouble(episode, _data(view, episode, tally), earlier, view.settings)


def _data(view: ServiceView, episode: Episode, tally: Tally) -> IncidentData:
    """A change that caused an episode is gone by the end of its last step, so the middle counts too."""
    end = min(episode.range.end, view.now)
    instants = end, episode.range.start + (end - episode.range.start) / 2
    return IncidentData(
        tally, view.chain, [stack[0] for at in instants for stack in view.state.at(at).stacks(at).values()]
    )


def _traffic(view: ServiceView, recent: Timeline) -> tuple[list[Finding], Tally]:
    """At least one finding, and the traffic that it is about."""
    found = episodes(recent, view.chain.primary, view.settings)
    quiet_since = next(
        (at + recent.step for at, t in zip(recent.times[::-1], recent.tallies[::-1], strict=True) if traffic(t)), None
    )
    if not found:
        quiet_since = view.last_traffic()
        if quiet_since is None or quiet_since > view.now:
            return [_NO_DATA], Tally()
    if quiet_since and view.now - quiet_since >= min(view.settings.alerts.silent_after, _RECENT):
        is_unread = view.awaits_counters(recent.origin or Origin.PROMETHEUS)
        return [_UNREAD if is_unread else _silence(view, quiet_since)], Tally()
    if not found:
        # Counters of attempts have no episode where no call at all was answered.
        tally = Tally.joined(recent.tallies)
        return rules.failing_backends(IncidentData(tally, view.chain), view.settings) or [_NO_DATA], tally
    episode = found[-1]
    tally = Tally.joined(recent.tallies[episode.steps])
    if recent.origin is Origin.ATTEMPT_COUNTERS:
        return rules.failing_backends(IncidentData(tally, view.chain), view.settings) or [_CALLS_ANSWER], tally
    if not episode.is_troubled(view.settings):
        return [rules.calm(episode, _data(view, episode, tally), view.settings)], tally
    finding = _trouble(view, episode, tally)
    if finding.kind == "deadline" and finding.path == view.chain.primary:
        finding = _with_deadline_advice(view, finding, episode)
    return [_traced_back(view, finding, episode) if episode.began_earlier else finding], tally


def _traced_back(view: ServiceView, finding: Finding, episode: Episode) -> Finding:
    for window, points in _FURTHER:
        timeline = view.timeline(Range.last(window, view.now), points=points, current=True)
        found = [
            each
            for each in episodes(timeline, view.chain.primary, view.settings)
            if each.range.start <= episode.range.start
        ]
        if not found or not found[-1].is_troubled(view.settings):
            return replace(finding, since=episode.range.start)
        if not found[-1].began_earlier:
            return replace(finding, since=found[-1].range.start)
    return finding


def _with_deadline_advice(view: ServiceView, finding: Finding, episode: Episode) -> Finding:
    assert finding.path is not None
    preview = deadline_preview(view, finding.path, episode.range)
    if not preview.curve:
        return finding
    is_known, best = preview.curve[-1].fallback_share.estimate is not None, preview.recommended
    can_finish = view.offers("finish_rate", finding.path)
    if best is None:
        return finding if is_known else rules.with_no_better_deadline(finding, is_known=False, can_finish=can_finish)
    then = preview.at(best.deadline_ms)
    share = then.fallback_share.estimate
    # The trouble may span several deadlines, so its share need not be the one that the live deadline gives.
    live_share = preview.at(preview.live_ms).fallback_share.estimate if preview.live_ms else None
    if share is None or share >= 0.75 * max(episode.fell_back / episode.requests, live_share or 0):
        return rules.with_no_better_deadline(finding, is_known=is_known, can_finish=can_finish)
    if best.deadline_ms != preview.live_ms:
        return rules.with_better_deadline(finding, best.deadline_ms, share, then.total_ms_p95)
    change = view.state.in_force("deadline_ms", finding.path, view.now)
    is_new = change is not None and change.time >= episode.range.start
    return rules.with_new_deadline(finding, best.deadline_ms, share) if is_new else finding


def _untroubled(view: ServiceView, range_: Range) -> Finding:
    totals = view.totals(range_, detail=True)
    if not totals.tally.requests:
        return Finding(kind="no_data", severity="unknown", headline="No requests in this range")
    if totals.origin is Origin.ATTEMPT_COUNTERS:
        return next(iter(rules.failing_backends(IncidentData(totals.tally, view.chain), view.settings)), _CALLS_ANSWER)
    whole = Timeline(totals.range, totals.origin, totals.range.length, [totals.range.start], [totals.tally])
    [episode] = episodes(whole, view.chain.primary, view.settings)
    if episode.is_troubled(view.settings):
        return _past(view, episode)
    finding = _qualified(view, rules.calm(episode, _data(view, episode, totals.tally), view.settings), totals.range)
    return replace(finding, headline="No trouble with the traffic in this range") if finding.kind == "well" else finding


def _silence(view: ServiceView, since: datetime) -> Finding:
    if view.pause_hidden_by:
        return rules.uncounted(view.uncounted or view.pause_hidden_by)
    return rules.stopped(
        Stoppage(since, "live" if any(each.is_live(view.now) for each in view.instances) else "none", 0)
    )


def _stop_at_the_end(view: ServiceView, range_: Range) -> Iterator[Finding]:
    """What the instances did then is not kept, so this goes by the requests alone."""
    last = view.timeline(Range.last(min(_RECENT, range_.length), range_.end), points=130)
    if found := stoppage(last, (), view.settings.alerts, range_.end):
        held = {change.target for change in view.state.at(range_.end).overrides(range_.end)}
        breakers = {name: name in held for name in counted_by_events(view.reporters, view.now)}
        if breakers and (forced := view.hiding_calls(found.since, range_.end, breakers)):
            headline = f"Calls to {formats.some(forced)} could not be counted under an override"
            yield Finding(kind="no_data", severity="unknown", headline=headline, since=found.since, until=range_.end)
        else:
            yield Finding(
                kind="silent", severity="unknown", headline="No requests", since=found.since, until=range_.end
            )


def _explained(sign: Finding, trouble: Finding) -> bool:
    """Whether the trouble with the traffic already says it."""
    if trouble.severity not in ("critical", "warning") or sign.kind in ("quality", "slow_answers"):
        return False
    return (sign.stage or sign.path) in {trouble.path, trouble.stage} - {None}


_NO_DATA = Finding(kind="no_data", severity="unknown", headline="No requests have been recorded yet")
_CALLS_ANSWER = Finding(
    kind="well",
    severity="ok",
    headline="Calls to the backends are answered",
    cause="These counters do not show what became of each request.",
)
