"""Turns counter readings into increases, one series at a time, so that a replica's restart is seen before any sum."""

from __future__ import annotations

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import lt, sub
from typing import NamedTuple

from collectors.prometheus.promql import Labels
from store.rollups.counters import CounterSample, Cursor

# The step at which expressions are evaluated.
STEP_S = 10
# After a longer silence nothing says when the increase happened, so the next reading only starts afresh.
LONGEST_GAP_MS = 3_600_000


class MetricSeries(NamedTuple):
    labels: Labels
    # Times in ms, oldest first, with their values.
    samples: Sequence[tuple[int, float]]


class Sample(NamedTuple):
    time_ms: int
    values: tuple[float, ...]
    # For a histogram, the upper end of each value's bucket.
    bounds: tuple[float, ...] = ()


@dataclass(eq=False)
class Track:
    """Series that start again from zero together: a counter, a histogram's buckets, or a count and its sum."""

    query: str
    labels: Labels
    samples: list[Sample]
    is_rate: bool = False
    # Whether the last value is a sum, which falls when a score is negative.
    has_sum: bool = False

    def __post_init__(self) -> None:
        instance = self.labels.get("instance")
        self.target = f"{self.labels.get('job', '')}/{instance}" if instance else ""
        self.key = hashlib.blake2b(repr((self.query, sorted(self.labels.items()))).encode(), digest_size=8).hexdigest()


class Increase(NamedTuple):
    track: Track
    start_ms: int
    end_ms: int
    amounts: tuple[float, ...]
    bounds: tuple[float, ...]


def counters(query: str, found: Iterable[MetricSeries], *, is_rate: bool = False) -> list[Track]:
    return [
        Track(query, labels, [Sample(ms, (value,)) for ms, value in samples if _is_count(value)], is_rate)
        for labels, samples in found
    ]


def histograms(query: str, found: Iterable[MetricSeries], *, is_rate: bool = False) -> list[Track]:
    groups: dict[frozenset[tuple[str, str]], dict[int, dict[float, float]]] = defaultdict(lambda: defaultdict(dict))
    for labels, samples in found:
        try:
            bound = float(labels["le"])  # Prometheus 3 writes "1" as "1.0"
        except (KeyError, ValueError):
            continue
        by_time = groups[_without(labels, "le")]
        for ms, value in samples:
            if _is_count(value) and bound >= 0:
                by_time[ms][bound] = value
    tracks = []
    for shared, by_time in groups.items():
        whole = [(ms, sorted(buckets.items())) for ms, buckets in sorted(by_time.items()) if math.inf in buckets]
        readings = [Sample(ms, tuple(n for _, n in pairs), tuple(le for le, _ in pairs)) for ms, pairs in whole]
        tracks.append(Track(query, dict(shared), readings, is_rate))
    return tracks


def means(query: str, counts: Iterable[MetricSeries], sums: Iterable[MetricSeries]) -> list[Track]:
    sums_of = {_without(labels): dict(samples) for labels, samples in sums}
    tracks = []
    for labels, samples in counts:
        totals = sums_of.get(_without(labels), {})
        pairs = [
            Sample(ms, (n, totals[ms])) for ms, n in samples if _is_count(n) and abs(totals.get(ms, math.nan)) < 1e30
        ]
        tracks.append(Track(query, labels, pairs, has_sum=True))
    return tracks


def advance(cursor: Cursor, tracks: Sequence[Track]) -> Iterator[Increase]:
    """Moves the cursor's readings on. Samples that it has already seen give nothing, so windows may overlap."""
    tracks = [track for track in tracks if track.samples]
    spans = _spans(cursor, tracks)
    for track in tracks:
        readings = cursor.readings.setdefault(track.target, {})
        if track.key not in readings:
            first_ms, values, _ = track.samples[0]
            # A first reading is a total since nobody knows when. But if its target was scraped before, and went on
            # being scraped, then the series was not there: exporters make a series at its first event.
            is_new = track.target and any(start < first_ms <= end for start, end in spans[track.target])
            start = (first_ms - 1, (0.0,) * len(values)) if is_new or track.is_rate else (first_ms, values)
            readings[track.key] = CounterSample(first_ms, *start)
        yield from _increases(track, readings[track.key], cursor.since_ms)


def forget_silent(cursor: Cursor, now_ms: int) -> None:
    kept = {
        target: {key: each for key, each in readings.items() if each.last_ms >= now_ms - LONGEST_GAP_MS}
        for target, readings in cursor.readings.items()
    }
    cursor.readings = {target: readings for target, readings in kept.items() if readings}


def _increases(track: Track, reading: CounterSample, since_ms: int) -> Iterator[Increase]:
    for time_ms, values, bounds in track.samples:
        if time_ms <= reading.last_ms:
            continue
        start_ms, before = reading.last_ms, reading.values
        reading.last_ms, reading.values = time_ms, values
        if track.is_rate:
            start_ms, amounts = time_ms - STEP_S * 1000, tuple(rate * STEP_S for rate in values)
        elif values == before or len(values) != len(before):
            continue
        elif any(map(lt, values[:1] if track.has_sum else values, before)):
            amounts = values
        else:
            amounts = tuple(map(sub, values, before))
        if time_ms > since_ms and any(amounts):
            reading.rose_ms = time_ms
            yield Increase(track, start_ms, time_ms, amounts, bounds)


def _spans(cursor: Cursor, tracks: Sequence[Track]) -> dict[str, set[tuple[int, int]]]:
    """For each target, from when to when each of its series has been seen, these samples included."""
    spans: dict[str, set[tuple[int, int]]] = defaultdict(set)
    for track in tracks:
        known = cursor.readings.get(track.target, {}).get(track.key)
        spans[track.target].add((known.first_ms if known else track.samples[0].time_ms, track.samples[-1].time_ms))
    return spans


def _without(labels: Labels, *names: str) -> frozenset[tuple[str, str]]:
    return frozenset(item for item in labels.items() if item[0] not in ("__name__", *names))


def _is_count(value: float) -> bool:
    return 0 <= value < 1e18  # not NaN either
