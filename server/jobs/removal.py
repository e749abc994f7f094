"""Finishes the undos that were cut short, and deletes the data of removed services."""

import asyncio

from controlplane import removal
from server.jobs.retention import paced
from server.runtime import Runtime

INTERVAL_S = 5


async def lead(runtime: Runtime) -> None:
    while True:
        await paced(removal.unfinished_steps(runtime.plane))
        await asyncio.sleep(INTERVAL_S)
