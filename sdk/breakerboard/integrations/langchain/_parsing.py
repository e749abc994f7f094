"""Parses each model's structured reply inside its attempt, so that one that does not parse falls back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextvars import copy_context
from typing import Any, NamedTuple

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from langsmith import tracing_context

from breakerboard.integrations.langchain._member import is_a

_REJECTIONS = ("ValidationError", "LengthFinishReasonError")


class ParsedReply(NamedTuple):
    raw: BaseMessage | None
    """None where the provider's client did the parsing, and raised."""
    value: Any = None
    error: Exception | None = None


class ReplyParsing:
    """For one request. `by_path` has what came of each model's reply."""

    def __init__(self, parsers: Mapping[str, Sequence[Runnable[Any, Any]]], *, offers_tools: bool) -> None:
        self._parsers = parsers
        self._offers_tools = offers_tools
        self.by_path: dict[str, ParsedReply] = {}

    def accepts(self, path: str, message: BaseMessage) -> bool:
        """Whether the reply settles the request. A refusal does, and so does a call of a tool that was offered."""
        try:
            value = copy_context().run(_parse_unseen, self._parsers[path], message)
        except Exception as error:
            if is_a(error, "GraphBubbleUp"):
                raise
            self.by_path[path] = ParsedReply(message, error=error)
            return is_a(error, "ModelRefusalError", "OpenAIRefusalError")
        self.by_path[path] = ParsedReply(message, value)
        return value is not None or (self._offers_tools and bool(getattr(message, "tool_calls", None)))

    def takes(self, path: str, error: Exception) -> bool:
        """Whether the error is the client's way to say that the reply does not parse."""
        if is_rejection := is_a(error, *_REJECTIONS):
            self.by_path[path] = ParsedReply(None, error=error)
        return is_rejection


def _parse_unseen(parsers: Sequence[Runnable[Any, Any]], value: Any) -> Any:
    """The reply may yet lose, so no handler or tracer may see it."""
    for variable, held in copy_context().items():
        if isinstance(held, BaseCallbackHandler):
            variable.set(None)
    with tracing_context(enabled=False):
        for parser in parsers:
            value = parser.invoke(value, {"callbacks": []})
    return value
