"""Polls a Prometheus. It reads on from its cursor, so a first connection and an outage are both caught up with."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from breakerboard._protocol.reports import BreakerReport
from collectors.polling.http import SourceError
from collectors.polling.poller import PollResult
from collectors.prometheus.api import Api
from collectors.prometheus.chunks import ALWAYS_READ_MS, Chunks, reach_ms
from collectors.prometheus.config import MetricsSource, PrometheusSource
from collectors.prometheus.corrections.rereading import Rereading
from collectors.prometheus.interpreter import UP, Counted
from collectors.prometheus.poller import MetricsPoller, off_the_loop
from model.times import from_ms, to_ms, utc_now
from store.engine.database import Store
from store.rollups.counters import Cursor

# While catching up or reading again, how long to go on before reporting.
_TURN_S = 3


class PrometheusPoller(MetricsPoller):
    def __init__(self, source: PrometheusSource, everyone: Sequence[MetricsSource], store: Store | None) -> None:
        super().__init__(source, everyone, store)
        self._settings = source
        self._store = store
        self._reach_ms = reach_ms(source) if store else ALWAYS_READ_MS
        self._chunks = Chunks(self.interpreter, self.matching)
        self._rereading: Rereading | None = None

    async def poll(self) -> PollResult:
        with closing(Api(self._settings)) as api:
            # If its clock is behind, a cursor that went by ours would run ahead of the samples.
            now_ms = min(await off_the_loop(api.now_ms), to_ms(utc_now()))
            report_at = time.monotonic() + _TURN_S
            while True:
                cursor = await asyncio.to_thread(self.cursor, now_ms - self._reach_ms)
                window = await off_the_loop(partial(self._chunks.read, api, cursor, now_ms))
                is_current = cursor.until_ms >= now_ms
                if is_last := is_current or time.monotonic() > report_at:
                    # Before the commit, which keeps what the queries have matched.
                    breakers = await off_the_loop(partial(self._breakers, api, window, cursor, is_current=is_current))
                window.notes += await asyncio.to_thread(self.cursors.commit, cursor, window.cells)
                if is_last:
                    break
            targets = await off_the_loop(partial(self._targets, api))
        if is_current:
            window.notes += await self._read_again()
        finding = self.finding(window, cursor, breakers, targets, is_current=is_current)
        finding.notes += [f"Prometheus warns: {warning}" for warning in api.warnings[:3]]
        if not is_current:
            finding.error, finding.found = None, f"catching up: read to {from_ms(cursor.until_ms):%Y-%m-%d %H:%M} UTC"
            self.wake()
        return finding

    async def _read_again(self) -> list[str]:
        """Gives notes. Of the sources that were corrected together, the first reads again for all."""
        corrected = self.watch.rereadable(self.ledger) if self.watch else frozenset()
        if not (self._store and self.watch) or self.name != min(corrected, default=None):
            self._rereading = None
            return []
        if self._rereading is None or self._rereading.ledger != self.ledger:
            self._rereading = Rereading(self._store, self.ledger, corrected, list(self.watch.sources.values()))
        try:
            if await off_the_loop(partial(self._rereading.turn, _TURN_S)):
                self.wake()
        except SourceError as error:
            self._rereading = None
            return [f"Reading again has to wait, and the old figures stay until then: {error}"]
        self.ledger = self._rereading.ledger
        return []

    def _breakers(self, api: Api, window: Counted, cursor: Cursor, *, is_current: bool) -> list[BreakerReport]:
        return self.interpreter.breakers(self.matching.watched(api.newest, cursor), window.trips if is_current else ())

    def _targets(self, api: Api) -> dict[str, str | None]:
        ups = api.newest(UP.narrowed(self.interpreter.selector)) if self.interpreter.selector else []
        return {
            labels.get("instance", "target"): None if samples[-1][1] else "Prometheus cannot scrape it"
            for labels, samples in ups
        }
