"""The LiteLLM proxy's metrics.

However many deployments a request tries, at most one succeeds; if none does, the proxy counts it as failed. Of the
tries that fail, only the first reaches the deployments' counter. The rest are in the counters of fallbacks.
"""

from __future__ import annotations

import re
from functools import partial

from collectors.prometheus.increases import MetricSeries
from collectors.prometheus.metric_mapping import (
    ANSWERED,
    CLOSED,
    ERROR,
    OPEN,
    REFUSED,
    UNKNOWN,
    CallResult,
    CountRule,
    Fetch,
    LatencyRule,
    MetricRules,
    PathLookup,
    StateRule,
)
from collectors.prometheus.promql import Labels, Query
from model.rollups.tally import Metric

_MODEL = "litellm_model_name"
_NO_HEALTH_CHECK = 'api_key_alias!="litellm-internal-health-check"'
# Every deployment of the group is in cooldown.
_NONE_LEFT = "RouterRateLimitError"
# What the proxy itself raises, and no provider: for a bad key, a key's limit, an unknown model or a malformed request.
_PROXYS_OWN = re.compile(r"Proxy\w+|HTTPException|Exception|AssertionError|BudgetExceededError")
_MODEL_ROUTES = "/completions", "/embeddings", "/responses", "/messages"
# These may name a model, and call none.
_OTHER_ROUTES = re.compile(r"^(/v\d)?/(health|key|models?|model_group|team|user|utils)\b|count_?tokens", re.IGNORECASE)
_COOLED = 2
_REQUESTED_GROUP = PathLookup("requested_model", among="requested_model")


def _label(labels: Labels, name: str) -> str:
    value = labels.get(name, "")
    return "" if value == "None" else value


def _is_turned_away(labels: Labels) -> bool:
    is_own = _PROXYS_OWN.fullmatch(_label(labels, "exception_class"))
    return bool(is_own) and not _label(labels, "exception_status").startswith("5")


def _is_model_call(labels: Labels) -> bool:
    route = _label(labels, "route")
    # "other" stands for any name that the proxy does not have.
    names_a_model = _label(labels, "requested_model") not in ("", "other")
    return not route or route.endswith(_MODEL_ROUTES) or (names_a_model and not _OTHER_ROUTES.search(route))


def _failure(metric: Metric, labels: Labels) -> CallResult:
    kind, status = _label(labels, "exception_class"), _label(labels, "exception_status")
    if kind.startswith(_NONE_LEFT):
        return CallResult(metric, REFUSED.cause)
    return CallResult(metric, "deadline" if "Timeout" in kind else "error", f"{kind} {status}".strip())


def _failed_request(labels: Labels) -> CallResult | None:
    return _failure(Metric.FAILED, labels) if _is_model_call(labels) and not _is_turned_away(labels) else None


def _first_miss(labels: Labels) -> CallResult | None:
    """From a counter of requests, by the error of the group that they asked for."""
    return _failure(Metric.MISS, labels) if _failed_request(labels) else None


def _deployment_miss(labels: Labels) -> CallResult | None:
    """`_NONE_LEFT` is logged late, with the labels of whichever deployment the request has reached by then."""
    reached_one = _label(labels, _MODEL) or _label(labels, "model_id")
    is_elsewhere = _label(labels, "exception_class").startswith(_NONE_LEFT) or labels.get("exception_status") == "401"
    return _first_miss(labels) if reached_one and not is_elsewhere else None


def _read_states(fetch: Fetch, query: Query) -> list[MetricSeries]:
    """A cooldown sets a second series, named after the group, which stays at 2 for ever. The first follows the calls.

    So this gives each deployment once, at 2 if it has been in cooldown and its last call failed.
    """

    def whose(labels: Labels) -> tuple[str | None, str | None]:
        return labels.get("instance"), labels.get("model_id")

    # Health checks and requests that reached no deployment have series of their own, with no id.
    found = [series for series in fetch(query) if _label(series.labels, "model_id")]
    cooled = {whose(each.labels): each for each in found if each.samples[-1][1] == _COOLED}
    called = [each for each in found if each.samples[-1][1] != _COOLED]
    seen = {whose(each.labels) for each in called}
    return [
        *(
            MetricSeries(
                labels, cooled[whose(labels)].samples if samples[-1][1] and whose(labels) in cooled else samples
            )
            for labels, samples in called
        ),
        *(each for deployment, each in cooled.items() if deployment not in seen),
    ]


def _metric(text: str) -> Query:
    return Query.of(f"litellm_{text}")


_by_group = partial(CountRule, outcome=_first_miss, lookup=_REQUESTED_GROUP)
_ENDS = "deployment_successful_fallbacks_total", "proxy_failed_requests_metric_total"

RULES = MetricRules(
    "LiteLLM",
    path_label=_MODEL,
    counts_requests=True,
    counts=(
        CountRule(_metric(f"deployment_success_responses_total{{{_NO_HEALTH_CHECK}}}"), lambda _: ANSWERED),
        CountRule(_metric(f"deployment_failure_responses_total{{{_NO_HEALTH_CHECK}}}"), _deployment_miss),
        CountRule(_metric(f"proxy_failed_requests_metric_total{{{_NO_HEALTH_CHECK}}}"), _failed_request),
        *(
            _by_group(_metric(f'{end}{{exception_class=~"{_NONE_LEFT}.*"}}'), trip=OPEN, trip_ends_at_answer=True)
            for end in _ENDS
        ),
        # The deployments' counter skips a provider's 401, which it takes for a caller's bad key.
        *(_by_group(_metric(f'{end}{{exception_status="401"}}')) for end in _ENDS),
        # Its error is that of the first group, so nothing says why the fallback failed.
        CountRule(
            _metric("deployment_failed_fallbacks_total"),
            lambda _: ERROR,
            lookup=PathLookup("fallback_model", among="requested_model"),
        ),
        CountRule(
            _metric("deployment_cooled_down_total"),
            lambda _: None,
            lookup=PathLookup("model_id", among="model_id", otherwise=_MODEL),
            trip=OPEN,
            trip_ends_at_answer=True,
        ),
    ),
    latency=(LatencyRule(_metric(f"request_total_latency_metric_bucket{{{_NO_HEALTH_CHECK}}}"), 1000, "model"),),
    # No metric says when a cooldown ends, so it is open only by the trips above. 1 says that the last call failed.
    states=(
        StateRule(_metric("deployment_state"), lambda _, state: UNKNOWN if state == _COOLED else CLOSED, _read_states),
    ),
)
