"""The metrics of systems that people already run. A preset is one entry of `PRESETS`."""

from __future__ import annotations

from collectors.prometheus.metric_mapping import (
    ANSWERED,
    CallResult,
    CountRule,
    LatencyRule,
    MetricRules,
    StateRule,
    TripRule,
)
from collectors.prometheus.promql import Labels, Query
from model.reports import BreakerPosition
from model.resilience4j import breaker_state
from model.rollups.tally import Metric

_OPEN: BreakerPosition = ("open", None)
_CLOSED: BreakerPosition = ("closed", None)
_ERROR = CallResult(Metric.MISS, "error")
_REFUSED = CallResult(Metric.MISS, "breaker_open")
_ENVOY_503 = CallResult(Metric.MISS, "error", "HTTP 503")


def _resilience4j(suffix: str) -> Query:
    return Query.of(f"resilience4j_circuitbreaker_{suffix}")


def _envoy(suffix: str) -> Query:
    return Query.of(f"envoy_cluster_{suffix}")


def _envoy_response(labels: Labels) -> CallResult:
    code = labels.get("envoy_response_code", "")
    if code < "500" and code != "429":
        return ANSWERED
    return CallResult(Metric.MISS, "deadline" if code == "504" else "error", f"HTTP {code}")


def _litellm_failure(metric: Metric, labels: Labels) -> CallResult:
    parts = [labels.get(label, "None") for label in ("exception_class", "exception_status")]
    error = " ".join(part for part in parts if part not in ("", "None"))
    return CallResult(metric, "deadline" if "Timeout" in error else "error", error)


def _vllm_finish(labels: Labels) -> CallResult | None:
    """An abort is the caller hanging up, which says nothing about the model."""
    return {"abort": None, "error": _ERROR}.get(labels.get("finished_reason", ""), ANSWERED)


# Releases differ in which of the two counts a trip of max_requests.
_OVERFLOWS = _envoy("upstream_rq_active_overflow"), _envoy("upstream_rq_pending_overflow")
_MAINTENANCE = _envoy("upstream_rq_maintenance_mode")

PRESETS = {
    "resilience4j": MetricRules(
        "Resilience4j",
        path_label="name",
        counts_requests=False,
        counts=(
            CountRule(_resilience4j('calls_seconds_count{kind="successful"}'), lambda _: ANSWERED),
            CountRule(_resilience4j('calls_seconds_count{kind="failed"}'), lambda _: _ERROR),
            CountRule(_resilience4j("not_permitted_calls_total"), lambda _: _REFUSED),
            CountRule(_resilience4j('calls_total{kind="not_permitted"}'), lambda _: _REFUSED),  # older releases
        ),
        latency=(LatencyRule(_resilience4j('calls_seconds_bucket{kind="successful"}'), 1000),),
        states=(
            StateRule(
                _resilience4j("state"), lambda labels, on: breaker_state(labels.get("state")) if on == 1 else None
            ),
        ),
    ),
    "envoy": MetricRules(
        "Envoy",
        path_label="envoy_cluster_name",
        counts_requests=False,
        counts=(
            CountRule(_envoy("upstream_rq"), _envoy_response),
            *(CountRule(overflow, lambda _: _REFUSED, instead_of=_ENVOY_503) for overflow in _OVERFLOWS),
            CountRule(_MAINTENANCE, lambda _: CallResult(Metric.MISS, "forced_open"), instead_of=_ENVOY_503),
        ),
        latency=(LatencyRule(_envoy("upstream_rq_time_bucket"), 1),),
        states=(
            StateRule(_envoy("membership_healthy"), lambda _, hosts: _CLOSED if hosts else _OPEN),
            *(
                StateRule(_envoy(f"circuit_breakers_default_{limit}_open"), lambda _, on: _OPEN if on else _CLOSED)
                for limit in ("cx", "cx_pool", "rq", "rq_pending")
            ),
        ),
        trips=(*(TripRule(overflow, _OPEN) for overflow in _OVERFLOWS), TripRule(_MAINTENANCE, ("closed", "open"))),
    ),
    "litellm": MetricRules(
        "LiteLLM",
        path_label="litellm_model_name",
        # However many deployments a request tries, at most one succeeds; if none does, the proxy counts it as failed.
        counts_requests=True,
        counts=(
            CountRule(Query("litellm_deployment_success_responses_total"), lambda _: ANSWERED),
            CountRule(
                Query("litellm_deployment_failure_responses_total"), lambda ls: _litellm_failure(Metric.MISS, ls)
            ),
            CountRule(
                Query("litellm_proxy_failed_requests_metric_total"), lambda ls: _litellm_failure(Metric.FAILED, ls)
            ),
        ),
        latency=(LatencyRule(Query("litellm_request_total_latency_metric_bucket"), 1000, path_label="model"),),
        # 1 only says that the last call failed, and 2 is a cooldown. There is no half-open state.
        states=(StateRule(Query("litellm_deployment_state"), lambda _, state: _OPEN if state == 2 else _CLOSED),),
    ),
    "vllm": MetricRules(
        "vLLM",
        path_label="model_name",
        counts_requests=False,
        counts=(CountRule(Query("vllm:request_success_total"), _vllm_finish),),
        latency=(LatencyRule(Query("vllm:e2e_request_latency_seconds_bucket"), 1000),),
    ),
}
