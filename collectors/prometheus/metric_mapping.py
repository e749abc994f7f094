"""The rules that say what a metric means. A preset is a set of them, and so are the user's own queries."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from collectors.prometheus.increases import MetricSeries
from collectors.prometheus.promql import Labels, Query
from model.reports import BreakerPosition
from model.rollups.tally import Metric

Fetch = Callable[[Query], list[MetricSeries]]
# Gets a rule's series, for a system where that takes more than its one query. A counter's labels must stay the same
# from one reading to the next, or it is taken for a new one.
ReadSeries = Callable[[Fetch, Query], list[MetricSeries]]

OPEN: BreakerPosition = ("open", None)
CLOSED: BreakerPosition = ("closed", None)
UNKNOWN: BreakerPosition = ("unknown", None)


def as_fetched(fetch: Fetch, query: Query) -> list[MetricSeries]:
    return fetch(query)


@dataclass(frozen=True, slots=True)
class CallResult:
    """What one counted call came to: ANSWERED, MISS or FAILED."""

    metric: Metric
    cause: str = ""
    error: str = ""
    # A miss that was tried again is not the end of its request.
    was_retried: bool = False


ANSWERED = CallResult(Metric.ANSWERED)
ERROR = CallResult(Metric.MISS, "error")
REFUSED = CallResult(Metric.MISS, "breaker_open")


@dataclass(frozen=True, slots=True)
class PathLookup:
    """For a series that does not name its path. It has that of the counted series whose `among` equals its `label`."""

    label: str
    among: str
    # Stands for the path where those are on none, or on several. By default it is `label`.
    otherwise: str | None = None


@dataclass(frozen=True, slots=True)
class CountRule:
    query: Query
    # None for a series that is not to be counted.
    outcome: Callable[[Labels], CallResult | None]
    # An earlier rule has counted the same calls as this, with less to say about them. This takes no more than those.
    instead_of: CallResult | None = None
    lookup: PathLookup | None = None
    # What it says of the path's breaker while it rises. A gauge would miss short trips.
    trip: BreakerPosition | None = None
    trip_ends_at_answer: bool = False
    read: ReadSeries = as_fetched


@dataclass(frozen=True, slots=True)
class LatencyRule:
    """A histogram's buckets."""

    query: Query
    unit_ms: float
    # Where the histogram calls it something else than the counters do.
    path_label: str | None = None
    read: ReadSeries = as_fetched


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
    read: ReadSeries = as_fetched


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
    # Whether a request makes only one attempt, so that each miss is also a request with no answer.
    misses_fail: bool = False
    # How the metrics write a name that the user gives in `paths`.
    spelled: Callable[[str], str] = str
    # A pattern for the other metrics that the rules' `read` asks for.
    also_reads: str = ""
