"""The two ways to wait, which is all that sync and async calls differ in.

The SDK's logic is written once, as coroutines that wait only through a driver. The blocking driver never suspends
them, so `drive` runs them to their end with no event loop.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from breakerboard._concurrency.clock import Clock
from breakerboard._concurrency.jobs import Loop, Promise, call_soon, running_loop

T = TypeVar("T")


class Driver:
    """Waits by blocking the thread. Coroutines of the app run on `loop`, or on the SDK's own if that is None."""

    __slots__ = ("clock", "loop")

    def __init__(self, clock: Clock, loop: Loop | None = None) -> None:
        self.clock = clock
        self.loop = loop

    async def wait(self, promise: Promise, until: float) -> bool:
        """Whether `promise` came by `until`."""
        gate = threading.Lock()
        gate.acquire()
        promise.wakers.append(gate.release)
        while not promise.done:
            if (patience_s := self.clock.patience_s(until)) <= 0:
                return False
            gate.acquire(True, patience_s)
        return self.clock.in_time(promise.ended, until)

    async def sleep(self, seconds: float) -> None:
        self.clock.sleep(seconds)


class AsyncDriver(Driver):
    """Waits by suspending the task."""

    __slots__ = ()
    loop: Loop

    async def wait(self, promise: Promise, until: float) -> bool:
        loop = self.loop
        while not promise.done:
            if (patience_s := self.clock.patience_s(until)) <= 0:
                return False
            alarm = _Alarm(loop=loop)
            promise.wakers.append(ring := alarm.ring)
            if promise.done:
                break
            timer = loop.call_later(patience_s, ring)
            try:
                await alarm
            finally:
                timer.cancel()
        return self.clock.in_time(promise.ended, until)

    async def sleep(self, seconds: float) -> None:
        await self.clock.asleep(seconds)


class _Alarm(asyncio.Future[None]):
    __slots__ = ()

    def ring(self) -> None:
        if self.done():
            return
        if (loop := self.get_loop()) is running_loop():
            self.set_result(None)
        else:
            call_soon(loop, self.ring)


def drive(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that waits only through the blocking driver."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    raise AssertionError("a coroutine was suspended under the blocking driver")
