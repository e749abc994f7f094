"""Looks at each guarded change every two seconds."""

import asyncio
import logging

from controlplane.changes import auto_rollback
from model.errors import StoreUnavailable
from server.runtime import Runtime

log = logging.getLogger("breakerboard.guards")

INTERVAL_S = 2


async def lead(runtime: Runtime) -> None:
    plane = runtime.plane
    started = plane.clock()
    while True:
        for service, version in await asyncio.to_thread(auto_rollback.watched, plane):
            try:
                await asyncio.to_thread(auto_rollback.check, plane, service, version, started)
            except StoreUnavailable:
                raise
            except Exception:  # the other guards must still get their turn
                log.exception("the guard on version %d of %s could not be checked", version, service)
        await asyncio.sleep(INTERVAL_S)
