"""The hooks within one group's turn. They have it obey its override and its limits, and note how each try ends.

Each takes the router's own method, and then that method's arguments.
"""

from __future__ import annotations

import asyncio
import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import litellm

from breakerboard._concurrency.clock import SYSTEM
from breakerboard.integrations.litellm import _streams as streams
from breakerboard.integrations.litellm._blocking import in_thread
from breakerboard.integrations.litellm._groups import seconds
from breakerboard.integrations.litellm._position import Position, at, current_turn, position
from breakerboard.integrations.litellm._request import RoutedRequest
from breakerboard.integrations.litellm._safety import never_raises
from breakerboard.integrations.litellm._turn import GroupTurn

# LiteLLM's own timeout gets this long to fire first, so that its logs and cooldowns see the miss.
GRACE_S = 0.05
BLOCKING_CALLS = frozenset({"_completion", "_embedding", "_image_generation"})


def call_name(kwargs: Mapping[str, Any]) -> str:
    return getattr(kwargs.get("original_generic_function") or kwargs.get("original_function"), "__name__", "")


async def take_turn(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    request = position.get().request
    if request is None or (turn := request.begin_turn(kwargs.get("model"), SYSTEM.now())) is None:
        return await original(*args, **kwargs)
    turn.call = call_name(kwargs)
    timer = asyncio.timeout(_left_s(turn))
    try:
        if turn.forced == "open":
            turn.cause = "forced_open"
            why = f"An operator has taken {turn.path} out of use in Breakerboard"
            raise litellm.ServiceUnavailableError(why, llm_provider="", model=turn.path)
        if SYSTEM.now() >= turn.until:
            raise _cut_off(turn)
        async with timer:
            with at(Position(request, turn)):
                return await original(*args, **kwargs)
    except Exception as error:
        turn.ended = SYSTEM.now()
        if timer.expired():
            raise _cut_off(turn) from None
        if turn.cause is None:
            _note_failure(request, turn, error)
        raise


async def make_try(original: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    request, turn = position.get()
    if turn is None:
        return await original(function, *args, **kwargs)
    if SYSTEM.now() >= turn.until:
        raise _cut_off(turn)
    if turn.call in BLOCKING_CALLS and turn.until < math.inf:
        function = partial(in_thread, function)
    turn.is_calling = True
    try:
        reply = await original(function, *args, **kwargs)
        if turn.until < math.inf and streams.is_stream(reply):
            await streams.read_ahead(reply)
    except Exception as error:
        _note_failure(request, turn, error)
        raise
    _note_reply(turn, reply)
    return reply


def without_cooling(original: Any, /, healthy_deployments: Any, *args: Any, **kwargs: Any) -> Any:
    turn = position.get().turn
    return healthy_deployments if turn and turn.forced == "closed" else original(healthy_deployments, *args, **kwargs)


def aim(original: Any, /, deployment: Any, kwargs: dict[str, Any], *args: Any, **options: Any) -> Any:
    if (turn := current_turn()) is None:
        return original(deployment, kwargs, *args, **options)
    names = ("timeout", "request_timeout", "stream_timeout") if kwargs.get("stream") else ("timeout", "request_timeout")
    asked = [kwargs.get(name) for name in names]
    result = original(deployment, kwargs, *args, **options)
    if turn.until < math.inf:
        _limit(turn, kwargs, asked)
    # The client of an embedding tries several times, each with the whole timeout.
    turn.aim_at(deployment, None if "embedding" in turn.call else seconds(kwargs.get("timeout")))
    return result


def stream_retries(original: Any, error: Exception, /, *args: Any, **options: Any) -> Any:
    """How often a stream in Anthropic's format may be tried again, and whether a policy says so."""
    if turn := current_turn():
        _note_failure(None, turn, error)
        if SYSTEM.now() >= turn.until:
            return 0, False
    return original(error, *args, **options)


def is_blocked(original: Any, /, *args: Any, **options: Any) -> Any:
    """The router turns a reply that a content filter ended into an error. The provider bills it all the same."""
    verdict = original(*args, **options)
    if verdict and (turn := position.get().turn):
        never_raises(turn.usage.read_whole)(options.get("response"))
    return verdict


@never_raises
def _limit(turn: GroupTurn, kwargs: dict[str, Any], asked: list[Any]) -> None:
    """A live deadline replaces a timeout that was the path's deadline. Those for each try stay, as a caller's does."""
    if turn.deadline_s < math.inf:
        kwargs["timeout"] = _shortest(turn.deadline_s, *(asked if turn.in_code_s else [kwargs.get("timeout")]))
    # So that a sync call that is cut off gives its thread back. A stream's timeout would limit its pauses too.
    left_s = turn.rough_left_s(SYSTEM.now())
    if turn.call in BLOCKING_CALLS and not kwargs.get("stream") and left_s == _shortest(left_s, kwargs.get("timeout")):
        kwargs["timeout"] = left_s
        if turn.cut_cause == "budget":
            # The caller's haste is no reason to cool a deployment down.
            kwargs["client_side_timeout"] = True


def _shortest(*timeouts: Any) -> float:
    return min(filter(None, map(seconds, timeouts)))


def _left_s(turn: GroupTurn) -> float | None:
    return None if turn.until == math.inf else turn.until + (turn.cut_cause == "deadline") * GRACE_S - SYSTEM.now()


def _cut_off(turn: GroupTurn) -> Exception:
    turn.cut_off()
    error: Exception = litellm.Timeout(
        f"{turn.path} passed its {turn.cut_cause} in Breakerboard", model=turn.path, llm_provider=""
    )
    return error


@never_raises
def _note_failure(request: RoutedRequest | None, turn: GroupTurn, error: Exception) -> None:
    is_cooling = bool(request and request.service and request.service.groups.state(turn.path) == "open")
    turn.fail_try(error, SYSTEM.now(), is_cooling=is_cooling)


@never_raises
def _note_reply(turn: GroupTurn, reply: object) -> None:
    turn.cause, turn.is_calling = None, False
    if streams.is_stream(reply):
        # LiteLLM has read a chat stream's first chunk. The others may not even have called their provider.
        if isinstance(reply, litellm.CustomStreamWrapper):
            turn.first_chunk_at = SYSTEM.now()
        turn.usage.note_cache(reply)
    else:
        turn.ended = SYSTEM.now()
        turn.usage.read_whole(reply)
