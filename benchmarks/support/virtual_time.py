"""Runs the SDK on an event loop whose time jumps to the next timer, so that hours of waiting take a second."""

from __future__ import annotations

import asyncio
import selectors
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from breakerboard._concurrency.clock import Clock

T = TypeVar("T")


class _JumpingSelector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout: float | None = None) -> list[Any]:
        if timeout is None:
            raise RuntimeError("every task waits, and no timer is set")
        # A little past the timer, as a real one fires.
        self.now += timeout and timeout + 1e-6
        return []


def run(main: Callable[[Clock], Awaitable[T]]) -> T:
    """`main` gets the clock to give its services. Their paths must be `async def`, and wait by `asyncio.sleep`."""
    selector, clock = _JumpingSelector(), Clock()
    loop = asyncio.SelectorEventLoop(selector)
    loop.time = clock.now = lambda: selector.now
    try:
        return loop.run_until_complete(main(clock))
    finally:
        loop.close()
