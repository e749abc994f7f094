"""Wraps the steps of one router's own loop: the request, each group's turn, and each try.

LiteLLM's logging callbacks would not do. They do not say when a request is over, they miss failures in the proxy,
and those that can steer a call do not run for sync ones.
"""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from functools import partial, update_wrapper
from typing import Any, NamedTuple, Protocol

import litellm
from litellm.router_utils import fallback_event_handlers

from breakerboard._concurrency.clock import SYSTEM
from breakerboard.integrations.litellm import _streams as streams
from breakerboard.integrations.litellm._blocking import in_thread
from breakerboard.integrations.litellm._group_service import GroupService
from breakerboard.integrations.litellm._prices import price
from breakerboard.integrations.litellm._request import RoutedRequest
from breakerboard.integrations.litellm._safety import never_raises
from breakerboard.integrations.litellm._turn import GroupTurn

# LiteLLM's own timeout gets this long to fire first, so that its logs and cooldowns see the miss.
GRACE_S = 0.05
# The router also takes files, batches, searches and live sessions through its fallbacks. Those are not requests.
_BLOCKING_CALLS = frozenset({"_completion", "_embedding", "_image_generation"})
_MODEL_CALLS = _BLOCKING_CALLS | {
    *("_acompletion", "_aembedding", "_atext_completion", "_aadapter_completion", "aresponses", "anthropic_messages"),
    *("_aimage_generation", "aimage_edit", "_atranscription", "_aspeech", "_arerank", "aocr"),
    *("agenerate_content", "agenerate_content_stream"),
}
# A sync call from a coroutine goes on in a thread that has no context, so what it needs travels in its arguments.
_HANDED_ON = "_breakerboard_handed_on"


class _Position(NamedTuple):
    """Where in a request the router's code is."""

    request: RoutedRequest | None = None
    turn: GroupTurn | None = None


_NOWHERE = _Position()
_position: ContextVar[_Position] = ContextVar("breakerboard litellm", default=_NOWHERE)


@contextmanager
def _at(position: _Position) -> Iterator[None]:
    token = _position.set(position)
    try:
        yield
    finally:
        _position.reset(token)


def look_up_fallbacks(entries: list[Any], group: str) -> list[Any] | None:
    found: list[Any] | None = fallback_event_handlers.get_fallback_model_group(entries, group)[0]
    return found


class HookOwner(Protocol):
    def service_of(self, model: object) -> GroupService | None: ...

    def close(self) -> None: ...


