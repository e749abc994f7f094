"""One model's turn at a request, which is the function of its path.

It calls the methods that a chat model implements, and not its `invoke` or `stream`. Those would start a second run in
every tracer and usage counter, and hand the user the tokens of a model that may yet lose.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing, nullcontext
from typing import Any

from langchain_core.globals import get_llm_cache
from langchain_core.outputs import ChatGenerationChunk, ChatResult, LLMResult
from langchain_core.outputs.chat_generation import merge_chat_generation_chunks

from breakerboard._log import Warnings
from breakerboard._runtime.attempt import PathAttempt
from breakerboard._runtime.context import current, report_usage, time_left_s
from breakerboard.integrations.langchain._member import is_a
from breakerboard.integrations.langchain._own_handlers import own_async_run, own_run
from breakerboard.integrations.langchain._replies import (
    as_chunk,
    commits,
    has_finish_reason,
    is_closing_usage,
    report_parts,
    report_rejected,
)
from breakerboard.integrations.langchain._request import ChatMessages

# Long enough that the deadline always comes first, and names the cause.
TIMEOUT_MARGIN_S = 0.5
_ENDING_KEYS = {"finish_reason", "normalized_finish_reason", "finish_state", "model_name", "model"}
_TIMEOUT_FIELDS = {"BaseChatOpenAI": "request_timeout", "ChatAnthropic": "default_request_timeout"}


class StreamCutShort(ConnectionError):
    """A stream ended without the finish reason that its model gives."""


def take_turn(path: str, warnings: Warnings, messages: ChatMessages) -> Any:
    """Plain, so that a sync call uses the model's sync client. The chain goes on with what is async on the loop."""
    turn, ask = _ModelTurn(path, warnings, messages), messages.ask
    if ask.is_stream:
        return turn.astream() if ask.is_async else turn.stream()
    return turn.agenerate() if ask.is_async else turn.generate()


