"""Turns a token, or the claims of a single sign-on, into an identity."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from model.access import LOCAL, Identity, Role
from model.errors import Refused
from store import tokens
from store.engine.database import Store

# How long a new or revoked token can go unnoticed.
_FRESH_S = 0.1


@dataclass(frozen=True, slots=True)
class Grant:
    """A role for the people whose ID token has `claim` equal to, or holding, `value`."""

    claim: str
    value: str
    role: Role
    services: frozenset[str] | None = None

    def fits(self, claims: Mapping[str, object]) -> bool:
        held = claims.get(self.claim)
        if self.claim == "email":
            # Some providers let people claim any address.
            verified = claims.get("email_verified") not in (False, "false")
            return verified and isinstance(held, str) and held.lower() == self.value.lower()
        return self.value in held if isinstance(held, list | tuple) else held == self.value


def identity_from_claims(claims: Mapping[str, object], grants: Sequence[Grant]) -> Identity:
    """The first grant that fits decides."""
    name = str(claims.get("email") or claims.get("preferred_username") or claims.get("sub"))
    for grant in grants:
        if grant.fits(claims):
            return Identity(name, grant.role, grant.services)
    raise Refused("forbidden", f"{name} has no role here; ask for one in the server's oidc.roles")


class Authenticator:
    """Turns a token into an identity. Until the first token is made, and without OIDC, everyone is `LOCAL`."""

    def __init__(self, store: Store, *, has_oidc: bool = False) -> None:
        self._store = store
        self._has_oidc = has_oidc
        self._tokens: dict[str, tokens.Token] = {}
        self._read_at = float("-inf")
        self._refreshing: asyncio.Task[None] | None = None

    @property
    def is_fresh(self) -> bool:
        """Whether the other methods would answer without reading the store."""
        return time.monotonic() - self._read_at < _FRESH_S

    def refresh(self) -> None:
        started = time.monotonic()
        with self._store.read() as session:
            self._tokens = {token.digest: token for token in tokens.every(session)}
        self._read_at = started

    async def freshened(self) -> Authenticator:
        """Callers share one reading, or a busy server would slow down further with a reading for each request."""
        if not self.is_fresh:
            if self._refreshing is None or self._refreshing.done():
                self._refreshing = asyncio.create_task(asyncio.to_thread(self.refresh))
            await asyncio.shield(self._refreshing)
        return self

    @property
    def needs_sign_in(self) -> bool:
        """As of the last `refresh`."""
        return self._has_oidc or bool(self._tokens)

    def identify(self, secret: str | None) -> Identity:
        """As of the last `refresh`."""
        if not self.needs_sign_in:
            return LOCAL
        if not secret:
            raise Refused("unauthenticated", "this server needs a token: send Authorization: Bearer TOKEN")
        token = self._tokens.get(tokens.digest_of(secret))
        if token is None or token.revoked_at is not None:
            raise Refused("unauthenticated", "the token is unknown or has been revoked")
        return Identity(token.name, token.role, token.services)
