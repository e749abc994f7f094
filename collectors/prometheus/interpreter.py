"""Applies a source's rules to the series that were fetched, wherever they came from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

from breakerboard._protocol.reports import BreakerReport, BreakerState
from collectors.polling.http import SourceError
from collectors.prometheus import increases
from collectors.prometheus.config import MetricsSource
from collectors.prometheus.increases import Increase, MetricSeries, Track
from collectors.prometheus.metric_mapping import (
    CallResult,
    CountRule,
    Fetch,
    LatencyRule,
    ReadSeries,
    ScoreRule,
    as_fetched,
)
from collectors.prometheus.promql import Labels, Query, matchers
from collectors.prometheus.time_buckets import TimeBuckets
from model.formats import as_name
from model.reports import BreakerPosition
from model.rollups.tally import Cell, Metric
from store.rollups.counters import Cursor

UP = Query("up")
UNLABELLED = "unlabelled"
MOST_SERIES = 100_000
# A breaker that refused a call this lately still counts as open.
_TRIP_MS = 20_000
_WORST_FIRST: tuple[BreakerState, ...] = ("open", "half_open", "closed", "unknown")
# Gives the `up` series, which say when a target answered. It is told the instances that have a new series.
Scrapes = Callable[[Collection[str]], list[MetricSeries]]
# How many calls have been counted, by path, result and the time of the reading.
_Taken = dict[tuple[str, CallResult, int], float]


class Trip(NamedTuple):
    path: str
    instance: str | None
    position: BreakerPosition


class _CallCounter(NamedTuple):
    rule: CountRule
    track: Track
    outcome: CallResult | None
    path: str


@dataclass
class Counted:
    """What one window of samples came to."""

    cells: list[tuple[int, Cell]] = field(default_factory=list)
    series: int = 0
    samples: int = 0
    paths: list[str] = field(default_factory=list)
    scores: list[str] = field(default_factory=list)
    trips: list[Trip] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Those of `counter_queries` that gave any series.
    matched: set[str] = field(default_factory=set)


class Interpreter:
    def __init__(self, source: MetricsSource, *, with_traffic: bool = True) -> None:
        self.rules = source.rules
        self.selector = matchers(source.selector)
        self._counts = self.rules.counts if with_traffic else ()
        self._latency = self.rules.latency if with_traffic else ()
        named = {value: path for path, values in source.paths.items() for value in values}
        self._path_of = {self.rules.spelled(value): path for value, path in named.items()} | named

    @property
    def counter_queries(self) -> list[Query]:
        parts = [score.query.with_suffix(suffix) for score in self.rules.scores for suffix in ("_count", "_sum")]
        queries = *(rule.query for rule in self._counts), *(rule.query for rule in self._latency), *parts
        return [query.narrowed(self.selector) for query in queries]

    @property
    def state_queries(self) -> list[Query]:
        return [rule.query.narrowed(self.selector) for rule in self.rules.states]

    def count(self, fetch: Fetch, scrapes: Scrapes, cursor: Cursor) -> Counted:
        """Moves the cursor's readings on."""
        counted, spread = Counted(), TimeBuckets()
        fetch_once = cache(fetch)

        def read(query: Query, how: ReadSeries = as_fetched) -> list[MetricSeries]:
            query = query.narrowed(self.selector)
            if found := how(fetch_once, query):
                counted.matched.add(str(query))
            return found

        calls = self._call_counters(read)
        takers = self._tracks(calls, read, counted)
        counted.series, counted.samples = len(takers), sum(len(t.samples) * len(t.samples[0].values) for t in takers)
        if counted.series + sum(map(len, cursor.readings.values())) > 2 * MOST_SERIES or counted.series > MOST_SERIES:
            raise SourceError(f"it has more than {MOST_SERIES:,} series; narrow the selector")
        # Asked last, so that they cover every scrape that the series above came from.
        new = (track for track in takers if track.target and track.key not in cursor.readings.get(track.target, ()))
        ups = scrapes({track.labels["instance"] for track in new})
        answered = [MetricSeries(labels, [each for each in samples if each[1] == 1]) for labels, samples in ups]
        for increase in increases.advance(cursor, [*takers, *increases.counters("up", answered)]):
            if take := takers.get(increase.track):
                take(spread, increase)
        counted.cells = spread.cells()
        counted.trips = list(_trips(calls, cursor))
        return counted

    def breakers(self, fetch: Fetch, trips: Iterable[Trip]) -> list[BreakerReport]:
        """Where several series speak of one breaker on one instance, the worst decides."""
        votes: dict[tuple[str, str | None], list[BreakerPosition]] = {}
        fetch_once = cache(fetch)
        for rule, query in zip(self.rules.states, self.state_queries, strict=True):
            for labels, samples in rule.read(fetch_once, query):
                value = samples[-1][1]
                if value == value and (position := rule.position(labels, value)):
                    votes.setdefault((self._path(labels), labels.get("instance")), []).append(position)
        for trip in trips:
            votes.get((trip.path, trip.instance), []).append(trip.position)
        return [
            BreakerReport(
                name,
                min((state for state, _ in positions), key=_WORST_FIRST.index),
                max((forced for _, forced in positions if forced), default=None),
                instance,
            )
            for (name, instance), positions in votes.items()
        ]

    def _call_counters(self, read: Callable[..., list[MetricSeries]]) -> list[_CallCounter]:
        """In the order of their rules."""
        found = []
        for rule in self._counts:
            for track in increases.counters(str(rule.query), read(rule.query, rule.read), is_rate=rule.query.is_rate):
                outcome = rule.outcome(track.labels)
                if track.samples and (outcome or rule.trip):
                    missing = "" if outcome and outcome.metric is Metric.FAILED else UNLABELLED
                    found.append(_CallCounter(rule, track, outcome, self._path(track.labels, missing=missing)))
        paths: dict[tuple[str, str | None], set[str]] = defaultdict(set)
        for label in {rule.lookup.among for rule in self._counts if rule.lookup}:
            for each in found:
                if each.outcome and each.outcome.metric is not Metric.FAILED and not each.rule.lookup:
                    paths[label, each.track.labels.get(label)].add(each.path)

        def looked_up(counter: _CallCounter) -> _CallCounter:
            if not (lookup := counter.rule.lookup):
                return counter
            labels = counter.track.labels
            among = paths[lookup.among, labels.get(lookup.label)]
            path = min(among) if len(among) == 1 else self._path(labels, lookup.otherwise or lookup.label)
            return counter._replace(path=path)

        return list(map(looked_up, found))

    def _tracks(
        self, calls: Sequence[_CallCounter], read: Callable[..., list[MetricSeries]], counted: Counted
    ) -> dict[Track, Callable[[TimeBuckets, Increase], None]]:
        taken: _Taken = defaultdict(float)
        takers: dict[Track, Callable[[TimeBuckets, Increase], None]] = {
            each.track: partial(self._take_count, each, taken) for each in calls
        }
        counted.paths += [each.path for each in calls if each.outcome and each.path]
        for latency in self._latency:
            found = read(latency.query, latency.read)
            for track in increases.histograms(str(latency.query), found, is_rate=latency.query.is_rate):
                takers[track] = partial(_take_latency, latency, self._path(track.labels, latency.path_label))
        for score in self.rules.scores:
            parts = read(score.query.with_suffix("_count")), read(score.query.with_suffix("_sum"))
            for track in increases.means(f"{score.name}={score.query}", *parts):
                takers[track] = partial(_take_score, score, self._path(track.labels), counted.notes)
                counted.scores.append(score.name)
        return {track: take for track, take in takers.items() if track.samples}

    def _path(self, labels: Labels, label: str | None = None, missing: str = UNLABELLED) -> str:
        value = labels.get(label or self.rules.path_label)
        return (self._path_of.get(value) or as_name(value)) if value else missing

    def _take_count(self, counter: _CallCounter, taken: _Taken, spread: TimeBuckets, increase: Increase) -> None:
        rule, _, outcome, path = counter
        _, start_ms, end_ms, (count,), _ = increase
        if rule.instead_of:
            count = min(count, taken[path, rule.instead_of, end_ms])
        for each, amount in ((outcome, count), (rule.instead_of, -count)):
            if each is not None and amount:
                taken[path, each, end_ms] += amount
                cause, error = (text and as_name(text) for text in (each.cause, each.error))
                spread.add((each.metric.value, path, cause, error), start_ms, end_ms, amount)
                if each.metric is Metric.MISS and self.rules.misses_fail and not each.was_retried:
                    spread.add((Metric.FAILED.value, path, cause, ""), start_ms, end_ms, amount)


def _trips(calls: Sequence[_CallCounter], cursor: Cursor) -> Iterator[Trip]:
    readings = [(each, cursor.readings[each.track.target][each.track.key]) for each in calls]
    answered_ms: dict[tuple[str, str], int] = defaultdict(int)
    for (_, track, outcome, path), reading in readings:
        if outcome and outcome.metric is Metric.ANSWERED:
            answered_ms[path, track.target] = max(answered_ms[path, track.target], reading.rose_ms)
    for (rule, track, _, path), reading in readings:
        is_over = rule.trip_ends_at_answer and answered_ms[path, track.target] > reading.rose_ms
        if rule.trip and reading.rose_ms >= reading.last_ms - _TRIP_MS and not is_over:
            yield Trip(path, track.labels.get("instance"), rule.trip)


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
