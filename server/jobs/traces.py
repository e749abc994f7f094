"""Counts the traced requests whose spans have waited long enough."""

import asyncio
import time

from collectors.otlp.settling import settle_some
from server.runtime import Runtime

INTERVAL_S = 1


async def lead(runtime: Runtime) -> None:
    clock = runtime.plane.clock
    since = clock()
    while True:
        started = time.monotonic()
        outcomes = await asyncio.to_thread(settle_some, runtime.store, clock(), since)
        runtime.intake.count(outcomes or [])
        # Rest as long as the step took, so that at least half of the store's time is left for others.
        await asyncio.sleep(INTERVAL_S if outcomes is None else min(INTERVAL_S, time.monotonic() - started))
