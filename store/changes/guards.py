"""Where each guarded change stands. The rows are what lets a server that starts take up the watch."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, cast

from sqlmodel import Session, select

from model.times import from_ms, to_ms
from store import catalog
from store.engine import dialect
from store.tables.catalog import ServiceRow
from store.tables.guards import GuardRow

# passed: the watch ended with no harm. unproven: it ended with too few requests to tell. undid: it took the change
# back. blocked: it found harm, but undoing would have left no path. ended: the change was replaced, undone or expired.
GuardState = Literal["watching", "passed", "unproven", "undid", "blocked", "ended"]


@dataclass(frozen=True, slots=True)
class GuardStatus:
    state: GuardState
    # A whole sentence, in plain text.
    why: str
    since: datetime


def put(session: Session, service: str, version: int, status: GuardStatus) -> None:
    row = {"service_id": catalog.service_id(session, service), "version": version}
    fields = {"state": status.state, "why": status.why, "since_ms": to_ms(status.since)}
    dialect.upsert(session, GuardRow, [row | fields], *fields)


def of_service(session: Session, service: str) -> dict[int, GuardStatus]:
    """By version."""
    rows = session.exec(select(GuardRow).where(GuardRow.service_id == catalog.service_id(session, service)))
    return {row.version: GuardStatus(cast(GuardState, row.state), row.why, from_ms(row.since_ms)) for row in rows}


def watching(session: Session) -> list[tuple[str, int]]:
    """Each service and version that is still being watched."""
    query = select(ServiceRow.name, GuardRow.version).where(GuardRow.service_id == ServiceRow.id)
    return sorted((name, version) for name, version in session.exec(query.where(GuardRow.state == "watching")))
