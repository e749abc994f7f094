"""Health and breaker states, worked out from the reports and their age."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from breakerboard._protocol.reports import BreakerState, Forced
from model.reports import MISSED_BEATS, ReceivedReport

HealthStatus = Literal["healthy", "degraded", "down", "stale", "unknown"]
WORST_FIRST: tuple[HealthStatus, ...] = ("down", "degraded", "stale", "healthy", "unknown")


@dataclass(frozen=True, slots=True)
class CheckResult:
    source: str
    name: str
    status: HealthStatus
    latency_ms: float | None
    checked_at: datetime
    error: str | None = None


@dataclass(frozen=True, slots=True)
class ServiceHealth:
    status: HealthStatus
    checks: list[CheckResult]


@dataclass(frozen=True, slots=True)
class InstanceBreaker:
    """One breaker on one instance. Once its reports stop, its state is unknown."""

    name: str
    instance: str
    state: BreakerState
    forced: Forced | None
    seen_at: datetime
    live: bool

    @property
    def blocks(self) -> bool:
        return self.forced == "open" or (self.forced is None and self.state == "open")


def worst(statuses: Iterable[HealthStatus]) -> HealthStatus:
    return min(statuses, key=WORST_FIRST.index, default="unknown")


def breakers(reporters: Sequence[ReceivedReport], now: datetime) -> list[InstanceBreaker]:
    return [
        InstanceBreaker(
            each.name, each.instance or r.name, each.state if live else "unknown", each.forced, r.seen_at, live
        )
        for r in reporters
        if r.is_present(now)
        for live in [r.is_live(now)]
        for each in r.report.breakers
    ]


def health(reporters: Sequence[ReceivedReport], now: datetime) -> ServiceHealth:
    """Any polled source can make a service down. Instances are replicas, so it takes all of the live ones."""
    reporting = [reporter for reporter in reporters if reporter.report.checks]
    sources = [_checks(reporter, now) for reporter in reporting if reporter.kind != "instance"]
    replicas = [reporter for reporter in reporting if reporter.kind == "instance"]
    # With every instance gone, the last results stay, as stale.
    shown = [(r, _checks(r, now)) for r in [r for r in replicas if r.is_present(now)] or replicas[:1]]
    counted = [checks[0].status for r, checks in shown if r.is_live(now)] or [checks[0].status for _, checks in shown]
    fleet = "degraded" if "down" in counted and set(counted) != {"down"} else worst(counted)
    return ServiceHealth(
        worst([fleet, *(checks[0].status for checks in sources)]),
        [check for checks in (*sources, *(checks for _, checks in shown)) for check in checks],
    )


def _checks(reporter: ReceivedReport, now: datetime) -> list[CheckResult]:
    """The reporter's overall result, under its own name, and then its components."""
    checks = []
    weighed: list[HealthStatus] = []
    for check in reporter.report.checks:
        checked_at = reporter.seen_at - timedelta(seconds=check.age_s)
        # A result waits for the next report, so it can be that much older without being late.
        allowed_s = MISSED_BEATS * check.interval_s + (reporter.interval_s if reporter.kind == "instance" else 0)
        fresh = reporter.is_live(now) and (now - checked_at).total_seconds() <= allowed_s
        status: HealthStatus = check.status if fresh else "stale"
        checks.append(CheckResult(reporter.name, check.name, status, check.latency_ms, checked_at, check.error))
        weighed.append("degraded" if status == "down" and not check.critical else status)
    own = next((check for check in checks if check.name == reporter.name), None)
    overall = own or CheckResult(reporter.name, reporter.name, worst(weighed), None, max(c.checked_at for c in checks))
    return [overall, *(check for check in checks if check is not own)]
