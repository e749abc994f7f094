"""Alerts, their notifications, and the silences that hold those back."""

from __future__ import annotations

from datetime import datetime
from typing import Literal, NamedTuple, get_args

import msgspec
from msgspec import Struct

ObjectiveName = Literal["answered", "in_time", "on_primary", "above_floor"]
# An objective's name is also that of the rule that watches its error budget.
AlertRule = Literal[
    "answered",
    "service_silent",
    "fallback_share",
    "in_time",
    "on_primary",
    "quality_drop",
    "quality_floor",
    "above_floor",
    "breaker_open",
    "fallback_failing",
    "shadow_drop",
    "scores_stopped",
    "instance_behind",
    "override_expiring",
    "override_left_on",
    "no_deadline",
]
# Most pressing first.
RULES: tuple[AlertRule, ...] = get_args(AlertRule)
Severity = Literal["warning", "critical"]


class AlertKey(NamedTuple):
    rule: AlertRule
    path: str | None = None
    # The score or breaker that it is about.
    subject: str | None = None


class Alert(Struct, frozen=True, kw_only=True):
    """One occurrence of one rule. It is pending until `fired_at`, and firing from then until `ended_at`."""

    service: str
    rule: AlertRule
    path: str | None = None
    subject: str | None = None
    severity: Severity
    message: str
    # When the trouble began, as far as the data shows. That is often before it was noticed.
    since: datetime
    noticed_at: datetime
    fired_at: datetime | None = None
    # From when the rule has found nothing wrong. The alert ends once that has lasted.
    clear_since: datetime | None = None
    ended_at: datetime | None = None
    # Alerts of one incident share their notifications. The number is when its first alert fired, in ms.
    incident: int | None = None
    # What was usual before: the mean that scores fell from, or the requests a minute before a silence.
    baseline: float | None = None

    @property
    def key(self) -> AlertKey:
        return AlertKey(self.rule, self.path, self.subject)

    @property
    def is_firing(self) -> bool:
        return self.fired_at is not None and self.ended_at is None


class Silence(Struct, frozen=True, kw_only=True):
    """With no `rule` it covers every rule, and with no `path` every path."""

    id: str
    service: str
    rule: AlertRule | None = None
    path: str | None = None
    actor: str
    reason: str
    time: datetime
    expires_at: datetime

    def covers(self, alert: Alert) -> bool:
        return self.service == alert.service and self.rule in (None, alert.rule) and self.path in (None, alert.path)


NotificationKind = Literal["firing", "resolved"]


class Notification(msgspec.Struct, frozen=True, kw_only=True):
    service: str
    incident: int
    receiver: str
    kind: NotificationKind
    severity: Severity
    title: str
    body: str
    link: str
    time: datetime
    # When to try next. None once it has been sent or given up.
    due_at: datetime | None
    tries: int = 0
    sent_at: datetime | None = None
    # Why the last try failed.
    error: str | None = None
