"""Looks at each path that is on autopilot every half minute."""

import asyncio
from functools import partial

from controlplane.changes import autopilot
from server.jobs import in_turn
from server.runtime import Runtime

INTERVAL_S = 30


async def lead(runtime: Runtime) -> None:
    while True:
        for service, path in await asyncio.to_thread(autopilot.tuned, runtime.plane):
            await in_turn(partial(autopilot.advance, runtime.plane, service, path), f"autopilot on {path} of {service}")
        await asyncio.sleep(INTERVAL_S)
