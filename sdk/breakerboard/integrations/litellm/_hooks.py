"""Wraps the steps of one router's own loop: the request, each group's turn, and each try.

LiteLLM's logging callbacks would not do. They do not say when a request is over, they miss failures in the proxy,
and those that can steer a call do not run for sync ones.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextvars import Context, copy_context
from functools import partial, update_wrapper
from typing import Any, Protocol

from litellm.router_utils import fallback_event_handlers

from breakerboard._concurrency.clock import SYSTEM
from breakerboard._runtime.run_context import open_run
from breakerboard.integrations.litellm import _streams as streams
from breakerboard.integrations.litellm import _turn_hooks as turn_hooks
from breakerboard.integrations.litellm._group_service import GroupService
from breakerboard.integrations.litellm._position import Position, at, position
from breakerboard.integrations.litellm._prices import price
from breakerboard.integrations.litellm._request import RoutedRequest
from breakerboard.integrations.litellm._safety import never_raises

# The router also takes files, batches, searches and live sessions through its fallbacks. Those are not requests.
_MODEL_CALLS = turn_hooks.BLOCKING_CALLS | {
    *("_acompletion", "_aembedding", "_atext_completion", "_aadapter_completion", "aresponses", "anthropic_messages"),
    *("_aimage_generation", "aimage_edit", "_atranscription", "_aspeech", "_arerank", "aocr"),
    *("agenerate_content", "agenerate_content_stream"),
}
# A sync call from a coroutine goes on in a thread that has no context, so what it needs travels in its arguments.
_HANDED_ON = "_breakerboard_handed_on"


def look_up_fallbacks(entries: list[Any], group: str) -> list[Any] | None:
    found: list[Any] | None = fallback_event_handlers.get_fallback_model_group(entries, group)[0]
    return found


class HookOwner(Protocol):
    def service_of(self, model: object) -> GroupService | None: ...

    def name_of(self, model: object) -> str: ...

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
            "async_function_with_retries": turn_hooks.take_turn,
            "make_call": turn_hooks.make_try,
            "_filter_cooldown_deployments": turn_hooks.without_cooling,
            "_update_kwargs_with_deployment": turn_hooks.aim,
            "_stream_retry_budget": turn_hooks.stream_retries,
            "_should_raise_content_policy_error": turn_hooks.is_blocked,
            "_should_raise_anthropic_refusal_error": turn_hooks.is_blocked,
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
        if is_fallback and position.get().turn is None:
            return await original(*args, **kwargs)
        request = None if is_fallback else self._begin(kwargs, context)
        try:
            with at(Position(request)):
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
        if (owner := self.owner) is None or turn_hooks.call_name(kwargs) not in _MODEL_CALLS or is_mirrored:
            return None
        context = copy_context() if context is None else context
        service, run = owner.service_of(kwargs.get("model")), context.run(open_run)
        if service is None and not (run and run.ends < math.inf):
            return None
        return RoutedRequest(service, owner.name_of, context, price, SYSTEM.now())


def _blocking_request(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return original(*args, **kwargs, **{_HANDED_ON: copy_context()})


def _blocking_stream(original: Any, /, *args: Any, **options: Any) -> Any:
    if (request := position.get().request) and "initial_kwargs" in options:
        options["initial_kwargs"][_HANDED_ON] = request
    return original(*args, **options)


async def _fall_back(original: Any, /, *args: Any, **options: Any) -> Any:
    """A stream that fails before it has said anything comes straight here, long after its call returned."""
    request = options.get("kwargs", {}).pop(_HANDED_ON, None) or position.get().request
    if request:
        request.note_error(args[0] if args else options["e"], SYSTEM.now())
    with at(Position(request)):
        reply = await original(*args, **options)
    if request and request.streams_begun:
        _follow(reply, request)
    return reply


@never_raises
def _follow(reply: object, request: RoutedRequest) -> bool:
    if not (streams.is_stream(reply) and streams.follow(reply, request, partial(at, Position(request)))):
        return False
    request.note_in_run(SYSTEM.now())
    return True
