"""Carries a path's chunks to the consumer of a stream.

One thread or task iterates the path's stream from start to end, since clients tie their state to it. It reads a chunk
only when the consumer has asked for one, so a slow consumer is never taken for a stall, and nothing piles up.
"""

from __future__ import annotations

import asyncio
import inspect
import math
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from breakerboard._concurrency.clock import SYSTEM, Clock
from breakerboard._concurrency.drivers import AsyncDriver, Driver, drive
from breakerboard._concurrency.jobs import Job, Promise

MAX_HELD = 10_000
_END = object()


class ChunkPump:
    """`ready` settles with the next chunks, with an error, or with no chunks at the stream's end."""

    def __init__(self, function: Callable[[Any], Any], commits: Callable[[Any], object], clock: Clock) -> None:
        self._function = function
        self._commits: Callable[[Any], object] | None = commits
        self._clock = clock
        self._held: list[Any] = []
        self._asked = Promise()
        self._closed = False
        self.ready = Promise()

    def ask(self) -> Promise:
        """Have the next chunk read. Only once the last `ready` has settled with chunks."""
        self.ready = Promise()
        asked, self._asked = self._asked, Promise()
        ready = self.ready
        asked.settle()
        return ready

    def close(self) -> None:
        self._closed = True
        # The pump may be waiting for it. Two threads may close at once, and the later finds the pump already woken.
        with suppress(RuntimeError):
            self._asked.settle()

    def follow(self, job: Job) -> None:
        """End the stream when the job that pumps it ends."""
        job.wakers.append(lambda: self._publish([], job.error))

    def run(self, request: Any) -> Any:
        """In a thread. If the stream turns out to be async, this gives a coroutine for the job to go on with."""
        source = self._function(request)
        if inspect.isawaitable(source) or isinstance(source, AsyncIterable):
            return self._pump_async(source)
        try:
            for chunk in _chunks(source):
                if not drive(self._hand_over(chunk, Driver(SYSTEM))):
                    break
        finally:
            if hasattr(source, "close"):
                source.close()
        return None

    async def arun(self, request: Any) -> None:
        await self._pump_async(self._function(request))

    async def _pump_async(self, source: Any) -> None:
        if inspect.isawaitable(source):
            source = await source
        driver = AsyncDriver(SYSTEM, asyncio.get_running_loop())
        try:
            async for chunk in source if isinstance(source, AsyncIterable) else _off_the_loop(_chunks(source)):
                if not await self._hand_over(chunk, driver):
                    break
        finally:
            close = getattr(source, "aclose", None) or getattr(source, "close", None)
            if close and inspect.isawaitable(closing := close()):
                await closing

    async def _hand_over(self, chunk: Any, driver: Driver) -> bool:
        """Whether to read on."""
        self._held.append(chunk)
        if self._commits is None or self._commits(chunk):
            chunks, self._held, self._commits, asked = self._held, [], None, self._asked
            self._publish(chunks, None)
            await driver.wait(asked, math.inf)
        elif len(self._held) > MAX_HELD:
            raise OverflowError(f"none of the first {MAX_HELD:,} chunks committed the stream")
        return not self._closed

    def _publish(self, chunks: list[Any], error: BaseException | None) -> None:
        ready = self.ready
        if not ready.done:
            ready.value, ready.error, ready.ended = chunks, error, self._clock.now()
            ready.settle()


def _chunks(source: Any) -> Iterable[Any]:
    """A path that returns a whole answer, such as a fixed text, gives a stream of one chunk."""
    whole = isinstance(source, str | bytes | Mapping) or hasattr(source, "model_dump")
    if isinstance(source, Iterable) and not whole:
        return source
    return () if source is None else (source,)


async def _off_the_loop(chunks: Iterable[Any]) -> AsyncIterator[Any]:
    iterator, in_memory = iter(chunks), isinstance(chunks, list | tuple)
    while (chunk := next(iterator, _END) if in_memory else await asyncio.to_thread(next, iterator, _END)) is not _END:
        yield chunk
