"""Looks at each guarded change every two seconds."""

import asyncio
from functools import partial

from controlplane.changes import auto_rollback
from server.jobs import in_turn
from server.runtime import Runtime

INTERVAL_S = 2


async def lead(runtime: Runtime) -> None:
    plane = runtime.plane
    started = plane.clock()
    while True:
        for service, version in await asyncio.to_thread(auto_rollback.watched, plane):
            check = partial(auto_rollback.check, plane, service, version, started)
            await in_turn(check, f"the guard on version {version} of {service}")
        await asyncio.sleep(INTERVAL_S)
