"""Finds and drops the cells that one import added."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import msgspec
from sqlmodel import Session, col, select

from model.rollups.tiers import TIERS, BucketRange
from store.rollups.delta import decode_cells
from store.tables.catalog import ServiceRow
from store.tables.traffic import RollupRow

_HOUR_MS = TIERS[-1] * 1000
_BUCKETS_A_SPAN = 360


def hours(session: Session, service: str, import_id: int) -> list[int]:
    """The start of each hour that has any, oldest first."""
    of_service = RollupRow.service_id == ServiceRow.id, ServiceRow.name == service
    rows = session.exec(select(RollupRow.bucket_ms, RollupRow.cells).where(*of_service, RollupRow.tier == TIERS[-1]))
    return sorted({ms for ms, cells in rows if any(cell.import_id == import_id for cell in decode_cells(cells))})


def spans(tier: int, hours_ms: Sequence[int]) -> Iterator[BucketRange]:
    """They cover these hours, and each is short enough for one transaction."""
    end_ms = 0
    for start_ms in hours_ms:
        if start_ms >= end_ms:
            end_ms = start_ms + _BUCKETS_A_SPAN * tier * 1000
            yield BucketRange(tier, start_ms, min(end_ms, hours_ms[-1] + _HOUR_MS))


def drop(session: Session, service_id: int, import_id: int, buckets: BucketRange) -> None:
    """Needs `catalog.lock_services`."""
    within = RollupRow.tier == buckets.tier, col(RollupRow.bucket_ms).between(buckets.start_ms, buckets.end_ms - 1)
    for row in session.exec(select(RollupRow).where(RollupRow.service_id == service_id, *within)).all():
        cells = decode_cells(row.cells)
        if not (kept := [cell for cell in cells if cell.import_id != import_id]):
            session.delete(row)
        elif len(kept) < len(cells):
            row.cells = msgspec.msgpack.encode(kept)
