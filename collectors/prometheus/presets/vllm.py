"""vLLM's metrics. It has no breakers and no fallbacks."""

from __future__ import annotations

from collectors.prometheus.metric_mapping import ANSWERED, ERROR, CallResult, CountRule, LatencyRule, MetricRules
from collectors.prometheus.promql import Labels, Query


def _finish(labels: Labels) -> CallResult | None:
    """An abort is the caller hanging up, which says nothing about the model."""
    return {"abort": None, "error": ERROR}.get(labels.get("finished_reason", ""), ANSWERED)


RULES = MetricRules(
    "vLLM",
    path_label="model_name",
    counts_requests=False,
    counts=(CountRule(Query("vllm:request_success_total"), _finish),),
    latency=(LatencyRule(Query("vllm:e2e_request_latency_seconds_bucket"), 1000),),
)
