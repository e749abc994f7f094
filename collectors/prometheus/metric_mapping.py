"""The rules that say what a metric means. A preset is a set of them, and so are the user's own queries."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from collectors.prometheus.promql import Labels, Query
from model.reports import BreakerPosition
from model.rollups.tally import Metric


@dataclass(frozen=True, slots=True)
class CallResult:
    """What one counted call came to: ANSWERED, MISS or FAILED."""

    metric: Metric
    cause: str = ""
    error: str = ""


ANSWERED = CallResult(Metric.ANSWERED)


@dataclass(frozen=True, slots=True)
class CountRule:
    query: Query
    # None for a series that is not to be counted.
    outcome: Callable[[Labels], CallResult | None]
    # Another counter has counted the same calls as this, with less to say about them.
    instead_of: CallResult | None = None


@dataclass(frozen=True, slots=True)
class LatencyRule:
    """A histogram's buckets."""

    query: Query
    unit_ms: float
    # Where the histogram calls it something else than the counters do.
    path_label: str | None = None


@dataclass(frozen=True, slots=True)
class ScoreRule:
    """The sum and count of a summary or histogram, whose values lie from `low` to `high`."""

    name: str
    query: Query
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class StateRule:
    query: Query
    # From the labels and the value. None if this series has nothing to say.
    position: Callable[[Labels, float], BreakerPosition | None]


@dataclass(frozen=True, slots=True)
class TripRule:
    """A counter, also among the counts, that rises while a breaker refuses calls. A gauge would miss short trips."""

    query: Query
    position: BreakerPosition


@dataclass(frozen=True, slots=True)
class MetricRules:
    system: str
    path_label: str
    # Whether each request is counted once. If not, these are attempts, and give no fallback share.
    counts_requests: bool
    counts: tuple[CountRule, ...] = ()
    latency: tuple[LatencyRule, ...] = ()
    scores: tuple[ScoreRule, ...] = ()
    states: tuple[StateRule, ...] = ()
    trips: tuple[TripRule, ...] = ()
    # Whether a request makes only one attempt, so that each miss is also a request with no answer.
    misses_fail: bool = False
