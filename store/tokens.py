"""Access tokens. Only a token's digest is kept."""

from __future__ import annotations

import hashlib
import json
import secrets
from dataclasses import dataclass
from datetime import datetime

from sqlmodel import Session, col, select

from model.errors import StoreError
from model.times import from_ms, to_ms
from store.engine import dialect
from store.tables.control import TokenRow


@dataclass(frozen=True, slots=True)
class Token:
    digest: str
    name: str
    role: str
    # None stands for every service.
    services: frozenset[str] | None
    created_at: datetime
    revoked_at: datetime | None


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create(session: Session, name: str, role: str, services: list[str] | None, now: datetime) -> str:
    """Returns the token, which cannot be read again."""
    dialect.lock(session, "tokens")
    if _in_use(session, name):
        raise StoreError(f"a token named {name!r} exists; revoke it first, or choose another name")
    secret = f"bb_{secrets.token_urlsafe(32)}"
    limited_to = json.dumps(sorted(services)) if services else None
    session.add(
        TokenRow(
            digest=digest_of(secret), name=name, role=role, services=limited_to, created_ms=to_ms(now), revoked_ms=None
        )
    )
    return secret


def revoke(session: Session, name: str, now: datetime) -> None:
    """The row stays, so that revoking the last token does not switch sign-in off."""
    row = _in_use(session, name)
    if row is None:
        raise StoreError(f"no token in use is named {name!r}")
    row.revoked_ms = to_ms(now)


def every(session: Session) -> list[Token]:
    """Oldest first, the revoked ones too."""
    return [
        Token(
            row.digest,
            row.name,
            row.role,
            None if row.services is None else frozenset(json.loads(row.services)),
            from_ms(row.created_ms),
            None if row.revoked_ms is None else from_ms(row.revoked_ms),
        )
        for row in session.exec(select(TokenRow).order_by(col(TokenRow.created_ms)))
    ]


def _in_use(session: Session, name: str) -> TokenRow | None:
    return session.exec(select(TokenRow).where(TokenRow.name == name, col(TokenRow.revoked_ms).is_(None))).first()
