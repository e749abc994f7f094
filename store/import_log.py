"""The imports, and the requests that several of them hold."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

import msgspec
from sqlmodel import Session, col, select

from model.imports import Import, ImportState
from model.times import to_ms
from store import catalog
from store.engine import dialect
from store.tables.imports import ImportRow, SharedRowsRow

IN_FORCE: tuple[ImportState, ...] = ("incomplete", "complete")
NOT_UNDONE: tuple[ImportState, ...] = (*IN_FORCE, "undoing")
_decode = msgspec.json.Decoder(Import).decode


def save(session: Session, import_: Import) -> None:
    """One whose id is 0 is new, and gets its id. Needs `catalog.lock_services`."""
    fields: dict[str, Any] = {"id": import_.id or None, "service": import_.service, "state": import_.state}
    row = session.merge(ImportRow(time_ms=to_ms(import_.time), body=msgspec.json.encode(import_), **fields))
    session.flush()
    import_.id = row.id


def get(session: Session, import_id: int) -> Import | None:
    return next(iter(_found(session, ImportRow.id == import_id)), None)


def locked(session: Session, import_id: int) -> Import | None:
    """As it stands once its service is locked."""
    catalog.lock_services(session, session.exec(select(ImportRow.service).where(ImportRow.id == import_id)).all())
    return get(session, import_id)


def listed(session: Session, states: Sequence[ImportState], service: str | None = None) -> list[Import]:
    """Newest first."""
    return _found(session, col(ImportRow.state).in_(states), service is None or ImportRow.service == service)


def _found(session: Session, *conditions: Any) -> list[Import]:
    rows = session.exec(select(ImportRow.id, ImportRow.body).where(*conditions).order_by(col(ImportRow.id).desc()))
    return [msgspec.structs.replace(_decode(body), id=import_id) for import_id, body in rows]


def share(session: Session, service_id: int, import_id: int, seqs: Iterable[int]) -> None:
    """Notes that the import holds these requests too, which others added."""
    runs = (list(run) for _, run in groupby(enumerate(sorted(set(seqs))), lambda each: each[1] - each[0]))
    rows = [
        {"import_id": import_id, "first_seq": run[0][1], "last_seq": run[-1][1], "service_id": service_id}
        for run in runs
    ]
    dialect.upsert(session, SharedRowsRow, rows, "service_id")


def heirs(session: Session, service_id: int, seqs: Sequence[int]) -> dict[int, int]:
    """For each of these requests that an import in force holds too, the oldest such import. `seqs` rise."""
    runs = session.exec(
        select(SharedRowsRow.import_id, SharedRowsRow.first_seq, SharedRowsRow.last_seq)
        .where(SharedRowsRow.import_id == ImportRow.id, col(ImportRow.state).in_(IN_FORCE))
        .where(SharedRowsRow.service_id == service_id)
        .where(SharedRowsRow.first_seq <= seqs[-1], SharedRowsRow.last_seq >= seqs[0])
        .order_by(col(SharedRowsRow.import_id).desc())
    )
    found: dict[int, int] = {}
    for import_id, first, last in runs:
        found |= dict.fromkeys(seqs[bisect_left(seqs, first) : bisect_right(seqs, last)], import_id)
    return found
