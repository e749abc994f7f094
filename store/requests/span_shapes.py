"""The names and attribute keys of the spans that services have sent lately."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from datetime import timedelta

from msgspec import Struct
from msgspec.structs import asdict, replace
from sqlalchemy import tuple_
from sqlmodel import Session, col, delete, select

from model.records import Origin
from store.engine import dialect
from store.tables.catalog import ServiceRow
from store.tables.traces import SpanShapeRow
from store.tables.traffic import RequestRow

KEPT = timedelta(days=1)
MOST_OF_A_SERVICE = 20
MOST = 500
MOST_KEYS = 60
# "Last seen" is not worth a write with every export.
_TOUCH_MS = 60_000


class SpanShape(Struct, frozen=True):
    service: str
    name: str
    matched: bool
    is_model_call: bool
    attribute_keys: tuple[str, ...]
    # A digest of the rules that it was tried against.
    rules: str
    seen_ms: int

    @property
    def key(self) -> tuple[str, str, bool]:
        return self.service, self.name, self.matched


def every(session: Session) -> list[SpanShape]:
    table = dialect.table_of(SpanShapeRow)
    rows = session.connection().execute(table.select()).mappings()
    return [
        SpanShape(**{**row, "attribute_keys": tuple(filter(None, row["attribute_keys"].split("\n")))}) for row in rows
    ]


def changes(session: Session, seen: Iterable[SpanShape], now_ms: int) -> tuple[list[SpanShape], list[SpanShape]]:
    """What to write and what to remove, so that these are noted and the limits hold."""
    stored = {shape.key: shape for shape in every(session)}
    shapes = stored | {shape.key: _merged(stored.get(shape.key), shape) for shape in seen}
    kept: dict[tuple[str, str, bool], SpanShape] = {}
    counts: Counter[tuple[str, bool]] = Counter()

    def worth(shape: SpanShape) -> tuple[bool, bool, bool, int]:
        """Names with ids in them are endless. They must not crowd out model calls, or keep the list changing."""
        is_steady = shape.key in stored and now_ms - shape.seen_ms < 10 * _TOUCH_MS
        return shape.is_model_call, shape.matched, is_steady, shape.seen_ms

    for shape in sorted(shapes.values(), key=worth, reverse=True):
        is_fresh = now_ms - shape.seen_ms <= KEPT.total_seconds() * 1000
        if is_fresh and len(kept) < MOST and counts[shape.service, shape.matched] < MOST_OF_A_SERVICE:
            kept[shape.key] = shape
            counts[shape.service, shape.matched] += 1
    written = [shape for key, shape in kept.items() if shape != stored.get(key)]
    return written, [shape for key, shape in stored.items() if key not in kept]


def note(session: Session, seen: Sequence[SpanShape], now_ms: int) -> None:
    dialect.lock(session, "span shapes")
    written, removed = changes(session, seen, now_ms)
    if removed:
        key = tuple_(*dialect.table_of(SpanShapeRow).primary_key)
        session.connection().execute(delete(SpanShapeRow).where(key.in_([shape.key for shape in removed])))
    rows = [asdict(shape) | {"attribute_keys": "\n".join(shape.attribute_keys)} for shape in written]
    dialect.upsert(session, SpanShapeRow, rows, "is_model_call", "attribute_keys", "rules", "seen_ms")


def sending_records(session: Session, services: Collection[str], since_ms: int) -> set[str]:
    """Those of the services whose requests come as records, such as the SDK's."""
    sent = select(RequestRow.time_ms).where(
        RequestRow.service_id == ServiceRow.id,
        RequestRow.kind == "request",
        RequestRow.time_ms >= since_ms,
        RequestRow.origin == Origin.RECORDS.value,
        ~col(RequestRow.imported),
    )
    named = dialect.one_of(session, col(ServiceRow.name), list(services))
    return set(session.exec(select(ServiceRow.name).where(named, sent.exists())))


def _merged(old: SpanShape | None, new: SpanShape) -> SpanShape:
    """Spans of one name differ in their keys, as a failed call does from a good one."""
    if old is None or old.rules != new.rules:
        return new
    keys = (*old.attribute_keys, *(key for key in new.attribute_keys if key not in old.attribute_keys))
    return replace(
        old,
        is_model_call=old.is_model_call or new.is_model_call,
        attribute_keys=tuple(sorted(keys[:MOST_KEYS])),
        seen_ms=new.seen_ms if new.seen_ms - old.seen_ms >= _TOUCH_MS else old.seen_ms,
    )
