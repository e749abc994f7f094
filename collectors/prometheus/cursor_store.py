"""Keeps a source's counts and its cursor in the store. With no store, it only looks."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from collectors.prometheus.config import MetricsSource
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


class CursorStore:
    def __init__(
        self, store: Store | None, source: MetricsSource, everyone: Sequence[MetricsSource], reads: object
    ) -> None:
        """`reads` stands for the series that the source reads."""
        self._store = store
        self._source = source
        self._origin = origin_of(source)
        self._fingerprint = hashlib.blake2b(repr((reads, self._origin.value)).encode(), digest_size=8).hexdigest()
        siblings = [each for each in everyone if each.service == source.service and each.name != source.name]
        self._beside = [each.name for each in siblings if not counted_by(each, everyone)]

    def cursor(self, earliest_ms: int) -> Cursor:
        """Where to go on from. A source that is new, renamed or edited starts after what has been counted."""
        if self._store is None:
            return Cursor(self._fingerprint, earliest_ms, earliest_ms)
        with self._store.read() as session:
            stored = counters.cursor(session, self._source.service, self._source.name)
            if stored and stored.fingerprint == self._fingerprint and stored.until_ms >= earliest_ms:
                return stored
            counted_ms = counters.counted_until(session, self._source.service, self._origin, but=self._beside)
        since_ms = max(earliest_ms, counted_ms)
        return Cursor(self._fingerprint, since_ms, since_ms, serial=stored.serial if stored else 0)

    def commit(self, cursor: Cursor, cells: Sequence[tuple[int, Cell]]) -> list[str]:
        """Gives notes for the operator."""
        if self._store is None:
            return []
        source = self._source
        with self._store.write() as session:
            refused = counters.add(session, source.service, source.name, self._origin, cursor, cells, utc_now())
        return [f"The {why}" for why in refused or ()][:3]
