"""Removes a service.

Its row is renamed in one short transaction, which puts all its data out of reach at once. `purge` deletes the data
afterwards, in steps. A service that comes back under the same name starts empty.
"""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import Table
from sqlmodel import Session, col, delete, select

from model.times import to_ms
from store import catalog, import_log, retention
from store.alerts import alert_log, outbox
from store.changes import changelog
from store.engine.database import Store
from store.tables import metadata
from store.tables.catalog import MarkRow, ServiceRow

# No service's name holds a slash.
_REMOVED = "/"
# What was done to the service and said about it, which stays under its name.
_KEPT = ("changes", "guards", "notifications")
# These are read across all services, so they go at once. They are small.
_AT_ONCE = ("reports", "alerts", "silences")
# A target's own values, which an override still in force has to put back.
_KEPT_MARKS = "holds"


def lock(session: Session, service: str) -> None:
    catalog.lock_services(session, [service])
    changelog.lock(session, service)
    alert_log.lock(session, service)
    outbox.lock(session)


def remove(session: Session, service: str, now: datetime) -> None:
    """Needs `lock`. Raises `UnknownService`."""
    connection, tables = session.connection(), metadata().tables
    row = session.get_one(ServiceRow, catalog.service_id(session, service))
    row.name, row.last_seen_ms = f"{_REMOVED}{row.id}/{to_ms(now)}/{service}", 0
    session.flush()
    if kept := [tables[name] for name in _KEPT if _holds(session, tables[name], row.id)]:
        session.add(retired := ServiceRow(name=service, last_seen_ms=0))
        session.flush()
        for table in kept:
            connection.execute(table.update().where(table.c.service_id == row.id).values(service_id=retired.id))
    for name in _AT_ONCE:
        connection.execute(tables[name].delete().where(tables[name].c.service_id == row.id))
    for key in session.exec(select(MarkRow.key).where(col(MarkRow.key).contains(f"/{service}/", autoescape=True))):
        kind, owner, _ = key.split("/", 2)
        if owner == service and kind != _KEPT_MARKS:
            session.exec(delete(MarkRow).where(col(MarkRow.key) == key))
    for import_ in import_log.listed(session, import_log.NOT_UNDONE, service):
        import_.state = "undone"
        import_log.save(session, import_)


def remove_if_empty(session: Session, service: str, now: datetime) -> None:
    """So that a service that only an undone import had named is gone with it."""
    service_id, tables = catalog.service_id(session, service), metadata().tables
    has_data = any(_holds(session, tables[name], service_id) for name in ("names", "rollups", "reports"))
    if not (has_data or import_log.listed(session, import_log.NOT_UNDONE, service)):
        lock(session, service)
        if not any(alert.service == service for alert in alert_log.unended(session)):
            remove(session, service, now)


def purge(store: Store) -> Iterator[int]:
    """Deletes the data of removed services. Yields as `retention.sweep` does."""
    with store.read() as session:
        removed = session.exec(select(ServiceRow).where(col(ServiceRow.name).startswith(_REMOVED))).all()
    for row in removed:
        _, _, removed_ms, service = row.name.split("/")
        for table in metadata().sorted_tables:
            if "service_id" in table.c:
                yield from retention.remove(store, table, table.c.service_id == row.id)
            elif "service" in table.c and (at_ms := table.c.get("arrived_ms", table.c.get("seen_ms"))) is not None:
                old = table.c.service == service, at_ms <= int(removed_ms)
                yield from retention.remove(store, table, *old)
        with store.write() as session:
            session.exec(delete(ServiceRow).where(col(ServiceRow.name) == row.name))


def _holds(session: Session, table: Table, service_id: int) -> bool:
    query = table.select().where(table.c.service_id == service_id).limit(1)
    return session.connection().execute(query).first() is not None
