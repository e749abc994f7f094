"""What an instance says about itself, and the server's reply. docs/protocol.md explains the fields."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from breakerboard._protocol.fields import Level, Milliseconds, Name, Seconds, Text

BreakerState = Literal["closed", "open", "half_open", "unknown"]
Forced = Literal["open", "closed"]
CheckStatus = Literal["healthy", "degraded", "down", "unknown"]
Total = Annotated[int, Meta(ge=0, le=2**62)]
HEARTBEAT_S = 10.0


class DeclaredPath(Struct, frozen=True):
    name: Name
    stages: Annotated[tuple[Name, ...], Meta(max_length=100)] = ()
    # It takes only its own kind of request, such as those that are too long, and so stands in for no other path.
    is_conditional: bool = False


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
    # The failure share that trips it is taken over this many calls, once there have been `min_calls`.
    window: Total | None = None
    min_calls: Total | None = None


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
    # By name and target, the settings that only the app's own code can apply, and that it has never asked for.
    unread: Annotated[tuple[tuple[Name, Text], ...], Meta(max_length=5000)] = ()
    runs_trials: bool = False
    # Its requests are runs, and its paths only their outcomes.
    is_run: bool = False


class ReportReply(Struct):
    live_instances: int
    time: datetime
    hourly_tokens_left: float | None = None
