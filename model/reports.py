"""What an instance, a control target or a polled source says about itself. docs/protocol.md explains the fields."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Literal

from msgspec import Meta, Struct

from model.records import UNPRINTABLE, Level, Milliseconds, Name

BreakerState = Literal["closed", "open", "half_open", "unknown"]
Forced = Literal["open", "closed"]
CheckStatus = Literal["healthy", "degraded", "down", "unknown"]
# An instance runs the SDK. A target is a proxy or replica that the server controls. A source is only watched.
ReporterKind = Literal["instance", "target", "source"]
Text = Annotated[str, Meta(max_length=1000, pattern=rf"^[^{UNPRINTABLE}]*$(?!\n)")]
Seconds = Annotated[float, Meta(ge=0, le=1e9)]
Total = Annotated[int, Meta(ge=0, le=2**62)]

HEARTBEAT_S = 10.0
MISSED_BEATS = 3
UNREACHABLE_FOR = timedelta(minutes=10)


class DeclaredPath(Struct, frozen=True):
    name: Name
    stages: Annotated[tuple[Name, ...], Meta(max_length=100)] = ()


class DeclaredSetting(Struct, frozen=True, gc=False):
    name: Name
    target: Text = ""
    value: Annotated[float, Meta(ge=-1e300, le=1e300)] | Text | None = None


class RefusedSetting(Struct, frozen=True):
    name: Name
    target: Text = ""
    why: Text = ""


class BreakerReport(Struct, frozen=True, omit_defaults=True):
    name: Name
    state: BreakerState = "unknown"
    forced: Forced | None = None
    # Set by a source that sees several replicas. Otherwise the reporter is the instance.
    instance: Name | None = None


class Transition(Struct, frozen=True):
    sequence: Total
    breaker: Name
    state: BreakerState
    age_s: Seconds = 0


class CheckReport(Struct, frozen=True, omit_defaults=True):
    name: Name
    status: CheckStatus
    latency_ms: Milliseconds | None = None
    error: Text | None = None
    critical: bool = True
    age_s: Seconds = 0
    interval_s: Seconds = HEARTBEAT_S


class Report(Struct, frozen=True, omit_defaults=True):
    host: Text | None = None
    release: Name | None = None
    client: Text | None = None
    config_version: Total = 0
    fingerprint: Text | None = None
    paths: Annotated[tuple[DeclaredPath, ...], Meta(max_length=100)] = ()
    settings: Annotated[tuple[DeclaredSetting, ...], Meta(max_length=5000)] = ()
    refused: Annotated[tuple[RefusedSetting, ...], Meta(max_length=5000)] = ()
    breakers: Annotated[tuple[BreakerReport, ...], Meta(max_length=5000)] = ()
    transitions: Annotated[tuple[Transition, ...], Meta(max_length=5000)] = ()
    checks: Annotated[tuple[CheckReport, ...], Meta(max_length=500)] = ()
    level: Level | None = None
    dropped: Total = 0
    failed_judgements: Total = 0
    hourly_tokens_left: Annotated[float, Meta(ge=0, le=1)] | None = None
    joining: bool = False
    leaving: bool = False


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

    def is_live(self, now: datetime) -> bool:
        if self.kind == "target" and self.poll.error:  # the report is fresh, but says that there was no answer
            return False
        return not self.report.leaving and (now - self.seen_at).total_seconds() <= MISSED_BEATS * self.interval_s

    def is_present(self, now: datetime) -> bool:
        """Whether it counts in "applied on n of m": it is live, or went silent lately without signing off."""
        return not self.report.leaving and (now - self.seen_at <= UNREACHABLE_FOR or self.is_live(now))


BreakerPosition = tuple[BreakerState, Forced | None]
