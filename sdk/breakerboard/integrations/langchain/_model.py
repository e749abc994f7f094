"""The chat model that the app sees. Each call is one run for LangChain, and one request for the service."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel, LangSmithParams, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from pydantic import Field, SkipValidation

from breakerboard._answer import Answer
from breakerboard._service import Service
from breakerboard._streaming.stream import AsyncStream, Stream
from breakerboard.integrations.langchain._carried import CONFIG, MEMBERS, PARSING, carried, carry, for_the_models
from breakerboard.integrations.langchain._member import ChatMember, handlers_in
from breakerboard.integrations.langchain._replies import commits, stamped
from breakerboard.integrations.langchain._request import ChatAsk, ChatMessages
from breakerboard.integrations.langchain._structured import StructuredFallbacks


class FallbackChatModel(BaseChatModel):
    """What `with_fallbacks` gives. `service` is the `Service` behind it, which its bound copies share."""

    service: SkipValidation[Service[Any, Any]] = Field(exclude=True, repr=False)
    members: SkipValidation[Mapping[str, ChatMember]] = Field(exclude=True)
    streaming: bool = False

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[LanguageModelInput, AIMessage]:
        """Each model binds the tools in its own provider's format."""
        tools = list(tools)
        members = {path: member.with_tools(tools, kwargs) for path, member in self.members.items()}
        # LangGraph reads `tools` to tell whether a model has them already.
        shown = {"tools": formatted} if (formatted := _first(members).kwargs.get("tools")) else {}
        return self.bind(**shown, **carry(MEMBERS, members))

    def with_structured_output(
        self, schema: Any = None, *, include_raw: bool = False, **kwargs: Any
    ) -> Runnable[LanguageModelInput, Any]:
        """Each model is bound and parsed in its own provider's way, and a reply that does not parse falls back."""
        unstreamed = self.model_copy(update={"disable_streaming": True})
        return StructuredFallbacks(unstreamed, self.service, self.members, schema, kwargs, include_raw=include_raw)

    def invoke(self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        return super().invoke(input, config, **_with_config(kwargs, config))

    async def ainvoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AIMessage:
        return await super().ainvoke(input, config, **_with_config(kwargs, config))

    def stream(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[AIMessageChunk]:
        return super().stream(input, config, **_with_config(kwargs, config))

    def astream(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[AIMessageChunk]:
        return super().astream(input, config, **_with_config(kwargs, config))

    def stream_events(self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return super().stream_events(input, config, **_with_config(kwargs, config))

    def astream_events(self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return super().astream_events(input, config, **_with_config(kwargs, config))

    def get_token_ids(self, text: str) -> list[int]:
        return _first(self.members).model.get_token_ids(text)

    def get_num_tokens(self, text: str) -> int:
        return _first(self.members).model.get_num_tokens(text)

    def get_num_tokens_from_messages(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> int:
        return _first(self.members).model.get_num_tokens_from_messages(messages, *args, **kwargs)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        request, options = self._request(messages, stop, kwargs, is_async=False, is_stream=False)
        return _result(self.service.call(request, **options))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        request, options = self._request(messages, stop, kwargs, is_async=True, is_stream=False)
        return _result(await self.service.acall(request, **options))

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        request, options = self._request(messages, stop, kwargs, is_async=False, is_stream=True)
        with self.service.stream(request, commit_on=commits, **options) as stream:
            yield _opening(next(stream), stream)
            yield from stream

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        request, options = self._request(messages, stop, kwargs, is_async=True, is_stream=True)
        async with self.service.astream(request, commit_on=commits, **options) as stream:
            yield _opening(await anext(stream), stream)
            async for chunk in stream:
                yield chunk

    def _request(
        self, messages: list[BaseMessage], stop: list[str] | None, kwargs: dict[str, Any], **style: bool
    ) -> tuple[ChatMessages, dict[str, Any]]:
        config = carried(kwargs, CONFIG) or ensure_config()
        watching = handlers_in(config.get("callbacks")) + handlers_in(self.callbacks)
        members, for_all = self._split(stop, kwargs)
        request = ChatMessages(messages)
        request.ask = ChatAsk(members, for_all, config, watching, carried(kwargs, PARSING), **style)
        return request, _call_options(config)

    def _split(self, stop: list[str] | None, kwargs: dict[str, Any]) -> tuple[Mapping[str, ChatMember], dict[str, Any]]:
        """The models as they are bound for this call, and the keywords that go to all of them."""
        members, for_all = carried(kwargs, MEMBERS) or self.members, for_the_models(kwargs)
        if MEMBERS in kwargs and for_all.get("tools") == _first(members).kwargs.get("tools"):
            for_all.pop("tools", None)
        return members, for_all if stop is None else for_all | {"stop": stop}

    @property
    def _llm_type(self) -> str:
        return "breakerboard"

    def _get_invocation_params(self, stop: list[str] | None = None, **kwargs: Any) -> dict[str, Any]:
        """A run is described when it starts, before any model has answered. So these two give the primary's."""
        members, for_all = self._split(stop, kwargs)
        return (primary := _first(members)).model._get_invocation_params(**{**primary.kwargs, **for_all})

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        members, for_all = self._split(stop, kwargs)
        return (primary := _first(members)).model._get_ls_params(**{**primary.kwargs, **for_all})

    def _combine_llm_outputs(self, llm_outputs: list[dict[str, Any] | None], /) -> dict[str, Any]:
        """Those of several calls may come from different providers, and do not add up."""
        return (llm_outputs[0] or {}) if len(llm_outputs) == 1 else {}


def _first(members: Mapping[str, ChatMember]) -> ChatMember:
    return next(iter(members.values()))


def _with_config(kwargs: dict[str, Any], config: RunnableConfig | None) -> dict[str, Any]:
    return kwargs | carry(CONFIG, ensure_config(config))


def _call_options(config: RunnableConfig) -> dict[str, Any]:
    options = config.get("configurable", {}).get("breakerboard") or {}
    if not isinstance(options, Mapping):
        raise TypeError(
            f'the config\'s "breakerboard" must be a dict such as {{"labels": {{"tenant": "acme"}}}}, '
            f"not a {type(options).__name__}"
        )
    if "request_id" in options:
        raise TypeError("a config may serve many calls, which cannot share a request_id; give a trace_id instead")
    return dict(options)


def _result(answer: Answer[ChatResult]) -> ChatResult:
    generations = [
        each.model_copy(update={"message": _from(answer, each.message)}) for each in answer.value.generations
    ]
    return ChatResult(generations=generations, llm_output=answer.value.llm_output)


def _opening(chunk: ChatGenerationChunk, stream: Stream[Any] | AsyncStream[Any]) -> ChatGenerationChunk:
    """Only the first chunk says where it came from, since adding chunks joins their texts."""
    return chunk.model_copy(update={"message": _from(stream, chunk.message)})


def _from(source: Answer[Any] | Stream[Any] | AsyncStream[Any], message: BaseMessage) -> Any:
    return stamped(
        message, path=source.path, request_id=source.request_id, degraded=source.degraded, notice=source.notice
    )
