"""Reads the past again beside the live counting, and replaces it an hour at a time.

Nothing is deleted before what takes its place has been read, so there is never a gap, and a kill costs only time.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing

from msgspec.structs import replace

from collectors.polling.http import SourceError
from collectors.prometheus.api import Api
from collectors.prometheus.chunks import OVERLAP_MS, Chunks, reach_ms
from collectors.prometheus.config import MetricsSource, PrometheusSource
from collectors.prometheus.corrections.ledger import entangled, newest_count
from collectors.prometheus.cursor_store import fingerprint, interpreter_of, origin_of
from collectors.prometheus.increases import LONGEST_GAP_MS, MetricSeries
from collectors.prometheus.matching import Matching
from model.rollups.tally import Cell
from model.rollups.tiers import TIERS, floor_to
from model.times import to_ms, utc_now
from store import catalog
from store.engine.database import Store
from store.rollups import corrections, counters
from store.rollups.corrections import Correction, Ledger, Replacement
from store.rollups.counters import Cursor

_HOUR_MS = TIERS[-1] * 1000
# Live counting may still add to what lies this close behind its cursor.
_SETTLED_MS = 600_000


class _Pass:
    """One source's way through the past. It keeps what it has read until that is stored."""

    def __init__(self, source: PrometheusSource, everyone: Sequence[MetricsSource], live: Cursor, from_ms: int) -> None:
        self.source = source
        interpreter = interpreter_of(source, everyone)
        self._matching = Matching(source, interpreter)
        self._chunks = Chunks(interpreter, self._matching)
        # An increase is spread back to the reading before it.
        self.cursor = Cursor(live.fingerprint, 0, from_ms - LONGEST_GAP_MS, matched=live.matched)
        self.cells: list[tuple[int, Cell]] = []
        self._sampled_ms: set[int] = set()

    def read_on(self, api: Api, now_ms: int) -> None:
        self.cells += self._chunks.read(api, self.cursor, now_ms, self._note).cells
        if api.warnings:  # the reply may have been cut short
            raise SourceError(f"Prometheus warns: {api.warnings[0]}")

    def covers(self, start_ms: int, end_ms: int) -> tuple[int, int]:
        """The part of this span that the source has series for. It is empty if there is none."""
        first_ms = last_ms = 0
        for ms in sorted(self._sampled_ms):
            if ms - last_ms > LONGEST_GAP_MS:
                if ms >= end_ms:
                    break
                first_ms = ms
            last_ms = ms
        # Series that are still there have no sample for the last moments.
        is_alive = last_ms >= self.cursor.until_ms - OVERLAP_MS
        return max(start_ms, first_ms, self._matching.whole_since(self.cursor)), min(
            end_ms, end_ms if is_alive else last_ms + 1
        )

    def forget(self, before_ms: int) -> None:
        self.cells = [each for each in self.cells if each[0] >= before_ms]
        self._sampled_ms = {ms for ms in self._sampled_ms if ms >= before_ms - LONGEST_GAP_MS}

    def _note(self, found: list[MetricSeries]) -> None:
        self._sampled_ms.update(ms for series in found for ms, _ in series.samples)


