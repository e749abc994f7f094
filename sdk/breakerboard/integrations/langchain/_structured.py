"""What `with_structured_output` gives."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig

from breakerboard._answer import NoAnswer
from breakerboard._service import Service
from breakerboard.integrations.langchain._carried import MEMBERS, PARSING, carry
from breakerboard.integrations.langchain._member import ChatMember
from breakerboard.integrations.langchain._parsing import ParsedReply, ReplyParsing
from breakerboard.integrations.langchain._replies import stamped


class StructuredFallbacks(Runnable[LanguageModelInput, Any]):
    """A reply can be judged only once it is whole, so its `stream` gives one value."""

    def __init__(
        self,
        model: BaseChatModel,
        service: Service[Any, Any],
        members: Mapping[str, ChatMember],
        schema: object,
        options: Mapping[str, Any],
        *,
        include_raw: bool,
    ) -> None:
        bound = {path: member.with_schema(schema, options) for path, member in members.items()}
        self.name = "StructuredOutput"
        self.service = service
        self._model = model
        self._members = {path: member for path, (member, _) in bound.items()}
        self._parsers = {path: parsers for path, (_, parsers) in bound.items()}
        self._offers_tools = bool(options.get("tools"))
        self._include_raw = include_raw

    @property
    def InputType(self) -> Any:
        return self._model.InputType

    @property
    def OutputType(self) -> Any:
        parsers = next(iter(self._parsers.values()))
        return dict[str, Any] if self._include_raw or not parsers else parsers[-1].OutputType

    def invoke(self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._call_with_config(partial(self._invoke, kwargs), input, config)

    async def ainvoke(self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._acall_with_config(partial(self._ainvoke, kwargs), input, config)

    def _invoke(self, kwargs: dict[str, Any], input: LanguageModelInput, config: RunnableConfig) -> Any:
        parsing, bound = self._begin()
        try:
            reply = _answered(parsing, self._model.invoke(input, config, **kwargs, **bound))
        except NoAnswer as refusal:
            reply = self._last_unparsed(parsing, refusal)
        return self._output(reply)

    async def _ainvoke(self, kwargs: dict[str, Any], input: LanguageModelInput, config: RunnableConfig) -> Any:
        parsing, bound = self._begin()
        try:
            reply = _answered(parsing, await self._model.ainvoke(input, config, **kwargs, **bound))
        except NoAnswer as refusal:
            reply = self._last_unparsed(parsing, refusal)
        return self._output(reply)

    def _begin(self) -> tuple[ReplyParsing, dict[str, Any]]:
        parsing = ReplyParsing(self._parsers, offers_tools=self._offers_tools)
        return parsing, carry(MEMBERS, self._members) | carry(PARSING, parsing)

    def _last_unparsed(self, parsing: ReplyParsing, refusal: NoAnswer) -> ParsedReply:
        """If some model replied, the app gets what that model alone would have given it."""
        for attempt in reversed(refusal.attempts):
            if attempt.cause == "empty" and (reply := parsing.by_path.get(attempt.path)):
                if reply.raw is None:
                    return reply
                degraded = attempt.path != next(iter(self._members))
                raw = stamped(
                    reply.raw, path=attempt.path, request_id=refusal.request_id, degraded=degraded, notice=None
                )
                return reply._replace(raw=raw)
        raise refusal

    def _output(self, reply: ParsedReply) -> Any:
        if self._include_raw and reply.raw is not None:
            return {"raw": reply.raw, "parsed": reply.value, "parsing_error": reply.error}
        if reply.error:
            raise reply.error
        return reply.value


def _answered(parsing: ReplyParsing, message: BaseMessage) -> ParsedReply:
    return parsing.by_path[message.response_metadata["breakerboard"]["path"]]._replace(raw=message)
