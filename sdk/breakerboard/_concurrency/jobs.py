"""Runs the app's functions apart from their caller, so that the caller can walk away at a deadline."""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from typing import Any

from breakerboard._concurrency import thread_hook
from breakerboard._concurrency.clock import Clock
from breakerboard._concurrency.fork import ForkAware
from breakerboard._concurrency.workers import Work, Workers

Loop = asyncio.AbstractEventLoop
running_loop: Callable[[], Loop | None] = asyncio._get_running_loop


class _OwnLoop(ForkAware):
    """The event loop for coroutines whose caller has none. There is one, so their clients can keep connections."""

    def renew(self) -> None:
        super().renew()
        self._loop: Loop | None = None
        self.cancelled: set[asyncio.Task[None]] = set()
        """A loop holds its tasks weakly, and these have nobody else while they clean up."""

    def get(self) -> Loop:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.SelectorEventLoop()
                threading.Thread(target=self._loop.run_forever, name="breakerboard loop", daemon=True).start()
            return self._loop


_own = _OwnLoop()


class Promise:
    """A value or an error that is yet to come, for threads and event loops alike."""

    __slots__ = ("done", "ended", "error", "value", "wakers")

    def __init__(self) -> None:
        self.done = False
        self.ended = 0.0
        self.value: Any = None
        self.error: BaseException | None = None
        # No lock: a waiter adds its waker and then reads `done`, `settle` does the reverse, so one sees the other.
        self.wakers: list[Callable[[], object]] = []

    def settle(self) -> None:
        self.done = True
        for wake in self.wakers:
            wake()


class Job(Promise):
    """One call of a function: in a thread if it is plain, then on an event loop if it gives an awaitable."""

    __slots__ = ("_args", "_clock", "_context", "_function", "_loop", "_stuck", "_task", "cancelled")

    def __init__(
        self, function: Callable[..., Any], args: tuple[Any, ...], context: Context, clock: Clock, loop: Loop | None
    ) -> None:
        Promise.__init__(self)
        self._function = function
        self._args = args
        self._context = context
        self._clock = clock
        self._loop = loop
        self._task: asyncio.Task[None] | None = None
        self._stuck: set[Work] | None = None
        self.cancelled = False

    def start(self, is_async: bool, workers: Workers, hurried: bool = False) -> bool:
        """False if it needs a thread and there is none. It is `hurried` if it gets less than its deadline."""
        if is_async:
            self._move_to_loop(None)
            return True
        self._stuck = workers.stuck_in_a_hurry if hurried else workers.stuck
        if not (started := workers.submit(self, hurried)):
            self._stuck = None
        return started

    def cancel(self, *, is_stuck: bool = True) -> None:
        """Stop it if that can be done, and do not wait to see. A thread cannot be stopped, so it may count as stuck."""
        if self.done or self.cancelled:
            return
        self.cancelled = True
        if is_stuck and (stuck := self._stuck) is not None:
            stuck.add(self)
            if self._stuck is None:
                stuck.discard(self)
        if task := self._task:
            # A turn of the loop later, which lets the fallback start before this task's clean-up.
            call_soon(task.get_loop(), _cancel, task)

    def run(self) -> None:
        try:
            if not self.cancelled:
                if thread_hook.hook is None:
                    self.value = self._context.run(self._function, *self._args)
                else:
                    self.value = self._context.run(thread_hook.hooked, self._function, *self._args)
        except BaseException as error:
            self.error = error
        self.ended = self._clock.now()
        stuck, self._stuck = self._stuck, None
        if stuck:
            stuck.discard(self)

    def ran(self) -> None:
        if hasattr(type(self.value), "__await__"):
            awaitable, self.value = self.value, None
            self._move_to_loop(awaitable)
        else:
            self.settle()

    def _move_to_loop(self, awaitable: Awaitable[Any] | None) -> None:
        loop = self._loop
        if loop is not None and loop is running_loop():
            self._spawn(loop, awaitable)
        else:
            loop = loop if loop is not None and loop.is_running() else _own.get()
            call_soon(loop, self._spawn, loop, awaitable)

    def _spawn(self, loop: Loop, awaitable: Awaitable[Any] | None) -> None:
        self._task = loop.create_task(self._await(awaitable), context=self._context)

    async def _await(self, awaitable: Awaitable[Any] | None) -> None:
        try:
            if not self.cancelled:
                value = await (self._function(*self._args) if awaitable is None else awaitable)
                while hasattr(type(value), "__await__"):  # A coroutine that nobody ran is not an answer.
                    value = await value
                self.value = value
            elif inspect.iscoroutine(awaitable):
                awaitable.close()
        except (Exception, asyncio.CancelledError) as error:
            self.error = None if self.cancelled else error
        except BaseException as error:
            self.error = error
            if self.cancelled or isinstance(error, GeneratorExit):
                raise  # No caller is left to pass a Ctrl-C on to.
        self.ended = self._clock.now()
        self._task = None
        self.settle()


def call_soon(loop: Loop, callback: Callable[..., object], *args: object) -> None:
    """From any thread. A loop that has closed has nobody left to tell."""
    if loop is running_loop():
        loop.call_soon(callback, *args)
    else:
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(callback, *args)


def _cancel(task: asyncio.Task[None]) -> None:
    if task.cancel():
        _own.cancelled.add(task)
        task.add_done_callback(_own.cancelled.discard)
