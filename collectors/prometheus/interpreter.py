"""Applies a source's rules to the series that were fetched, wherever they came from."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from breakerboard._protocol.reports import BreakerReport, BreakerState
from collectors.polling.http import SourceError
from collectors.polling.poller import as_name
from collectors.prometheus import increases
from collectors.prometheus.config import MetricsSource
from collectors.prometheus.increases import Increase, MetricSeries, Track
from collectors.prometheus.metric_mapping import CallResult, CountRule, LatencyRule, ScoreRule
from collectors.prometheus.promql import Labels, Query, matchers
from collectors.prometheus.time_buckets import TimeBuckets
from model.reports import BreakerPosition
from model.rollups.tally import Cell, Metric
from store.rollups.counters import Cursor

Fetch = Callable[[Query], list[MetricSeries]]

UP = Query("up")
UNLABELLED = "unlabelled"
MOST_SERIES = 100_000
# A breaker that refused a call this lately still counts as open.
_TRIP_MS = 20_000
_WORST_FIRST: tuple[BreakerState, ...] = ("open", "half_open", "closed", "unknown")


@dataclass
class Counted:
    """What one window of samples came to."""

    cells: list[tuple[int, Cell]] = field(default_factory=list)
    series: int = 0
    samples: int = 0
    paths: list[str] = field(default_factory=list)
    scores: list[str] = field(default_factory=list)
    trips: list[tuple[Labels, BreakerPosition]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Interpreter:
    def __init__(self, source: MetricsSource, *, with_traffic: bool = True) -> None:
        self.rules = source.rules
        self.selector = matchers(source.selector)
        self._counts = self.rules.counts if with_traffic else ()
        self._latency = self.rules.latency if with_traffic else ()
        self._path_of = {value: path for path, values in source.paths.items() for value in values}

    @property
    def counter_queries(self) -> list[Query]:
        parts = [score.query.with_suffix(suffix) for score in self.rules.scores for suffix in ("_count", "_sum")]
        queries = *(rule.query for rule in self._counts), *(rule.query for rule in self._latency), *parts
        return [query.narrowed(self.selector) for query in queries]

    @property
    def state_queries(self) -> list[Query]:
        return [rule.query.narrowed(self.selector) for rule in self.rules.states]

    def count(self, fetch: Fetch, scrapes: Callable[[], list[MetricSeries]], cursor: Cursor) -> Counted:
        """Moves the cursor's readings on. `scrapes` gives the `up` series, which say when a target answered."""
        counted, spread = Counted(), TimeBuckets()
        takers = self._tracks(lambda query: fetch(query.narrowed(self.selector)), counted)
        counted.series, counted.samples = len(takers), sum(len(t.samples) * len(t.samples[0].values) for t in takers)
        if counted.series + sum(map(len, cursor.readings.values())) > 2 * MOST_SERIES or counted.series > MOST_SERIES:
            raise SourceError(f"it has more than {MOST_SERIES:,} series; narrow the selector")
        # Asked last, so that they cover every scrape that the series above came from.
        answered = [MetricSeries(labels, [each for each in samples if each[1] == 1]) for labels, samples in scrapes()]
        for increase in increases.advance(cursor, [*takers, *increases.counters("up", answered)]):
            if take := takers.get(increase.track):
                take(spread, increase)
        counted.cells = spread.cells()
        for trip in self.rules.trips:
            for track in (track for track in takers if track.query == str(trip.query)):
                reading = cursor.readings[track.target][track.key]
                if reading.rose_ms >= reading.last_ms - _TRIP_MS:
                    counted.trips.append((track.labels, trip.position))
        return counted

    def breakers(self, fetch: Fetch, trips: Iterable[tuple[Labels, BreakerPosition]]) -> list[BreakerReport]:
        """Where several series speak of one breaker on one instance, the worst decides."""
        votes: dict[tuple[str, str | None], list[BreakerPosition]] = {}
        for rule, query in zip(self.rules.states, self.state_queries, strict=True):
            for labels, samples in fetch(query):
                value = samples[-1][1]
                if value == value and (position := rule.position(labels, value)):
                    votes.setdefault((self._path(labels), labels.get("instance")), []).append(position)
        for labels, position in trips:
            votes.get((self._path(labels), labels.get("instance")), []).append(position)
        return [
            BreakerReport(
                name,
                min((state for state, _ in positions), key=_WORST_FIRST.index),
                max((forced for _, forced in positions if forced), default=None),
                instance,
            )
            for (name, instance), positions in votes.items()
        ]

    def _tracks(self, fetch: Fetch, counted: Counted) -> dict[Track, Callable[[TimeBuckets, Increase], None]]:
        takers: dict[Track, Callable[[TimeBuckets, Increase], None]] = {}
        for count in self._counts:
            for track in increases.counters(str(count.query), fetch(count.query), is_rate=count.query.is_rate):
                if outcome := count.outcome(track.labels):
                    path = self._path(track.labels, missing="" if outcome.metric is Metric.FAILED else UNLABELLED)
                    takers[track] = partial(self._take_count, count, outcome, path)
                    counted.paths += [path] if path else []
        for latency in self._latency:
            for track in increases.histograms(str(latency.query), fetch(latency.query), is_rate=latency.query.is_rate):
                takers[track] = partial(_take_latency, latency, self._path(track.labels, latency.path_label))
        for score in self.rules.scores:
            parts = fetch(score.query.with_suffix("_count")), fetch(score.query.with_suffix("_sum"))
            for track in increases.means(f"{score.name}={score.query}", *parts):
                takers[track] = partial(_take_score, score, self._path(track.labels), counted.notes)
                counted.scores.append(score.name)
        return {track: take for track, take in takers.items() if track.samples}

    def _path(self, labels: Labels, label: str | None = None, missing: str = UNLABELLED) -> str:
        value = labels.get(label or self.rules.path_label)
        return (self._path_of.get(value) or as_name(value)) if value else missing

    def _take_count(
        self, rule: CountRule, outcome: CallResult, path: str, spread: TimeBuckets, increase: Increase
    ) -> None:
        _, start_ms, end_ms, (count,), _ = increase
        for each, amount in ((outcome, count), (rule.instead_of, -count)):
            if each is not None:
                cause, error = (text and as_name(text) for text in (each.cause, each.error))
                spread.add((each.metric.value, path, cause, error), start_ms, end_ms, amount)
                if each.metric is Metric.MISS and self.rules.misses_fail:
                    spread.add((Metric.FAILED.value, path, cause, ""), start_ms, end_ms, amount)


