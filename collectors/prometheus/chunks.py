"""Reads a Prometheus on from a cursor, in chunks as long as it can answer."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection

from collectors.prometheus.api import Api, TooHeavy
from collectors.prometheus.config import PrometheusSource
from collectors.prometheus.increases import MetricSeries, forget_silent
from collectors.prometheus.interpreter import UP, Counted, Interpreter
from collectors.prometheus.matching import Matching
from collectors.prometheus.promql import Matcher, Query
from store.rollups.counters import Cursor

# A sample bears the time at which its scrape began, and may be stored well after. So each window reaches back.
OVERLAP_MS = 120_000
# The longest is 372 points of an expression, against Prometheus's limit of 11,000, and a short write to the store.
_SHORTEST_MS, _FIRST_MS, _LONGEST_MS = 60_000, 600_000, 3_600_000
_SAMPLES_A_CHUNK = 200_000
# A query is sent in the URL.
_MOST_INSTANCES_NAMED = 50
ALWAYS_READ_MS = 300_000


def reach_ms(source: PrometheusSource) -> int:
    """How far back the source reads."""
    return max(ALWAYS_READ_MS, round(1000 * max(2 * source.interval_s, source.backfill.total_seconds())))


class Chunks:
    def __init__(self, interpreter: Interpreter, matching: Matching) -> None:
        self._interpreter = interpreter
        self._matching = matching
        self._length_ms = _FIRST_MS

    def read(
        self, api: Api, cursor: Cursor, now_ms: int, seen: Callable[[list[MetricSeries]], None] = lambda _: None
    ) -> Counted:
        """Blocks, and moves the cursor on by one chunk. `seen` is shown the series that are counted."""
        while True:
            length_ms = min(self._length_ms, now_ms - cursor.until_ms)
            try:
                window = self._count(api, cursor, cursor.until_ms + length_ms, seen)
                break
            except TooHeavy:
                if length_ms <= _SHORTEST_MS:
                    raise
                self._length_ms = max(_SHORTEST_MS, length_ms // 4)
        if length_ms == self._length_ms:
            fitting_ms = length_ms * _SAMPLES_A_CHUNK // max(1, window.samples)
            self._length_ms = max(_SHORTEST_MS, min(fitting_ms, 2 * length_ms, _LONGEST_MS))
        return window

    def _count(self, api: Api, cursor: Cursor, end_ms: int, seen: Callable[[list[MetricSeries]], None]) -> Counted:
        start_ms, selector = min(cursor.until_ms, end_ms) - OVERLAP_MS, self._interpreter.selector

        def fetch(query: Query) -> list[MetricSeries]:
            seen(found := api.between(start_ms, end_ms, query))
            return found

        def scrapes(instances: Collection[str]) -> list[MetricSeries]:
            # With no matcher, `up` would be every target that this Prometheus has.
            found = api.between(start_ms, end_ms, UP.narrowed(selector)) if selector else []
            if found or not 0 < len(instances) <= _MOST_INSTANCES_NAMED:
                return found
            named = Matcher("instance", "=~", "|".join(map(re.escape, sorted(instances))))
            return api.between(start_ms, end_ms, UP.narrowed((named,)))

        forget_silent(cursor, start_ms)
        window = self._matching.count(fetch, scrapes, cursor)
        cursor.until_ms = max(cursor.until_ms, end_ms)
        return window