class _ModelTurn:
    def __init__(self, path: str, warnings: Warnings, messages: ChatMessages) -> None:
        self._warnings = warnings
        self._ask = messages.ask
        self._member = self._ask.members[path]
        self._model = self._member.model
        self._messages = list(messages)
        self._kwargs = {**self._member.kwargs, **self._ask.kwargs}
        for only_for_tracing in ("ls_structured_output_format", "structured_output_format"):
            self._kwargs.pop(only_for_tracing, None)
        self._chunks: list[ChatGenerationChunk] = []

    def generate(self) -> ChatResult | None:
        self._name_model()
        try:
            with own_run(self._member, self._ask, self._messages) as run:
                result = self._model._generate_with_cache(self._messages, **self._kwargs, **self._timeout())
                if run:
                    run.on_llm_end(_for_handlers(result))
        except Exception as error:
            if self._is_unparsed(error):
                return None
            raise
        return self._judged(result)

    async def agenerate(self) -> ChatResult | None:
        self._name_model()
        try:
            async with own_async_run(self._member, self._ask, self._messages) as run:
                result = await self._model._agenerate_with_cache(self._messages, **self._kwargs)
                if run:
                    await run.on_llm_end(_for_handlers(result))
        except Exception as error:
            if self._is_unparsed(error):
                return None
            raise
        return self._judged(result)

    def stream(self) -> Iterator[ChatGenerationChunk]:
        if not self._can_stream():
            if result := self.generate():
                yield as_chunk(result.generations[0].message)
            return
        self._name_model()
        with own_run(self._member, self._ask, self._messages) as run:
            if self._model.rate_limiter:
                self._model.rate_limiter.acquire()
            source: Any = self._model._stream(self._messages, **self._kwargs, **self._timeout())
            with closing(source) if hasattr(source, "close") else nullcontext():
                for chunk in source:
                    # A model that has lost is not resumed, so its own handlers get none of its words either.
                    yield self._noted(chunk)
                    if run:
                        run.on_llm_new_token(chunk.text, chunk=chunk)
            self._end_stream()
            if run:
                run.on_llm_end(self._streamed())

    async def astream(self) -> AsyncIterator[ChatGenerationChunk]:
        if not self._can_stream():
            if result := await self.agenerate():
                yield as_chunk(result.generations[0].message)
            return
        self._name_model()
        async with own_async_run(self._member, self._ask, self._messages) as run:
            if self._model.rate_limiter:
                await self._model.rate_limiter.aacquire()
            source: Any = self._model._astream(self._messages, **self._kwargs)
            async with aclosing(source) if hasattr(source, "aclose") else nullcontext():
                async for chunk in source:
                    yield self._noted(chunk)
                    if run:
                        await run.on_llm_new_token(chunk.text, chunk=chunk)
            self._end_stream()
            if run:
                await run.on_llm_end(self._streamed())

    def _name_model(self) -> None:
        """So that an attempt that fails or is cut off has its model too."""
        if name := self._model._get_ls_params(**self._kwargs).get("ls_model_name"):
            report_usage(model=name)

    def _timeout(self) -> dict[str, Any]:
        """Frees the thread of a call that is cut off, where the model is known to take a timeout and has none."""
        model, inside = self._model, current.get()
        field = next((field for kind, field in _TIMEOUT_FIELDS.items() if is_a(model, kind)), None)
        if not field or not inside or getattr(model, field, None) is not None or "timeout" in self._kwargs:
            return {}
        # A client that retries would pay for the call again, and a cache would take the timeout for part of its key.
        is_cached = model.cache is not False and (model.cache is not None or get_llm_cache() is not None)
        if self._member.client_retries or (is_cached and not self._can_stream()):
            return {}
        seconds, attempt = time_left_s() or 0, inside[0]
        if self._ask.is_stream and isinstance(attempt, PathAttempt):
            seconds = max(seconds, (attempt.path.stall_ms.of(attempt.call.trial) or attempt.deadline_ms) / 1000)
        return {"timeout": seconds + TIMEOUT_MARGIN_S}

    def _is_unparsed(self, error: Exception) -> bool:
        if not (self._ask.parsing and self._ask.parsing.takes(self._member.path, error)):
            return False
        report_rejected(error)
        return True

    def _judged(self, result: ChatResult) -> ChatResult | None:
        if not result.generations:
            return None
        # With several generations, each carries the usage of all.
        message, parsing = result.generations[0].message, self._ask.parsing
        report_parts([message])
        return result if parsing is None or parsing.accepts(self._member.path, message) else None

    def _can_stream(self) -> bool:
        asked: dict[str, Any] = self._kwargs | {"stream": True}
        return self._ask.is_stream and self._model._should_stream(async_api=self._ask.is_async, **asked)

    def _noted(self, chunk: ChatGenerationChunk) -> ChatGenerationChunk:
        # Models put the finish reason and their name in either place.
        info = chunk.generation_info or {}
        told = {key: info[key] for key in info.keys() & _ENDING_KEYS}
        chunk.message.response_metadata = told | chunk.message.response_metadata
        self._chunks.append(chunk)
        return chunk

    def _end_stream(self) -> None:
        has_usage = report_parts([chunk.message for chunk in self._chunks])
        if check_finish := getattr(self._model, "_raise_if_stream_incomplete", None):
            check_finish(self._chunks)
        self._refuse_if_cut_short()
        if not has_usage and getattr(self._model, "stream_usage", True) is None:
            advice = "so its cost is unknown; set stream_usage=True on the model"
            self._warnings.once("usage", f"a stream of {self._member.path!r} came without usage, {advice}")

    def _refuse_if_cut_short(self) -> None:
        """LangChain hides `[DONE]`, and some models never give a finish reason. So only one that has is held to it."""
        habits, chunks = self._member.habits, self._chunks
        if any(map(has_finish_reason, reversed(chunks))):
            habits.gives_finish_reason = True
            return
        is_expected = habits.gives_finish_reason and getattr(self._model, "require_finish_signal", None) is not False
        if is_expected and any(map(commits, chunks)) and not is_closing_usage(chunks[-1]):
            raise StreamCutShort("the stream ended with no finish reason")

    def _streamed(self) -> LLMResult:
        whole = merge_chat_generation_chunks(self._chunks)
        return LLMResult(generations=[[whole] if whole else []])


def _for_handlers(result: ChatResult) -> LLMResult:
    return LLMResult(generations=[[*result.generations]], llm_output=result.llm_output)
