"""Resilience4j's metrics. Its counters are fed by events, of which a forced breaker publishes none."""

from __future__ import annotations

from collectors.prometheus.metric_mapping import (
    ANSWERED,
    ERROR,
    REFUSED,
    CountRule,
    LatencyRule,
    MetricRules,
    StateRule,
)
from collectors.prometheus.promql import Query
from model.resilience4j import SYSTEM, breaker_state


def _metric(suffix: str) -> Query:
    return Query.of(f"resilience4j_circuitbreaker_{suffix}")


RULES = MetricRules(
    SYSTEM,
    path_label="name",
    counts_requests=False,
    counts=(
        CountRule(_metric('calls_seconds_count{kind="successful"}'), lambda _: ANSWERED),
        CountRule(_metric('calls_seconds_count{kind="failed"}'), lambda _: ERROR),
        CountRule(_metric("not_permitted_calls_total"), lambda _: REFUSED),
        CountRule(_metric('calls_total{kind="not_permitted"}'), lambda _: REFUSED),  # older releases
    ),
    latency=(LatencyRule(_metric('calls_seconds_bucket{kind="successful"}'), 1000),),
    states=(StateRule(_metric("state"), lambda labels, on: breaker_state(labels.get("state")) if on == 1 else None),),
)
