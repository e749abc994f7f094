"""The request that the service's paths are given."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from breakerboard.integrations.langchain._member import ChatMember
from breakerboard.integrations.langchain._parsing import ReplyParsing


@dataclass(frozen=True, eq=False, repr=False)
class ChatAsk:
    """All of a call but its messages."""

    members: Mapping[str, ChatMember]
    kwargs: Mapping[str, Any]
    config: RunnableConfig
    watching: tuple[BaseCallbackHandler, ...]
    """The handlers that see the call as a whole."""
    parsing: ReplyParsing | None
    is_async: bool
    is_stream: bool


class ChatMessages(list[BaseMessage]):
    """A list, since that is what the app's `when`, `scorer` and `enqueue` expect, and what the chain copies."""

    ask: ChatAsk
