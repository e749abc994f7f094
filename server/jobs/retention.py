"""Sweeps the store every few minutes."""

import asyncio
import time
from collections.abc import Iterator

from server.runtime import Runtime
from store import retention

INTERVAL_S = 300


async def lead(runtime: Runtime) -> None:
    while True:
        await paced(retention.sweep(runtime.store, runtime.plane.clock()))
        await asyncio.sleep(INTERVAL_S)


async def paced(steps: Iterator[object]) -> None:
    """Rests after each step as long as it took, so that at least half of the store's time is left for others."""
    started, end = time.monotonic(), object()
    while await asyncio.to_thread(next, steps, end) is not end:
        await asyncio.sleep(min(1, time.monotonic() - started))
        started = time.monotonic()