class RouterHooks:
    """Each hook takes the router's own method, and then that method's arguments.

    They stay for the router's life, since a request under way needs them. With no owner they begin no other.
    """

    def __init__(self, router: Any) -> None:
        self.owner: HookOwner | None = None
        hooks: dict[str, Callable[..., Any]] = {
            "function_with_fallbacks": _blocking_request,
            "async_function_with_fallbacks": self._request,
            "async_function_with_retries": _turn,
            "make_call": _try,
            "_filter_cooldown_deployments": _without_cooling,
            "_update_kwargs_with_deployment": _aim,
            "_completion_streaming_iterator": _blocking_stream,
            "async_function_with_fallbacks_common_utils": _fall_back,
            "discard": self._discard,
        }
        needed = [(router, name) for name in hooks]
        needed += [(fallback_event_handlers, name) for name in ("AttemptedFallbackTargets", "get_fallback_model_group")]
        self.lacking = next((name for holder, name in needed if not hasattr(holder, name)), None)
        """A part of LiteLLM that the hooks need and this release does not have. Then none is installed."""
        for name, hook in () if self.lacking else hooks.items():
            original = getattr(router, name)
            setattr(router, name, update_wrapper(partial(hook, original), original))

    def _discard(self, original: Any, /) -> None:
        if self.owner:
            self.owner.close()
        original()

    async def _request(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The router comes through here again for each fallback, with the groups that it has tried."""
        context = kwargs.pop(_HANDED_ON, None)
        is_fallback = isinstance(kwargs.get("attempted_targets"), fallback_event_handlers.AttemptedFallbackTargets)
        if is_fallback and _position.get().turn is None:
            return await original(*args, **kwargs)
        request = None if is_fallback else self._begin(kwargs, context)
        try:
            with _at(_Position(request)):
                reply = await original(*args, **kwargs)
        except Exception as error:
            if request:
                request.note_error(error, SYSTEM.now())
                request.finish(SYSTEM.now(), error)
            raise
        if request and not _follow(reply, request):
            request.finish(SYSTEM.now())
        return reply

    @never_raises
    def _begin(self, kwargs: Mapping[str, Any], context: Context | None) -> RoutedRequest | None:
        is_mirrored = (kwargs.get("metadata") or {}).get("is_silent_experiment") is True
        if (owner := self.owner) is None or _call_name(kwargs) not in _MODEL_CALLS or is_mirrored:
            return None
        if (service := owner.service_of(kwargs.get("model"))) is None:
            return None
        return RoutedRequest(service, copy_context() if context is None else context, price, SYSTEM.now())


async def _turn(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    request = _position.get().request
    if request is None or (turn := request.begin_turn(kwargs.get("model"), SYSTEM.now())) is None:
        return await original(*args, **kwargs)
    turn.is_blocking = _call_name(kwargs) in _BLOCKING_CALLS
    timer = asyncio.timeout(_left_s(turn))
    try:
        if turn.forced == "open":
            turn.cause = "forced_open"
            why = f"An operator has taken {turn.path} out of use in Breakerboard"
            raise litellm.ServiceUnavailableError(why, llm_provider="", model=turn.path)
        if SYSTEM.now() >= turn.until:
            raise _cut_off(turn)
        async with timer:
            with _at(_Position(request, turn)):
                return await original(*args, **kwargs)
    except Exception as error:
        turn.ended = SYSTEM.now()
        if timer.expired():
            raise _cut_off(turn) from None
        if turn.cause is None:
            _note_failure(request, turn, error)
        raise


def _blocking_request(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return original(*args, **kwargs, **{_HANDED_ON: copy_context()})


async def _try(original: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    request, turn = _position.get()
    if turn is None:
        return await original(function, *args, **kwargs)
    if SYSTEM.now() >= turn.until:
        raise _cut_off(turn)
    if turn.is_blocking and turn.until < math.inf:
        function = partial(in_thread, function)
    turn.is_calling = True
    try:
        reply = await original(function, *args, **kwargs)
    except Exception as error:
        _note_failure(request, turn, error)
        raise
    _note_reply(turn, reply)
    return reply


def _without_cooling(original: Any, /, healthy_deployments: Any, *args: Any, **kwargs: Any) -> Any:
    turn = _position.get().turn
    return healthy_deployments if turn and turn.forced == "closed" else original(healthy_deployments, *args, **kwargs)


def _aim(original: Any, /, deployment: Any, kwargs: dict[str, Any], *args: Any, **options: Any) -> Any:
    request, turn = _position.get()
    # A stream in Anthropic's format retries by itself, while it is read.
    if (turn := turn or (request.open_turn if request else None)) is None:
        return original(deployment, kwargs, *args, **options)
    names = ("timeout", "request_timeout", "stream_timeout") if kwargs.get("stream") else ("timeout", "request_timeout")
    asked = [kwargs.get(name) for name in names]
    result = original(deployment, kwargs, *args, **options)
    turn.aim_at(deployment)
    if turn.until < math.inf:
        _limit(turn, kwargs, asked)
    return result


@never_raises
def _limit(turn: GroupTurn, kwargs: dict[str, Any], asked: list[Any]) -> None:
    """A live deadline replaces the timeouts in the router's config. A caller's own can still shorten it."""
    if turn.deadline_s < math.inf:
        kwargs["timeout"] = _shortest(turn.deadline_s, *asked)
    # So that a sync call that is cut off gives its thread back.
    if turn.is_blocking and (left_s := turn.rough_left_s(SYSTEM.now())) == _shortest(left_s, kwargs.get("timeout")):
        kwargs["timeout"] = left_s
        if turn.cut_cause == "budget":
            # The caller's haste is no reason to cool a deployment down.
            kwargs["client_side_timeout"] = True


def _shortest(*timeouts: Any) -> float:
    return min(each for each in timeouts if isinstance(each, int | float) and each > 0)


def _blocking_stream(original: Any, /, *args: Any, **options: Any) -> Any:
    if (request := _position.get().request) and "initial_kwargs" in options:
        options["initial_kwargs"][_HANDED_ON] = request
    return original(*args, **options)


async def _fall_back(original: Any, /, *args: Any, **options: Any) -> Any:
    """A stream that fails before it has said anything comes straight here, long after its call returned."""
    request = options.get("kwargs", {}).pop(_HANDED_ON, None) or _position.get().request
    if request:
        request.note_error(args[0] if args else options["e"], SYSTEM.now())
    with _at(_Position(request)):
        reply = await original(*args, **options)
    if request and request.streams_begun:
        _follow(reply, request)
    return reply


def _call_name(kwargs: Mapping[str, Any]) -> str:
    return getattr(kwargs.get("original_generic_function") or kwargs.get("original_function"), "__name__", "")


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
    is_cooling = request is not None and request.service.groups.state(turn.path) == "open"
    turn.fail_try(error, SYSTEM.now(), is_cooling=is_cooling)


@never_raises
def _note_reply(turn: GroupTurn, reply: object) -> None:
    turn.cause, turn.is_calling = None, False
    if streams.is_stream(reply):
        turn.first_chunk_at = SYSTEM.now()
        turn.usage.note_cache(reply)
    else:
        turn.ended = SYSTEM.now()
        turn.usage.read_whole(reply)


@never_raises
def _follow(reply: object, request: RoutedRequest) -> bool:
    if not (streams.is_stream(reply) and streams.follow(reply, request, partial(_at, _Position(request)))):
        return False
    request.note_in_run(SYSTEM.now())
    return True
