"""Follows a router's stream to its end. The app keeps LiteLLM's own stream object, with all that it offers."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AbstractContextManager, aclosing
from typing import Any, Self

from breakerboard._concurrency.clock import SYSTEM
from breakerboard.integrations.litellm._request import RoutedRequest
from breakerboard.integrations.litellm._safety import never_raises

_Entry = Callable[[], AbstractContextManager[None]]


class ErrorEvent(Exception):
    """Stands for an error that a stream passed to its reader as an event."""


def is_stream(reply: object) -> bool:
    return hasattr(reply, "__anext__") or hasattr(reply, "__next__")


def follow(stream: Any, request: RoutedRequest, enter: _Entry) -> bool:
    """Whether it is of a kind that can be followed. The router's fallbacks in mid-stream run inside `enter`."""
    for name, kind in (("_async_generator", _AsyncFollower), ("_sync_generator", _SyncFollower)):
        if (chunks := getattr(stream, name, None)) is not None:
            follower = kind(chunks, request, enter)
            setattr(stream, name, follower)
            if getattr(stream, "completion_stream", None) is chunks:  # It is closed through this one.
                stream.completion_stream = follower
            return True
    if place := _plain_source(stream):
        setattr(*place, _AsyncFollower(getattr(*place), request, enter))
    return place is not None


async def read_ahead(stream: Any) -> None:
    """Waits for a plain stream's first chunk, as LiteLLM does for chat, so that a limit on the call covers it."""
    if place := _plain_source(stream):
        chunks = getattr(*place)
        if (first := await anext(chunks, None)) is not None:
            setattr(*place, _resumed(first, chunks))


def _plain_source(stream: Any) -> tuple[Any, str] | None:
    """What holds the generator of a stream that has no fallbacks of its own: text completion's or Gemini's."""
    if hasattr(stream, "_async_generator"):
        return None
    inner = getattr(stream, "inner", stream)
    places = ((stream, "inner"), (inner, "completion_stream"), (inner, "stream_iterator"))
    return next((place for place in places if isinstance(getattr(*place, None), AsyncGenerator)), None)


async def _resumed(first: object, rest: AsyncGenerator[Any]) -> AsyncIterator[Any]:
    async with aclosing(rest):
        yield first
        async for chunk in rest:
            yield chunk


class _Follower:
    def __init__(self, chunks: Any, request: RoutedRequest, enter: _Entry) -> None:
        self._chunks = chunks
        self._request = request
        self._enter = enter
        self._last_read = SYSTEM.now()
        request.streams_begun += 1
        self._number = request.streams_begun

    def __del__(self) -> None:
        self._leave(self._last_read)

    @never_raises
    def _read(self, chunk: object) -> None:
        self._last_read = SYSTEM.now()
        # The chunks of a fallback in mid-stream pass through the first stream too, which rewrites their notes.
        if self._number == self._request.streams_begun and (turn := self._request.open_turn):
            turn.usage.read_chunk(chunk)
            if _is_error_event(chunk):
                self._request.note_error(ErrorEvent(), self._last_read)
            elif not (isinstance(chunk, bytes) and chunk.startswith(b"event: ping")):
                turn.first_chunk_at = turn.first_chunk_at or self._last_read

    def _end(self, error: BaseException) -> None:
        now = SYSTEM.now()
        if isinstance(error, StopIteration | StopAsyncIteration):
            self._request.finish(now)
        elif isinstance(error, Exception):
            self._request.note_error(error, now)
            self._request.finish(now, error, is_cut_short=True)
        else:
            self._leave(now)

    def _leave(self, now: float) -> None:
        """The reader has had enough. That is an answer, unless it left while a fallback had yet to give one."""
        turn = self._request.open_turn
        if turn and turn.first_chunk_at is None:
            self._request.drop()
        self._request.finish(now, is_cut_short=True)


class _SyncFollower(_Follower):
    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            chunk = next(self._chunks)
        except BaseException as error:
            self._end(error)
            raise
        self._read(chunk)
        return chunk

    def close(self) -> None:
        self._leave(SYSTEM.now())
        self._chunks.close()


class _AsyncFollower(_Follower):
    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            with self._enter():
                chunk = await self._chunks.__anext__()
        except BaseException as error:
            self._end(error)
            raise
        self._read(chunk)
        return chunk

    async def aclose(self) -> None:
        self._leave(SYSTEM.now())
        await self._chunks.aclose()


def _is_error_event(chunk: object) -> bool:
    if isinstance(chunk, bytes):
        return chunk.startswith(b"event: error") or b"\nevent: error" in chunk
    return getattr(chunk, "type", None) in ("error", "response.failed")
