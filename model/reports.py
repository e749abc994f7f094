"""Stored reports: an instance's own, and those that the server writes about what it polls."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct

from breakerboard._protocol.fields import Name, Text
from breakerboard._protocol.reports import HEARTBEAT_S, BreakerState, Forced, Report

# An instance runs the SDK. A target is a proxy or replica that the server controls. A source is only watched.
ReporterKind = Literal["instance", "target", "source"]
# How a source of counters stands. It is "behind" while it catches up, and "unmatched" until it finds traffic.
Counting = Literal["current", "behind", "unmatched"]

MISSED_BEATS = 3
_WIDEST_WINDOW = 100_000
UNREACHABLE_FOR = timedelta(minutes=10)


class BreakerCapability(Struct, frozen=True, omit_defaults=True):
    """What a target can do with one of its breakers."""

    breaker: Name
    can: tuple[Forced, ...] = ()
    # What forcing it open does to callers, where that is worse than a fallback.
    danger: Text | None = None
    note: Text | None = None


class Poll(Struct, frozen=True, omit_defaults=True):
    """How the server's newest try at a source or target went."""

    # Its table in the config file, its name there, and its address without secrets.
    kind: str = ""
    source: str = ""
    url: str = ""
    # What answered, such as "Envoy" or "Spring Boot".
    system: str = ""
    succeeded_at: datetime | None = None
    error: Text | None = None
    found: Text = ""
    notes: tuple[Text, ...] = ()
    offers: tuple[BreakerCapability, ...] = ()
    counting: Counting | None = None


class PolledReport(Report, frozen=True, omit_defaults=True):
    """A report that the server wrote about something that it polls. No instance can send one."""

    poll: Poll = Poll()


@dataclass(frozen=True, slots=True)
class ReceivedReport:
    """A report, with who sent it, when it arrived, and how often the next is due."""

    service: str
    kind: ReporterKind
    name: str
    report: Report
    seen_at: datetime
    interval_s: float = HEARTBEAT_S
    first_seen_at: datetime | None = None

    @property
    def poll(self) -> Poll:
        return self.report.poll if isinstance(self.report, PolledReport) else Poll()

    def breaker_window(self, name: str) -> tuple[int, int] | None:
        """The breaker's window and its minimum of calls. None if it does not say, or says what no breaker can have."""
        for each in self.report.breakers:
            if each.name == name and each.window and each.min_calls and each.min_calls <= each.window <= _WIDEST_WINDOW:
                return int(each.window), int(each.min_calls)
        return None

    def is_live(self, now: datetime) -> bool:
        if self.kind == "target" and self.poll.error:  # the report is fresh, but says that there was no answer
            return False
        return not self.report.leaving and (now - self.seen_at).total_seconds() <= MISSED_BEATS * self.interval_s

    def is_present(self, now: datetime) -> bool:
        """Whether it counts in "applied on n of m": it is live, or went silent lately without signing off."""
        return not self.report.leaving and (now - self.seen_at <= UNREACHABLE_FOR or self.is_live(now))


BreakerPosition = tuple[BreakerState, Forced | None]
