"""Keeps the ledger of a service's sources up to date, and says how a correction stands."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta

from msgspec.structs import replace
from sqlmodel import Session

from collectors.prometheus.config import MetricsSource, PrometheusSource
from collectors.prometheus.corrections.ledger import entangled, reconciled, writer
from collectors.prometheus.cursor_store import fingerprint
from model import formats
from model.records import Origin
from model.times import from_ms, to_ms, utc_now
from store import catalog
from store.engine.database import Store
from store.rollups import corrections, counters
from store.rollups.corrections import TRAFFIC, Ledger, Writer

_TOLD_FOR_MS = timedelta(days=7) // timedelta(milliseconds=1)


class LedgerWatch:
    def __init__(self, store: Store, service: str, everyone: Sequence[MetricsSource]) -> None:
        self._store = store
        self._service = service
        self.sources = {each.name: each for each in everyone if each.service == service}
        self._writers = [writer(each, everyone) for each in self.sources.values()]
        self._everyone = everyone

    def ledger(self) -> Ledger:
        """Blocks. Call it before anything is counted."""
        with self._store.read() as session:
            stored = corrections.ledger(session, self._service)
            if stored and self._due(session, stored) == stored:
                return stored
        with self._store.write() as session:
            catalog.lock_services(session, [self._service])
            due = self._due(session, corrections.ledger(session, self._service) or self._of_release_0_1(session))
            corrections.save(session, self._service, due)
        return due

    def rereadable(self, ledger: Ledger) -> frozenset[str]:
        """The corrected sources that are still to be read again."""
        if ledger.correction is None or ledger.correction.ended_ms:
            return frozenset()
        return frozenset(name for name in ledger.correction.sources if not self._scraped(ledger, name))

    def notes(self, ledger: Ledger, source: str) -> list[str]:
        correction = ledger.correction
        if correction is None or source not in correction.sources:
            return []
        if source in self.rereadable(ledger):
            progress = f": done up to {_moment(correction.next_ms)}" if correction.next_ms else ""
            return [f"Its queries have changed, so it is reading again what the old ones wrote{progress}"]
        if to_ms(utc_now()) - correction.noticed_ms > _TOLD_FOR_MS:
            return []
        since_ms, why = correction.sound_since_ms, " where they could not be read again"
        if scraped := self._scraped(ledger, source):
            since_ms, why = correction.noticed_ms, f", since {formats.listed(scraped)} cannot be read again"
        return [f"The change to its queries holds from {_moment(since_ms)}. Earlier figures are kept{why}"]

    def _scraped(self, ledger: Ledger, source: str) -> list[str]:
        """Those that would have to be read again with this source, and that keep no history."""
        group, _ = entangled(ledger, frozenset({source}))
        return [each.name for each in group if not isinstance(self.sources[each.name], PrometheusSource)]

    def _due(self, session: Session, ledger: Ledger) -> Ledger:
        now_ms = to_ms(utc_now())
        due = reconciled(ledger, self._writers, counters.newest_counts(session, self._service), now_ms)
        if due.correction and not due.correction.ended_ms and not self.rereadable(due):
            return replace(due, correction=replace(due.correction, ended_ms=now_ms))
        return due

    def _of_release_0_1(self, session: Session) -> Ledger:
        """It kept no ledger. Only a cursor shows that own queries have changed; a preset's change with a release."""
        names = {name: origin for origin in Origin for name in counters.counted(session, self._service, origin)}
        writers = []
        for each in self._writers:
            source, cursor = self.sources[each.name], counters.cursor(session, self._service, each.name)
            origin = names.pop(each.name, None)
            if origin and cursor and not source.preset and cursor.fingerprint != fingerprint(source, self._everyone):
                writers.append(replace(each, meaning="", figures=frozenset((origin, name) for _, name in each.figures)))
            else:
                writers.append(each)
        writers += [Writer(name, "", "", frozenset({(origin, TRAFFIC)})) for name, origin in names.items()]
        return Ledger(tuple(writers))


def _moment(ms: int) -> str:
    return f"{from_ms(ms):%Y-%m-%d %H:%M} UTC"