def _take_latency(rule: LatencyRule, path: str, spread: TimeBuckets, increase: Increase) -> None:
    below, low_ms = 0.0, 0.0
    for bound, cumulative in zip(increase.bounds, increase.amounts, strict=True):
        high_ms = bound * rule.unit_ms
        if cumulative > below:
            series = Metric.COARSE_LATENCY.value, path, f"{low_ms:.9g}:{high_ms:.9g}", ""
            spread.add(series, increase.start_ms, increase.end_ms, cumulative - below)
        below, low_ms = max(below, cumulative), high_ms


def _take_score(rule: ScoreRule, path: str, notes: list[str], spread: TimeBuckets, increase: Increase) -> None:
    count, total = increase.amounts
    slack = 1e-3 * (rule.high - rule.low)
    if count > 0 and not rule.low - slack <= total / count <= rule.high + slack:
        notes.append(f"{rule.name} lies outside {rule.low:g} to {rule.high:g} and is left out; set its low and high")
    elif count > 0:
        # A sum and a count hide the spread. This is the widest that the range allows, so no verdict is overconfident.
        squares = (rule.low + rule.high) * total - rule.low * rule.high * count
        series = Metric.SCORE.value, path, rule.name, ""
        spread.add(series, increase.start_ms, increase.end_ms, count, total, squares)
