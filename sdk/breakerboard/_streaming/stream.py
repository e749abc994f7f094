"""Streams as their consumer sees them."""

from __future__ import annotations

import asyncio
from typing import Any, Generic, Self, TypeVar

from breakerboard._answer import StreamBroken
from breakerboard._concurrency.drivers import AsyncDriver, drive
from breakerboard._protocol.records import Attempt
from breakerboard._runtime.chain import Chain
from breakerboard._runtime.context import RequestContext
from breakerboard._streaming.reader import StreamReader

C_co = TypeVar("C_co", covariant=True)

_END: Any = object()


class _StreamBase:
    path: str | None = None
    """The path that was committed to. This and the next four are set when the stream opens."""
    degraded = False
    notice: str | None = None
    age_s: float | None = None
    first_chunk_ms: float | None = None
    """What the caller waited for its first chunk, earlier attempts included."""

    def __init__(self, call: RequestContext, *, chain: Chain, keep: bool) -> None:
        self._reader: StreamReader | None = None
        self._chain = chain
        self._call = call
        self._keep = keep
        self._begun = False
        self.request_id = call.id

    @property
    def attempts(self) -> tuple[Attempt, ...]:
        """Those that have ended. The committed one joins them when the stream does."""
        return tuple(self._call.attempts)

    def close(self) -> None:
        """Stop early. The path's stream is closed, and the request counts as answered. Dropping it does the same."""
        self._begun = True
        self._end(None, whole=False)

    def __del__(self) -> None:
        self.close()

    async def _open(self) -> None:
        if self._begun:
            return
        self._begun, call = True, self._call
        attempt = await self._chain.walk(call)
        self._reader = StreamReader(attempt, keep=self._keep)
        self.path, self.degraded, self.age_s = attempt.path.name, not attempt.path.primary, attempt.age_s
        self.notice = attempt.path.notice(attempt.age_s)
        self.first_chunk_ms = (attempt.started - call.started) * 1000 + (attempt.first_chunk_ms or 0)
        if attempt.chosen_at is not None:
            self.first_chunk_ms = (attempt.chosen_at - call.started) * 1000
        if call.run:
            self._chain.tell_run(call, [*call.attempts, Attempt(attempt.path.name, 0)], self.first_chunk_ms)

    async def _next(self) -> Any:
        await self._open()
        if (reader := self._reader) is None:
            return _END
        if not reader.unread:
            try:
                cause = await reader.more()
            except Exception as mistake:
                self._reader = None
                self._chain.drop(reader.attempt, mistake)
                raise
            except BaseException:  # The consumer went away, with the chunks that it wanted.
                self.close()
                raise
            if self._reader is None:
                return _END
            if not reader.unread:
                self._end(cause, whole=True)
                if cause:
                    raise StreamBroken(self._call.attempts, self.request_id) from reader.attempt.error
                return _END
        return reader.unread.popleft()

    def _end(self, cause: str | None, *, whole: bool) -> None:
        reader, self._reader = self._reader, None
        if reader:
            reader.attempt.is_cut_short = cause is not None or not whole
            self._chain.finish(reader.attempt, cause, reader.whole if whole else None)
            reader.attempt.stop()


class Stream(_StreamBase, Generic[C_co]):
    """An iterator over one path's chunks. The chain runs when it opens: at `with`, `open` or the first chunk.

    Opening raises `NoAnswer` if no path commits. After that, a failure or a stall raises `StreamBroken`: another
    path's chunks are never spliced in.
    """

    def open(self) -> Self:
        """Run the chain until a path commits."""
        drive(self._open())
        return self

    def __enter__(self) -> Self:
        return self.open()

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> C_co:
        chunk: C_co = drive(self._next())
        if chunk is _END:
            raise StopIteration
        return chunk


class AsyncStream(_StreamBase, Generic[C_co]):
    """`Stream` for `async for` and `async with`."""

    async def open(self) -> Self:
        """Run the chain until a path commits."""
        if not self._begun:
            self._call.driver = AsyncDriver(self._call.driver.clock, asyncio.get_running_loop())
            await self._open()
        return self

    async def aclose(self) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return await self.open()

    async def __aexit__(self, *exc_info: object) -> None:
        self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> C_co:
        await self.open()
        chunk: C_co = await self._next()
        if chunk is _END:
            raise StopAsyncIteration
        return chunk
