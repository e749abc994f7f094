"""Sends the notifications. Each receiver has its own turn-taking, so one that hangs delays no other."""

import asyncio
import logging

from controlplane.alerting import dispatch
from controlplane.alerting.receivers import build
from controlplane.plane import Receiver
from model.errors import StoreUnavailable
from server.runtime import Runtime

log = logging.getLogger("breakerboard.alerts")

INTERVAL_S = 1


def install(runtime: Runtime) -> None:
    runtime.plane.receivers += build(runtime.settings.notify)


async def lead(runtime: Runtime) -> None:
    await asyncio.to_thread(dispatch.abandon_unaddressed, runtime.plane)
    async with asyncio.TaskGroup() as group:
        for receiver in runtime.plane.receivers:
            group.create_task(_serve(runtime, receiver))


async def _serve(runtime: Runtime, receiver: Receiver) -> None:
    while True:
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
