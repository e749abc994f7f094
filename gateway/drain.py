"""Ends the calls to providers that outlast the drain.

uvicorn would cancel their requests, which the SDK takes for a caller that went away. When the calls end first, each
request is recorded as failed, with a cause that no breaker counts.
"""

import asyncio
import signal
from functools import partial
from typing import Any

import breakerboard as bb

SHUTTING_DOWN = "shutting_down"


class Drain:
    """`with drain:` goes around each wait for a provider."""

    def __init__(self) -> None:
        self._waiting: set[Any] = set()
        self._is_over = False

    def end_after_signal(self, drain_s: float) -> None:
        """Call it once uvicorn has set its handlers, since it tells an app of a stop only after the drain."""
        loop = asyncio.get_running_loop()

        def on_signal(uvicorns: Any, *details: object) -> None:
            loop.call_soon_threadsafe(loop.call_later, drain_s, self._end)
            uvicorns(*details)

        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, partial(on_signal, signal.getsignal(stop)))

    def __enter__(self) -> None:
        if self._is_over:
            raise bb.StageUnavailable("gateway", SHUTTING_DOWN)
        self._waiting.add(asyncio.current_task())

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._waiting.discard(asyncio.current_task())
        if self._is_over and kind is asyncio.CancelledError:
            raise bb.StageUnavailable("gateway", SHUTTING_DOWN) from None

    def _end(self) -> None:
        self._is_over = True
        for task in self._waiting:
            task.cancel()
