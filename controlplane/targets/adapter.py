"""What an adapter is: a way to read a target's switches, and to set them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from breakerboard._protocol.reports import BreakerState, Forced

# Ends the warning of a change that was made knowing this.
CALLERS_GET_ERRORS = "callers will get errors"


class TargetError(Exception):
    """The target answered, but not as it should. The text is for the operator."""


class Http(Protocol):
    async def call(
        self, method: str, path: str, params: Mapping[str, str] | None = None, json: object = None
    ) -> tuple[int, bytes]: ...


@dataclass(frozen=True, slots=True)
class TargetBreaker:
    state: BreakerState
    forced: Forced | None
    # For each way in which it can be forced, the values that its switches must have.
    switches: dict[Forced, dict[str, str]]
    danger: str | None = None
    note: str | None = None


@dataclass(frozen=True, slots=True)
class Snapshot:
    breakers: dict[str, TargetBreaker]
    # A switch that is not listed is at `Adapter.neutral`.
    switches: dict[str, str]
    notes: list[str] = field(default_factory=list)


class Adapter(Protocol):
    system: str
    # The value of a switch that forces nothing.
    neutral: str

    async def look(self) -> Snapshot: ...

    async def set(self, switches: Mapping[str, str]) -> None:
        """Raises `TargetError` if the target refuses."""


async def get_object(http: Http, path: str, params: Mapping[str, str] | None = None) -> tuple[int, dict[str, Any]]:
    """The object is empty unless the reply is a 200 that holds one."""
    status, body = await http.call("GET", path, params)
    try:
        value = json.loads(body) if status == 200 else None
    except ValueError:
        value = None
    return status, value if isinstance(value, dict) else {}
