"""Whom to tell what: each receiver is notified of an incident once, and of its end once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from urllib.parse import urlencode

from model import formats
from model.alert_rules import RULE_INFO, most_pressing_first
from model.alerts import Alert, Notification, Severity, Silence

_LISTED = 8
_WINDOWS = {"15m": timedelta(minutes=15), "1h": timedelta(hours=1), "6h": timedelta(hours=6), "24h": timedelta(days=1)}
_MARGIN = timedelta(minutes=10)


@dataclass(frozen=True, slots=True)
class Audience:
    """A receiver, and what it wants to hear of."""

    name: str
    services: tuple[str, ...] = ("*",)
    min_severity: Severity = "warning"

    def covers(self, service: str) -> bool:
        return any(service == pattern or fnmatchcase(service, pattern) for pattern in self.services)

    def wants(self, alert: Alert) -> bool:
        return self.covers(alert.service) and (self.min_severity == "warning" or alert.severity == "critical")


def due(
    alerts: Sequence[Alert],
    queued: Sequence[Notification],
    audiences: Sequence[Audience],
    silences: Sequence[Silence],
    url: str,
    now: datetime,
) -> Iterator[Notification]:
    """The notifications that one service's alerts call for and that are not among those `queued`, sent or not."""
    incidents: dict[int, list[Alert]] = defaultdict(list)
    for alert in most_pressing_first(alerts):
        if alert.incident is not None:
            incidents[alert.incident].append(alert)
    told = {(each.incident, each.receiver, each.kind): each for each in queued}
    for incident, members in incidents.items():
        firing = [alert for alert in members if alert.is_firing]
        heard = [alert for alert in firing if not any(silence.covers(alert) for silence in silences)]
        for audience in audiences:
            first = told.get((incident, audience.name, "firing"))
            if first is None and any(audience.wants(alert) and not alert.clear_since for alert in heard):
                yield _firing(incident, heard, audience.name, url, now)
            elif first and not firing and (incident, audience.name, "resolved") not in told:
                yield _resolved(first, members, url, now)


def live_link(page: str, service: str, since: datetime, now: datetime) -> str:
    """With a window wide enough to show how things were before."""
    window = next((name for name, length in _WINDOWS.items() if length >= 1.5 * (now - since)), "7d")
    return f"{page}?{urlencode({'service': service, 'window': window})}"


def _firing(incident: int, alerts: Sequence[Alert], receiver: str, url: str, now: datetime) -> Notification:
    lead, since = alerts[0], min(alert.since for alert in alerts)
    lines = [alert.message for alert in alerts[:_LISTED]]
    if len(alerts) > _LISTED:
        lines.append(f"And {len(alerts) - _LISTED} more.")
    return Notification(
        service=lead.service,
        incident=incident,
        receiver=receiver,
        kind="firing",
        severity=lead.severity,
        title=f"{lead.service}: {RULE_INFO[lead.rule].title}",
        body="\n".join([*lines, f"Since {_format_time(since, now)}."]),
        link=url + live_link(RULE_INFO[lead.rule].page, lead.service, since, now),
        time=now,
        due_at=now,
    )


def _resolved(first: Notification, alerts: Sequence[Alert], url: str, now: datetime) -> Notification:
    since, until = min(alert.since for alert in alerts), max(alert.clear_since or now for alert in alerts)
    titles = "; ".join(dict.fromkeys(RULE_INFO[alert.rule].title for alert in alerts))
    shown = {"start": since - _MARGIN, "end": until + _MARGIN}
    query = {"service": first.service} | {name: f"{time:%Y-%m-%dT%H:%M:%SZ}" for name, time in shown.items()}
    return Notification(
        service=first.service,
        incident=first.incident,
        receiver=first.receiver,
        kind="resolved",
        severity=first.severity,
        title=f"Resolved: {first.title}",
        body=f"It lasted {formats.duration(until - since)}, from {_format_time(since, now)}.\nEnded: {titles}.",
        link=f"{url}{RULE_INFO[alerts[0].rule].page}?{urlencode(query)}",
        time=now,
        due_at=now,
    )


def _format_time(time: datetime, now: datetime) -> str:
    return f"{time:%H:%M} UTC" if time.date() == now.date() else f"{time:%Y-%m-%d %H:%M} UTC"