class Rereading:
    """A correction under way. All that it has in memory can be read again from the ledger's `next_ms`."""

    def __init__(
        self, store: Store, ledger: Ledger, corrected: frozenset[str], sources: Sequence[MetricsSource]
    ) -> None:
        """`sources` are the service's, in the order of the config file."""
        assert ledger.correction
        self.ledger = ledger
        self._store = store
        self._everyone = sources
        self._service = sources[0].service
        self._correction = ledger.correction
        self._group, self._figures = entangled(ledger, corrected)
        self._corrected = corrected
        writing = {each.name for each in self._group}
        self._sources = [each for each in sources if each.name in writing and isinstance(each, PrometheusSource)]
        self._passes: list[_Pass] = []
        self._idle: set[str] = set()

    def turn(self, seconds: float) -> bool:
        """Blocks for about that long. Says whether there is more to do at once, and may raise `SourceError`."""
        stop_at = time.monotonic() + seconds
        with ExitStack() as stack:
            apis = {each.name: stack.enter_context(closing(Api(each))) for each in self._sources}
            now_ms = min(to_ms(utc_now()), *(api.now_ms() for api in apis.values()))
            if (live := self._live_cursors()) is None:
                return False
            if not self._passes:
                self._begin(live, now_ms)
            live_ms = min(cursor.until_ms for cursor in live.values())
            while self._passes and time.monotonic() < stop_at:
                start_ms = self._correction.next_ms
                end_ms = floor_to(start_ms, TIERS[-1]) + _HOUR_MS
                is_last = end_ms > now_ms - _SETTLED_MS
                behind = min(self._passes, key=lambda each: each.cursor.until_ms)
                if behind.cursor.until_ms < min(now_ms, end_ms + LONGEST_GAP_MS):
                    behind.read_on(apis[behind.source.name], now_ms)
                elif not self._replace(start_ms, now_ms + _HOUR_MS if is_last else end_ms, live_ms, is_last=is_last):
                    return False
        return bool(self._passes) or not self._correction.ended_ms

    def _live_cursors(self) -> dict[str, Cursor] | None:
        """None until each source has been polled as it is now configured."""
        with self._store.read() as session:
            stored = [(each, counters.cursor(session, self._service, each.name)) for each in self._sources]
        live = {each.name: at for each, at in stored if at and at.fingerprint == fingerprint(each, self._everyone)}
        return live if len(live) == len(stored) else None

    def _begin(self, live: dict[str, Cursor], now_ms: int) -> None:
        back_ms = max(reach_ms(each) for each in self._sources if each.name in self._corrected)
        with self._store.read() as session:
            counted = counters.newest_counts(session, self._service)
            oldest_ms = corrections.oldest_ms(session, self._service, self._figures)
        self._idle = {each.name for each in self._group if not newest_count(each, counted)}
        if not self._correction.next_ms:
            start_ms = self._correction.noticed_ms - back_ms
            # Queries that are corrected soon after the first backfill would else leave its first minutes wrong.
            if oldest_ms and 0 < start_ms - oldest_ms <= min(_HOUR_MS, back_ms // 4):
                start_ms = oldest_ms
            orphaned = (ms + 1 for figure, ms in self.ledger.orphaned if figure in self._figures)
            self._correction = replace(self._correction, next_ms=min(now_ms, max((start_ms, *orphaned))))
        self._passes = [
            _Pass(each, self._everyone, live[each.name], self._correction.next_ms) for each in self._sources
        ]

    def _replace(self, start_ms: int, end_ms: int, live_ms: int, *, is_last: bool) -> bool:
        """Says False, and changes nothing, if live counting has yet to pass here or another server was first."""
        # A source that has never counted anything has nothing to lose.
        witnesses = [each for each in self._passes if each.source.name not in self._idle] or self._passes
        spans = [each.covers(start_ms, end_ms) for each in witnesses]
        from_ms, until_ms = max(start for start, _ in spans), min(end for _, end in spans)
        # What live counting has added meanwhile goes with the rest, so it must then go on from what was read here.
        takes_over = is_last and until_ms == end_ms
        if from_ms < until_ms and not takes_over and live_ms < until_ms + (OVERLAP_MS if is_last else _SETTLED_MS):
            return False
        cells = [(origin_of(each.source), *cell) for each in self._passes for cell in each.cells]
        correction, now = replace(self._correction, next_ms=end_ms), utc_now()
        with self._store.write() as session:
            catalog.lock_services(session, [self._service])
            if corrections.ledger(session, self._service) != self.ledger:
                return False
            if from_ms < until_ms:
                new = Replacement(self._figures, from_ms, until_ms, cells)
                correction = _with(correction, corrections.swap(session, self._service, new, now))
                for each in self._passes:
                    name, origin = each.source.name, origin_of(each.source)
                    counters.note_reread(session, self._service, name, origin, each.cursor, takes_over=takes_over)
            if is_last:
                has_room = corrections.forget_names(session, self._service, correction.dropped)
                if has_room and correction.was_crowded:  # the wrong names had kept right ones out
                    correction = Correction(correction.sources, correction.noticed_ms)
                else:
                    correction = replace(correction, ended_ms=to_ms(now), dropped=frozenset())
            ledger = replace(self.ledger, correction=correction)
            corrections.save(session, self._service, ledger)
        self.ledger, self._correction = ledger, correction
        self._passes = [] if is_last else self._passes
        for each in self._passes:
            each.forget(end_ms)
        return True


def _with(correction: Correction, done: corrections.Swapped) -> Correction:
    # Where nothing was written before, a pause in the series is no break in the correction.
    is_unbroken = correction.holds_from_ms and correction.holds_until_ms >= done.kept_until_ms
    return replace(
        correction,
        holds_from_ms=correction.holds_from_ms if is_unbroken else done.from_ms,
        holds_until_ms=done.until_ms,
        dropped=correction.dropped | done.dropped,
        was_crowded=correction.was_crowded or done.was_crowded,
    )
