"""Sends the notifications. Each receiver has its own turn-taking, so one that hangs delays no other."""

import asyncio
import logging
from contextlib import suppress

from controlplane.alerting import dispatch
from model.errors import StoreUnavailable
from server.runtime import Runtime

log = logging.getLogger("breakerboard.alerts")

INTERVAL_S = 1


async def lead(runtime: Runtime) -> None:
    serving: dict[str, asyncio.Task[None]] = {}
    async with asyncio.TaskGroup() as group:
        while True:
            serving = {name: task for name, task in serving.items() if not task.done()}
            for receiver in runtime.plane.receivers:
                if receiver.name not in serving:
                    serving[receiver.name] = group.create_task(_serve(runtime, receiver.name))
            with suppress(StoreUnavailable):
                await asyncio.to_thread(dispatch.abandon_unaddressed, runtime.plane, but=list(serving))
            await asyncio.sleep(INTERVAL_S)


async def _serve(runtime: Runtime, name: str) -> None:
    """Until the config has no receiver of this name. A reload never cuts a turn short, so nothing is sent twice."""
    while receiver := next((each for each in runtime.plane.receivers if each.name == name), None):
        try:
            tried = await asyncio.to_thread(dispatch.send_next, runtime.plane, receiver)
        except StoreUnavailable as error:
            log.warning("notifications wait for the store: %s", error)
            tried = None
        if tried is None:
            await asyncio.sleep(INTERVAL_S)
        elif tried.error is None:
            log.info("told %s: %s", receiver.name, tried.title)
        else:
            fate = "It will be tried again" if tried.due_at else "It is given up"
            log.warning("could not notify %s, as %s: %s. %s", receiver.name, tried.error, tried.title, fate)
