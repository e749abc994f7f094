"""Polls a Prometheus. It reads on from its cursor, so a first connection and an outage are both caught up with."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from contextlib import closing
from datetime import timedelta
from functools import partial

from collectors.polling.poller import PollResult
from collectors.prometheus.api import Api, TooHeavy
from collectors.prometheus.config import MetricsSource, PrometheusSource
from collectors.prometheus.increases import MetricSeries, forget_silent
from collectors.prometheus.interpreter import UP, Counted
from collectors.prometheus.poller import MetricsPoller, off_the_loop
from model.times import from_ms, to_ms, utc_now
from store.engine.database import Store
from store.rollups.counters import Cursor

# A sample bears the time at which its scrape began, and may be stored well after. So each window reaches back.
OVERLAP_MS = 120_000
# The longest is 372 points of an expression, against Prometheus's limit of 11,000, and a short write to the store.
_SHORTEST_MS, _FIRST_MS, _LONGEST_MS = 60_000, 600_000, 3_600_000
_SAMPLES_A_CHUNK = 200_000
# While catching up, how long to go on before reporting.
_TURN_S = 3
_ALWAYS_READ = timedelta(minutes=5)


class PrometheusPoller(MetricsPoller):
    def __init__(self, source: PrometheusSource, everyone: Sequence[MetricsSource], store: Store | None) -> None:
        super().__init__(source, everyone, store)
        self._settings = source
        reach = max(_ALWAYS_READ, timedelta(seconds=2 * source.interval_s), source.backfill) if store else _ALWAYS_READ
        self._reach_ms = round(reach.total_seconds() * 1000)
        self._chunk_ms = _FIRST_MS

    async def poll(self) -> PollResult:
        with closing(Api(self._settings)) as api:
            # If its clock is behind, a cursor that went by ours would run ahead of the samples.
            now_ms = min(await off_the_loop(api.now_ms), to_ms(utc_now()))
            report_at = time.monotonic() + _TURN_S
            while True:
                window, until_ms = await self._next_chunk(api, now_ms)
                if until_ms >= now_ms or time.monotonic() > report_at:
                    break
            finding = await off_the_loop(partial(self._as_it_stands, api, window, is_current=until_ms >= now_ms))
        finding.notes += [f"Prometheus warns: {warning}" for warning in api.warnings[:3]]
        if until_ms < now_ms:
            finding.error, finding.found = None, f"catching up: read to {from_ms(until_ms):%Y-%m-%d %H:%M} UTC"
            self.wake()
        return finding

    async def _next_chunk(self, api: Api, now_ms: int) -> tuple[Counted, int]:
        while True:
            cursor = await asyncio.to_thread(self.cursors.cursor, now_ms - self._reach_ms)
            length_ms = min(self._chunk_ms, now_ms - cursor.until_ms)
            try:
                window = await off_the_loop(partial(self._count, api, cursor, cursor.until_ms + length_ms))
                break
            except TooHeavy:
                if length_ms <= _SHORTEST_MS:
                    raise
                self._chunk_ms = max(_SHORTEST_MS, length_ms // 4)
        if length_ms == self._chunk_ms:
            fitting_ms = length_ms * _SAMPLES_A_CHUNK // max(1, window.samples)
            self._chunk_ms = max(_SHORTEST_MS, min(fitting_ms, 2 * length_ms, _LONGEST_MS))
        window.notes += await asyncio.to_thread(self.cursors.commit, cursor, window.cells)
        return window, cursor.until_ms

    def _count(self, api: Api, cursor: Cursor, end_ms: int) -> Counted:
        start_ms = min(cursor.until_ms, end_ms) - OVERLAP_MS
        fetch = partial(api.between, start_ms, end_ms)

        def scrapes() -> list[MetricSeries]:
            # With no selector, `up` would be every target that this Prometheus has.
            return fetch(UP.narrowed(self.interpreter.selector)) if self.interpreter.selector else []

        forget_silent(cursor, start_ms)
        cursor.until_ms = max(cursor.until_ms, end_ms)
        return self.interpreter.count(fetch, scrapes, cursor)

    def _as_it_stands(self, api: Api, window: Counted, *, is_current: bool) -> PollResult:
        ups = api.newest(UP.narrowed(self.interpreter.selector)) if self.interpreter.selector else []
        targets = {
            labels.get("instance", "target"): None if samples[-1][1] else "Prometheus cannot scrape it"
            for labels, samples in ups
        }
        return self.finding(window, self.interpreter.breakers(api.newest, window.trips if is_current else ()), targets)
