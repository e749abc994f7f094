"""Tells the handlers that were given to one model itself about that model's attempts."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar

from langchain_core.callbacks import (
    AsyncCallbackManager,
    AsyncCallbackManagerForLLMRun,
    CallbackManager,
    CallbackManagerForLLMRun,
)
from langchain_core.messages import BaseMessage

from breakerboard._runtime.context import current
from breakerboard.integrations.langchain._member import ChatMember
from breakerboard.integrations.langchain._request import ChatAsk

M = TypeVar("M", CallbackManager, AsyncCallbackManager)


@contextmanager
def own_run(member: ChatMember, ask: ChatAsk, messages: list[BaseMessage]) -> Iterator[CallbackManagerForLLMRun | None]:
    """The block ends the run, unless it raises. None if nobody is to be told."""
    if (manager := _manager(CallbackManager, member, ask)) is None:
        yield None
        return
    (run,) = manager.on_chat_model_start(member.model._serialized, [messages], **_details(member, ask))
    try:
        yield run
    except BaseException as error:
        run.on_llm_error(error)
        raise


@asynccontextmanager
async def own_async_run(
    member: ChatMember, ask: ChatAsk, messages: list[BaseMessage]
) -> AsyncIterator[AsyncCallbackManagerForLLMRun | None]:
    if (manager := _manager(AsyncCallbackManager, member, ask)) is None:
        yield None
        return
    (run,) = await manager.on_chat_model_start(member.model._serialized, [messages], **_details(member, ask))
    try:
        yield run
    except BaseException as error:
        await run.on_llm_error(error)
        raise


def _manager(kind: type[M], member: ChatMember, ask: ChatAsk) -> M | None:
    handlers = [each for each in member.handlers if each not in ask.watching]
    is_shadow = (inside := current.get()) and inside[0].mode == "sampled"
    if not handlers or is_shadow:
        return None
    manager = kind(
        [],
        parent_run_id=getattr(ask.config.get("callbacks"), "parent_run_id", None),
        tags=[*ask.config.get("tags", ()), *member.tags],
        metadata={**ask.config.get("metadata", {}), **member.model._get_ls_params(), **member.metadata},
    )
    # Tracing libraries patch the constructor to add their own handler, which already sees the call as a whole.
    manager.handlers, manager.inheritable_handlers = handlers, []
    return manager


def _details(member: ChatMember, ask: ChatAsk) -> dict[str, Any]:
    return {"invocation_params": member.model._get_invocation_params(**{**member.kwargs, **ask.kwargs})}
