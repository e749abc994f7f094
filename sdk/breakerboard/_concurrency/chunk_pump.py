"""Carries a path's chunks to the consumer of a stream.

One thread or task iterates the path's stream from start to end, since clients tie their state to it. It reads a chunk
only when the consumer has asked for one, so a slow consumer is never taken for a stall, and nothing piles up.
"""

from __future__ import annotations

import asyncio
import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from breakerboard._concurrency.chunk_sources import achunks_of, aentered, chunks_of, entered, needs_loop, needs_thread
from breakerboard._concurrency.clock import SYSTEM, Clock
from breakerboard._concurrency.drivers import AsyncDriver, Driver, drive
from breakerboard._concurrency.jobs import Job, Promise
from breakerboard._concurrency.workers import Workers

MAX_HELD = 10_000


class ChunkPump:
    """`ready` settles with the next chunks, with an error, or with no chunks at the stream's end."""

    def __init__(
        self, function: Callable[[Any], Any], commits: Callable[[Any], object], clock: Clock, workers: Workers
    ) -> None:
        self._function = function
        self._commits: Callable[[Any], object] | None = commits
        self._clock = clock
        self._workers = workers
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
        if needs_loop(source):
            return self._pump_async(source)
        self._pump(source)
        return None

    async def arun(self, request: Any) -> None:
        await self._pump_async(self._function(request))

    def _pump(self, source: Any) -> None:
        if hasattr(source, "__enter__"):
            source = entered(source)
        try:
            for chunk in chunks_of(source):
                if not drive(self._hand_over(chunk, Driver(SYSTEM))):
                    break
        finally:
            if hasattr(source, "close"):
                source.close()

    async def _pump_async(self, source: Any) -> None:
        if inspect.isawaitable(source):
            source = await source
        driver = AsyncDriver(SYSTEM, asyncio.get_running_loop())
        if needs_thread(source):
            await self._pump_in_thread(source, driver)
            return
        if hasattr(source, "__aenter__"):
            source = aentered(source)
        try:
            async for chunk in achunks_of(source):
                if not await self._hand_over(chunk, driver):
                    break
        finally:
            close = getattr(source, "aclose", None) or getattr(source, "close", None)
            if close and inspect.isawaitable(closing := close()):
                await closing

    async def _pump_in_thread(self, source: Any, driver: AsyncDriver) -> None:
        # The job is never cancelled before it runs, so a stream that is already open is always closed.
        job = Job(self._pump, (source,), copy_context(), SYSTEM, driver.loop)
        if not job.start(False, self._workers):
            if hasattr(source, "close"):
                source.close()
            raise RuntimeError("the path has no thread free to read its stream; raise its max_threads")
        await driver.wait(job, math.inf)
        if job.error is not None:
            raise job.error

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
