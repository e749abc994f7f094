"""Roles, what each may do, and what people sign in with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, get_args

import msgspec

from model.errors import Refused

Role = Literal["app", "viewer", "operator"]
ROLES: tuple[Role, ...] = get_args(Role)
Action = Literal["send", "read", "change"]
_ALLOWED: dict[str, tuple[Action, ...]] = {
    "app": ("send",),
    "viewer": ("read",),
    "operator": ("send", "read", "change"),
}
_NEEDS = {"send": "the app role", "read": "the viewer or operator role", "change": "the operator role"}


@dataclass(frozen=True, slots=True)
class Identity:
    name: str
    role: str
    # None stands for every service.
    services: frozenset[str] | None = None
    # False on a server with no sign-in, where the name is only what the caller says.
    signed_in: bool = True

    def may(self, action: Action, service: str | None = None) -> bool:
        return action in _ALLOWED.get(self.role, ()) and (service is None or self.covers(service))

    def covers(self, service: str) -> bool:
        return self.services is None or service in self.services

    def actor(self, claimed: str | None) -> str:
        """The name to record. A caller's own claim counts only on a server with no sign-in."""
        return self.name if self.signed_in else claimed or self.name

    def require(self, action: Action, service: str | None = None) -> None:
        if not self.may(action):
            raise Refused("forbidden", f"this needs {_NEEDS[action]}, and {self.name} has the {self.role} role")
        if service is not None and not self.covers(service):
            raise Refused("forbidden", f"{self.name} has no access to the service {service[:200]!r}")


LOCAL = Identity("local", "operator", signed_in=False)
# The actor of what the server does by itself.
SERVER = Identity("Breakerboard", "operator")
AUTOPILOT_ITSELF = Identity("Autopilot", "operator")

# What an OIDC provider says about a person.
Claims = dict[str, Any]


class TokenCredential(msgspec.Struct, frozen=True, tag="token"):
    digest: str

    @property
    def holder(self) -> tuple[str, ...]:
        return (self.digest,)


class OidcCredential(msgspec.Struct, frozen=True, tag="oidc"):
    claims: Claims
    # The provider asks for it at sign-out.
    id_token: str

    @property
    def holder(self) -> tuple[str, ...]:
        return self.claims["iss"], self.claims["sub"]


Credential = TokenCredential | OidcCredential
