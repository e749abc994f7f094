"""Those who are notified."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from insights.alerts.notifications import Audience
from store.alerts.outbox import Notification


class NotSent(Exception):
    """Says why, in words that hold no part of the receiver's URL."""


@dataclass(frozen=True, slots=True)
class Receiver:
    audience: Audience
    # The kind of place, such as "Slack".
    kind: str
    # Waits for the receiver, within a time limit. Raises `NotSent`.
    send: Callable[[Notification], None] = field(repr=False)

    @property
    def name(self) -> str:
        return self.audience.name
