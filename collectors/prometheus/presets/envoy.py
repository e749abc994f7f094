"""Envoy's cluster metrics, as `/stats/prometheus` writes them."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial

from collectors.prometheus.increases import MetricSeries
from collectors.prometheus.metric_mapping import (
    ANSWERED,
    CLOSED,
    OPEN,
    REFUSED,
    UNKNOWN,
    CallResult,
    CountRule,
    Fetch,
    LatencyRule,
    MetricRules,
    StateRule,
)
from collectors.prometheus.promql import NAME, Labels, Matcher, Query
from model.reports import BreakerPosition
from model.rollups.tally import Metric

_PREFIX = "envoy_cluster_"
_CLUSTER = "envoy_cluster_name"
_HOSTS, _PANICS = "membership_total", "lb_healthy_panic"
_HTTP_503 = CallResult(Metric.MISS, "error", "HTTP 503")
_RETRIED = CallResult(Metric.MISS, "error", was_retried=True)
_POSITIONS = {"open": OPEN, "closed": CLOSED, "unknown": UNKNOWN}


def _spelled(cluster: str) -> str:
    """All that the metrics keep of a name. After its first dot, they do not tell one punctuation mark from another."""
    head, dot, tail = cluster.replace(":", "_").partition(".")
    return head + dot + re.sub(r"[^A-Za-z0-9]", ".", tail)


def _read(fetch: Fetch, query: Query) -> list[MetricSeries]:
    """Envoy cuts a cluster's name at its first dot, and moves the rest into the metric's name.

    So `api.openai.com` has `envoy_cluster_openai_com_upstream_rq{envoy_cluster_name="api"}`. That looks just like
    `envoy_cluster_external_upstream_rq`, which is no cluster. Only clusters have a count of hosts.
    """
    others = tuple(each for each in query.matchers if each.label != _CLUSTER)
    wanted = [
        each if "~" in each.operator else replace(each, value=_spelled(each.value))
        for each in query.matchers
        if each.label == _CLUSTER
    ]
    clusters = {}
    for labels, _ in fetch(Query(matchers=(Matcher(NAME, "=~", f"{_PREFIX}.+_{_HOSTS}"), *others))):
        head, tail = labels.get(_CLUSTER, ""), labels[NAME].removeprefix(_PREFIX).removesuffix(f"_{_HOSTS}")
        cluster = {_CLUSTER: _spelled(f"{head}.{tail}")}
        if all(each.fits(cluster) for each in wanted):
            clusters[head, f"{_PREFIX}{tail}_{query.metric.removeprefix(_PREFIX)}"] = cluster
    names = Matcher(NAME, "=~", "|".join(sorted({name for _, name in clusters})))
    dotted = [
        MetricSeries({**labels, **clusters[key]}, samples)
        for labels, samples in (fetch(Query(matchers=(names, *others))) if clusters else ())
        if (key := (labels.get(_CLUSTER, ""), labels[NAME])) in clusters
    ]
    return [*fetch(query), *dotted]


def _read_health(fetch: Fetch, query: Query) -> list[MetricSeries]:
    """Each cluster's count of healthy hosts, with what that means as the label `state`."""

    def whose(labels: Labels) -> frozenset[tuple[str, str]]:
        return frozenset(label for label in labels.items() if label[0] != NAME)

    hosts, panics = (
        {whose(labels): samples[-1][1] for labels, samples in _read(fetch, replace(query, metric=_PREFIX + suffix))}
        for suffix in (_HOSTS, _PANICS)
    )
    found = []
    for labels, samples in _read(fetch, query):
        # An aggregate cluster has no hosts of its own. One that has panicked before may send to ejected hosts again.
        # For both, only the counters of the latest requests can tell.
        is_open = hosts.get(whose(labels)) != 0 and not panics.get(whose(labels))
        state = "closed" if samples[-1][1] else "open" if is_open else "unknown"
        found.append(MetricSeries({**labels, "state": state}, samples))
    return found


def _response(labels: Labels) -> CallResult:
    code = labels.get("envoy_response_code", "")
    return ANSWERED if code < "500" and code != "429" else _miss(labels)


def _miss(labels: Labels, *, was_retried: bool = False) -> CallResult:
    code = labels.get("envoy_response_code", "")
    return CallResult(Metric.MISS, "deadline" if code == "504" else "error", f"HTTP {code}", was_retried)


def _limit(_: Labels, is_reached: float) -> BreakerPosition:
    return OPEN if is_reached else UNKNOWN


def _metric(suffix: str) -> Query:
    return Query(_PREFIX + suffix)


_count = partial(CountRule, read=_read)
_refusals = partial(_count, outcome=lambda _: REFUSED, instead_of=_HTTP_503, trip=OPEN)
_COUNTS = (
    # A request's last try. The tries before it are in the counters of retries.
    _count(_metric("upstream_rq"), _response),
    # Releases differ in which of the two counts a trip of max_requests.
    _refusals(_metric("upstream_rq_active_overflow")),
    _refusals(_metric("upstream_rq_pending_overflow")),
    _refusals(_metric("upstream_cx_none_healthy"), trip_ends_at_answer=True),
    _count(
        _metric("upstream_rq_maintenance_mode"),
        lambda _: CallResult(Metric.MISS, "forced_open"),
        instead_of=_HTTP_503,
        trip=("closed", "open"),
    ),
    _count(_metric(_PANICS), lambda _: None, trip=CLOSED),
    _count(_metric("upstream_rq_retry"), lambda _: _RETRIED),
    _count(_metric("retry_upstream_rq"), partial(_miss, was_retried=True), instead_of=_RETRIED),
    # This one also has last tries, which are counted as HTTP 504. It can only name the retries that had no reply.
    _count(_metric("upstream_rq_per_try_timeout"), lambda _: replace(_RETRIED, cause="deadline"), instead_of=_RETRIED),
)
_LATENCY = LatencyRule(_metric("upstream_rq_time_bucket"), 1, read=_read)
_STATES = (
    StateRule(_metric("membership_healthy"), lambda labels, _: _POSITIONS[labels["state"]], _read_health),
    *(
        StateRule(_metric(f"circuit_breakers_default_{limit}_open"), _limit, _read)
        for limit in ("cx", "cx_pool", "rq", "rq_pending")
    ),
)
_QUERIES = *(each.query for each in _COUNTS), _LATENCY.query, *(each.query for each in _STATES), _metric(_HOSTS)

RULES = MetricRules(
    "Envoy",
    path_label=_CLUSTER,
    counts_requests=False,
    counts=_COUNTS,
    latency=(_LATENCY,),
    states=_STATES,
    spelled=_spelled,
    also_reads=rf"{_PREFIX}\w*(?:{'|'.join(query.metric.removeprefix(_PREFIX) for query in _QUERIES)})",
)
