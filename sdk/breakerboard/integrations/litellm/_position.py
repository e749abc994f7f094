"""Where in a request the router's code is. The hooks find their request and turn through it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from breakerboard.integrations.litellm._request import RoutedRequest
from breakerboard.integrations.litellm._turn import GroupTurn


class Position(NamedTuple):
    request: RoutedRequest | None = None
    turn: GroupTurn | None = None


_NOWHERE = Position()
position: ContextVar[Position] = ContextVar("breakerboard litellm", default=_NOWHERE)


@contextmanager
def at(place: Position) -> Iterator[None]:
    token = position.set(place)
    try:
        yield
    finally:
        position.reset(token)


def current_turn() -> GroupTurn | None:
    """Also between the router's calls, since a stream in Anthropic's format retries by itself while it is read."""
    request, turn = position.get()
    return turn or (request.open_turn if request else None)
