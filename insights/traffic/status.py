"""One word for how a service is doing now, to sort many services by."""

from __future__ import annotations

from collections.abc import Collection
from typing import Literal, get_args

from insights.fleet.health import HealthStatus
from insights.traffic.outcomes import classify
from model.alert_rules import RULE_INFO
from model.alerts import AlertRule
from model.config.services import ServiceSettings
from model.records import Origin
from model.rollups.timeline import Totals

ServiceStatus = Literal["failing", "silent", "degraded", "stale", "healthy", "no_data"]
WORST_FIRST: tuple[ServiceStatus, ...] = get_args(ServiceStatus)


def service_status(
    lately: Totals,
    primary: str | None,
    settings: ServiceSettings,
    *,
    health: HealthStatus,
    has_open_breaker: bool,
    firing: Collection[AlertRule],
) -> ServiceStatus:
    """`lately` is the last few minutes. With no traffic and no fresh health check, a service is never healthy."""
    outcomes, objectives = classify(lately.tally, primary), settings.objectives
    requests, failed = outcomes.requests, outcomes.unanswered

    def misses(bad: float, target: float) -> bool:
        return bad > (1 - target) * requests and (bad >= settings.alerts.min_bad or bad > requests / 2)

    # A failed call to one backend may well have been answered by the next.
    are_requests = lately.origin is not Origin.ATTEMPT_COUNTERS
    if "answered" in firing or health == "down" or (are_requests and misses(failed, objectives.answered)):
        return "failing"
    if "service_silent" in firing:
        return "silent"
    off_primary = failed + (outcomes.fell_back if are_requests else 0)
    is_alerting = any(RULE_INFO[rule].family != "upkeep" for rule in firing)
    if is_alerting or has_open_breaker or health == "degraded" or misses(off_primary, objectives.on_primary):
        return "degraded"
    if health == "stale":
        return "stale"
    return "healthy" if requests or health == "healthy" else "no_data"
