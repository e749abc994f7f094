"""Keeps a source's counts and its cursor in the store. With no store, it only looks."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Sequence

from collectors.polling.endpoints import shown
from collectors.prometheus.config import MetricsSource
from collectors.prometheus.interpreter import Interpreter
from model.records import Origin
from model.rollups.tally import Cell
from model.times import utc_now
from store.engine.database import Store
from store.rollups import counters
from store.rollups.counters import Cursor


def origin_of(source: MetricsSource) -> Origin:
    return Origin.PROMETHEUS if source.rules.counts_requests else Origin.ATTEMPT_COUNTERS


def counted_by(source: MetricsSource, everyone: Sequence[MetricsSource]) -> MetricsSource | None:
    """The source that counts this one's calls in its place.

    Two sources of one sort watch different replicas, and are summed. Of different sorts they see the same calls.
    """
    rivals = (each for each in everyone if each.service == source.service and each.rules.counts)
    first = next((each for each in rivals if origin_of(each) == origin_of(source)), source)
    return None if (first.kind, first.preset) == (source.kind, source.preset) or not source.rules.counts else first


def interpreter_of(source: MetricsSource, everyone: Sequence[MetricsSource]) -> Interpreter:
    return Interpreter(source, with_traffic=counted_by(source, everyone) is None)


def fingerprint(source: MetricsSource, everyone: Sequence[MetricsSource]) -> str:
    """Stands for the series that the source reads."""
    # Replicas come and go without making the others' readings useless.
    where = shown(source.addresses[0]) if source.kind == "prometheus" else ""
    reads = where, [str(query) for query in interpreter_of(source, everyone).counter_queries]
    return hashlib.blake2b(repr((reads, origin_of(source).value)).encode(), digest_size=8).hexdigest()


class CursorStore:
    def __init__(self, store: Store | None, source: MetricsSource, everyone: Sequence[MetricsSource]) -> None:
        self._store = store
        self._source = source
        self._origin = origin_of(source)
        self._fingerprint = fingerprint(source, everyone)
        siblings = [each for each in everyone if each.service == source.service and each.name != source.name]
        self._beside = [each.name for each in siblings if not counted_by(each, everyone)]

    def cursor(self, earliest_ms: int, formerly: Collection[str] = ()) -> Cursor:
        """Where to go on from. A source that is new, renamed or edited starts after what has been counted."""
        if self._store is None:
            return Cursor(self._fingerprint, earliest_ms, earliest_ms)
        with self._store.read() as session:
            stored = counters.cursor(session, self._source.service, self._source.name)
            if stored and stored.fingerprint == self._fingerprint and stored.until_ms >= earliest_ms:
                return stored
            counted_ms = counters.counted_until(session, self._source.service, self._origin, but=self._beside)
            earlier = [*(counters.cursor(session, self._source.service, name) for name in formerly), stored]
        matched = {key: queries for each in earlier if each for key, queries in each.matched.items()}
        since_ms = max(earliest_ms, counted_ms)
        return Cursor(self._fingerprint, since_ms, since_ms, serial=stored.serial if stored else 0, matched=matched)

    def commit(self, cursor: Cursor, cells: Sequence[tuple[int, Cell]]) -> list[str]:
        """Gives notes for the operator."""
        if self._store is None:
            return []
        source = self._source
        with self._store.write() as session:
            refused = counters.add(session, source.service, source.name, self._origin, cursor, cells, utc_now())
        return [f"The {why}" for why in refused or ()][:3]
