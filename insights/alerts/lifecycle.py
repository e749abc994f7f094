"""Turns what the rules find into alerts that fire, join an incident and end."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from insights.alerts import incidents
from insights.alerts.rule_results import Breach, Dismissed, NoData, RuleResult, Undecided
from model.alert_rules import RULE_INFO, most_pressing_first
from model.alerts import Alert, Silence, extended

# How long an alert lasts with nothing to judge it by.
NO_DATA_FOR = timedelta(hours=1)
# An alert that fires for the third time within an hour flaps, and must be gone for longer before it ends.
_FLAPS, _FLAPS_WITHIN, _FLAPPING_END_AFTER = 2, timedelta(hours=1), timedelta(minutes=15)


def advance(
    service: str,
    alerts: Sequence[Alert],
    verdicts: Sequence[RuleResult],
    silences: Sequence[Silence],
    now: datetime,
    others: Sequence[Alert] = (),
) -> list[Alert]:
    """`alerts` are the service's, with those that ended lately. Gives the same as they stand after this look.

    `others` are the other services' that have not ended, or that are in one of this service's incidents.
    """
    by_key, shared = {verdict.key: verdict for verdict in verdicts}, incidents.shared((*alerts, *others))
    after, separated = [alert for alert in alerts if alert.ended_at], []
    for alert in alerts:
        if not alert.ended_at and (moved := _moved(alert, by_key.pop(alert.key, None), alerts, now)):
            about = shared.get(alert.incident_id) if alert.incident_id else None
            if moved.is_firing and about not in (None, moved.dependency) and alert.noticed_at < now:
                after.append(replace(alert, ended_at=now, ending="separated"))
                moved = replace(moved, noticed_at=now, fired_at=None, incident=None, home=None)
                separated.append(moved)
            after.append(moved)
    after += [_noticed(service, verdict, now) for verdict in by_key.values() if isinstance(verdict, Breach)]

    found = {verdict.key for verdict in verdicts if isinstance(verdict, Breach) and verdict.is_proven}
    pending = (alert for alert in after if alert.fired_at is None and (alert.key in found or alert in separated))
    in_force = extended(silences, after)
    for alert in most_pressing_first(pending):
        if alert in separated or now - alert.noticed_at >= RULE_INFO[alert.rule].fire_after:
            home, number = incidents.incident_for(alert, after, others, in_force, now)
            fired = replace(alert, fired_at=now, incident=number, home=None if home == service else home)
            after[after.index(alert)] = fired
    return after


def _noticed(service: str, finding: Breach, now: datetime) -> Alert:
    rule, path, subject, where, _ = finding.key
    return Alert(
        service=service,
        rule=rule,
        path=path,
        subject=subject,
        where=where,
        severity=finding.severity or RULE_INFO[rule].severity,
        message=finding.message,
        since=min(now, finding.since or now),
        noticed_at=now,
        baseline=finding.baseline,
        fault=finding.fault,
        caused_by=finding.caused_by,
    )


def _moved(alert: Alert, verdict: RuleResult | None, alerts: Sequence[Alert], now: datetime) -> Alert | None:
    """None for a pending alert that came to nothing."""
    if not alert.is_firing:
        if isinstance(verdict, Breach):
            new = _noticed(alert.service, verdict, now)
            return replace(new, noticed_at=alert.noticed_at, since=new.since if verdict.since else alert.since)
        return alert if isinstance(verdict, Undecided | NoData) and now - alert.noticed_at < NO_DATA_FOR else None
    if verdict is None or isinstance(verdict, NoData):
        return _without_data(alert, verdict.since if verdict else None, now)
    if isinstance(verdict, Dismissed):
        clear_since = now if verdict.ending == "new_baseline" else None
        no_data_since = alert.no_data_since or (alert.since if verdict.ending == "no_data" else None)
        return replace(alert, ended_at=now, ending=verdict.ending, clear_since=clear_since, no_data_since=no_data_since)
    alert = replace(alert, no_data_since=None, waiting_since=None)
    if isinstance(verdict, Breach):
        severity = verdict.severity or RULE_INFO[alert.rule].severity
        alert = replace(alert, fault=verdict.fault, caused_by=verdict.caused_by)
        return replace(alert, message=verdict.message, severity=severity, clear_since=None)
    if isinstance(verdict, Undecided):
        return alert
    clear_since = alert.clear_since or now
    has_lasted = now - clear_since >= _end_after(alert, alerts)
    return replace(alert, clear_since=clear_since, ended_at=now if has_lasted else None)


def _without_data(alert: Alert, newest: datetime | None, now: datetime) -> Alert:
    """Data that still comes, however late, starts the wait again."""
    if alert.no_data_since is None or alert.waiting_since is None or (newest and newest > alert.no_data_since):
        return replace(alert, no_data_since=newest or now, waiting_since=now)
    return replace(alert, ended_at=now, ending="no_data") if now - alert.waiting_since >= NO_DATA_FOR else alert


def _end_after(alert: Alert, alerts: Sequence[Alert]) -> timedelta:
    kind = RULE_INFO[alert.rule]
    ends = (each.ended_at for each in alerts if each.key == alert.key and each.ending != "separated")
    flaps = sum(alert.noticed_at - end <= _FLAPS_WITHIN for end in ends if end) >= _FLAPS
    return max(kind.end_after, _FLAPPING_END_AFTER) if flaps and kind.family != "upkeep" else kind.end_after
