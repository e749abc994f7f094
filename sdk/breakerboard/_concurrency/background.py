"""Runs the SDK's own tasks in bounded threads, where nothing that goes wrong can reach a request."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from contextvars import Context, copy_context
from typing import Any

from breakerboard._concurrency.drivers import Driver, drive
from breakerboard._concurrency.jobs import Job
from breakerboard._concurrency.workers import Workers
from breakerboard._log import log
from breakerboard._validate import is_async

BackgroundTask = Callable[..., Coroutine[Any, Any, None]]


class Background(Workers):
    def __init__(self, name: str, limit: int, backlog: int = 0) -> None:
        super().__init__(name, limit, backlog=backlog)

    def start(self, task: BackgroundTask, *args: object) -> bool:
        """False if there is no room. The task waits through the blocking driver, and sees the caller's context."""
        return self.submit(_BackgroundWork(task, args))


class _BackgroundWork:
    def __init__(self, task: BackgroundTask, args: tuple[object, ...]) -> None:
        self._task = task
        self._args = args
        self._context = copy_context()

    def run(self) -> None:
        try:
            self._context.run(drive, self._task(*self._args))
        except BaseException:
            log.debug("background work failed", exc_info=True)

    def ran(self) -> None:
        """Nobody waits for a task."""


async def call_within(
    seconds: float, function: Callable[..., Any], args: tuple[Any, ...], context: Context, caller: Driver, pool: Workers
) -> Any:
    """From a task: call the app's function, an async one on the event loop of the request's `caller`."""
    job = Job(function, args, context, caller.clock, caller.loop)
    if not job.start(is_async(function), pool):
        raise TimeoutError("earlier calls have not returned")
    if not await Driver(caller.clock).wait(job, caller.clock.now() + seconds):
        job.cancel()
        raise TimeoutError(f"no result in {seconds:g} s")
    if job.error is not None:
        raise job.error if isinstance(job.error, Exception) else InterruptedError(type(job.error).__name__)
    return job.value
