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
        self.now += timeout or 0
        return []


def loop_and_clock() -> tuple[asyncio.AbstractEventLoop, Clock]:
    """The clock is for the services. Their paths must be `async def`, and wait by `asyncio.sleep`."""
    selector, clock = _JumpingSelector(), Clock()
    loop = asyncio.SelectorEventLoop(selector)
    loop.time = clock.now = lambda: selector.now
    return loop, clock


def run(main: Callable[[Clock], Awaitable[T]]) -> T:
    loop, clock = loop_and_clock()
    try:
        return loop.run_until_complete(main(clock))
    finally:
        loop.close()
