"""The silences. One that is ended early stays, with that time as its expiry."""

from __future__ import annotations

from datetime import datetime

import msgspec
from sqlmodel import Session, col, select

from model.alerts import Silence
from model.times import to_ms
from store import catalog
from store.engine import dialect
from store.tables.alerts import SilenceRow

_decode = msgspec.json.Decoder(Silence).decode


def save(session: Session, silence: Silence) -> None:
    row = {
        "service_id": catalog.service_id(session, silence.service),
        "id": silence.id,
        "expires_ms": to_ms(silence.expires_at),
        "body": msgspec.json.encode(silence),
    }
    dialect.upsert(session, SilenceRow, [row], "expires_ms", "body")


def in_force(session: Session, now: datetime, service: str | None = None) -> list[Silence]:
    """The first to expire first."""
    query = select(SilenceRow.body).where(SilenceRow.expires_ms > to_ms(now))
    if service is not None:
        query = query.where(SilenceRow.service_id == catalog.service_id(session, service))
    return [_decode(body) for body in session.exec(query.order_by(col(SilenceRow.expires_ms)))]
