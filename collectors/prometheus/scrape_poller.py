"""Scrapes `/metrics` URLs itself, for teams with no Prometheus."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

from prometheus_client.parser import text_string_to_metric_families

from breakerboard._protocol.reports import BreakerReport
from collectors.polling.http import MIB, Client, NotAsked, SourceError, refusal
from collectors.polling.poller import PollResult
from collectors.prometheus import exposition
from collectors.prometheus.config import MetricsSource, ScrapeSource
from collectors.prometheus.increases import LONGEST_GAP_MS, MetricSeries, forget_silent
from collectors.prometheus.interpreter import Counted
from collectors.prometheus.poller import MetricsPoller, off_the_loop
from collectors.prometheus.promql import Query
from model.times import to_ms, utc_now
from store.engine.database import Store
from store.rollups.counters import Cursor

MOST_BYTES = 32 * MIB

_Scrape = dict[str, list[MetricSeries]]


class ScrapePoller(MetricsPoller):
    def __init__(self, source: ScrapeSource, everyone: Sequence[MetricsSource], store: Store | None) -> None:
        super().__init__(source, everyone, store)
        self._clients = {replica: Client(source, url, MOST_BYTES) for replica, url in source.replicas.items()}
        self._accept = exposition.accept(source, self.interpreter)
        self._wanted = exposition.wanted_lines(self.interpreter)

    async def poll(self) -> PollResult:
        # Before the scrapes, so that if another server's come between, these are dropped and not taken for a restart.
        cursor = await asyncio.to_thread(self.cursor, to_ms(utc_now()) - LONGEST_GAP_MS)
        results = dict(zip(self._clients, await asyncio.gather(*map(self._scrape, self._clients)), strict=True))
        scrapes = [result for result in results.values() if not isinstance(result, str)]
        targets = {replica: result if isinstance(result, str) else None for replica, result in results.items()}
        window, breakers = await off_the_loop(partial(self._read, scrapes, cursor))
        window.notes += await asyncio.to_thread(self.cursors.commit, cursor, window.cells)
        finding = self.finding(window, cursor, breakers, targets)
        if failures := [f"{replica}: {why}" if len(targets) > 1 else why for replica, why in targets.items() if why]:
            finding.error = "; ".join(failures)
            finding.found = finding.found if scrapes else ""
            if not scrapes:
                finding.notes, finding.counting = [], None
            elif fault := self.matching.fault(cursor):
                finding.error += f"; {fault}"
            finding.breakers += self._lost(targets)
        return finding

    def _lost(self, targets: Mapping[str, str | None]) -> list[BreakerReport]:
        return [each for each in self.without_answer("").breakers if targets.get(each.instance or "")]

    async def _scrape(self, replica: str) -> _Scrape | str:
        try:
            reply = await self._clients[replica].get(self._accept)
        except NotAsked:
            raise
        except SourceError as error:
            return str(error)
        if reply.status != 200:
            return refusal(reply.status, reply.headers.get("location"))
        try:
            return await off_the_loop(partial(self._parse, replica, reply.body, to_ms(utc_now())))
        except (ValueError, IndexError):
            return "its reply is not in Prometheus's text format"

    def _parse(self, replica: str, body: bytes, now_ms: int) -> _Scrape:
        scrape: _Scrape = defaultdict(list, up=[MetricSeries({"instance": replica}, [(now_ms, 1)])])
        text = b"\n".join(self._wanted.findall(body)).decode(errors="replace")
        for sample in (sample for family in text_string_to_metric_families(text) for sample in family.samples):
            labels = dict(sample.labels)
            # As Prometheus does: these two say where the series was scraped.
            labels |= {f"exported_{name}": labels.pop(name) for name in ("job", "instance") if name in labels}
            scrape[sample.name].append(MetricSeries(labels | {"instance": replica}, [(now_ms, float(sample.value))]))
        return scrape

    def _read(self, scrapes: Sequence[_Scrape], cursor: Cursor) -> tuple[Counted, list[BreakerReport]]:
        fetch = partial(exposition.select, scrapes)
        cursor.until_ms = to_ms(utc_now())
        forget_silent(cursor, cursor.until_ms)
        window = self.matching.count(fetch, lambda _: fetch(Query("up")), cursor)
        return window, self.interpreter.breakers(self.matching.watched(fetch, cursor), window.trips)
