"""Polls the sources, and carries overrides to the targets."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from controlplane.targets import change_checks
from model.errors import StoreUnavailable
from server.running_pollers import RunningPollers
from server.runtime import Runtime
from store.changes import changelog

# How soon a change is noticed, whichever server it was made on.
_WATCH_S = 0.2


def install(runtime: Runtime) -> None:
    runtime.plane.checks.append(change_checks.check)


async def lead(runtime: Runtime) -> None:
    async with asyncio.TaskGroup() as group:
        pollers = RunningPollers(runtime, group)
        group.create_task(_wake_on_change(runtime, pollers))
        async for settings in runtime.each_settings():
            await pollers.follow(settings)


async def _wake_on_change(runtime: Runtime, pollers: RunningPollers) -> None:
    def watermark() -> object:
        with runtime.store.read() as session:
            return changelog.watermark(session)

    seen = None
    while True:
        with suppress(StoreUnavailable):
            if pollers.targets and (mark := await asyncio.to_thread(watermark)) != seen:
                seen = mark
                for target in pollers.targets:
                    target.wake()
        await asyncio.sleep(_WATCH_S)
