"""Polls the sources, and carries overrides to the targets."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from controlplane.targets import change_checks
from model.errors import StoreUnavailable
from server.runtime import Runtime
from store.changes import changelog
from store.fleet import latest_reports

if TYPE_CHECKING:
    from collectors.polling.poller import Poller

# First polls start this far apart, so that hundreds of sources do not all fall due at once ever after.
_STAGGER_S = 0.02
# How soon a change is noticed, whichever server it was made on.
_WATCH_S = 0.2


def install(runtime: Runtime) -> None:
    runtime.plane.checks.append(change_checks.check)


async def lead(runtime: Runtime) -> None:
    pollers = await asyncio.to_thread(_take_over, runtime)
    async with asyncio.TaskGroup() as group:
        for index, poller in enumerate(pollers):
            group.create_task(poller.run(runtime.intake.add_report, index * _STAGGER_S % poller.interval_s))
        if targets := [poller for poller in pollers if poller.reporter_kind == "target"]:
            group.create_task(_wake_on_change(runtime, targets))


def _take_over(runtime: Runtime) -> list[Poller]:
    """Makes the store list just the sources that are configured, each with what was last known of it."""
    pollers = []
    if runtime.settings.endpoints:
        from server.pollers import build  # slow to import, and most servers have no sources

        pollers = build(runtime.settings, runtime.plane)
    with runtime.store.read() as session:
        stored = {(each.service, each.kind, each.name): each for each in latest_reports.polled(session)}
    new = []
    for poller in pollers:
        known = stored.pop((poller.source.service, poller.reporter_kind, poller.name), None)
        if known and known.poll.url == poller.last.poll.url:
            poller.last = known
        else:
            new.append(poller.last)
    if stored:
        with runtime.store.write() as session:
            latest_reports.forget(session, list(stored.values()))
    if new:
        with runtime.store.write() as session:
            latest_reports.save(session, new, runtime.plane.clock())
    return pollers


async def _wake_on_change(runtime: Runtime, targets: Sequence[Poller]) -> None:
    def watermark() -> object:
        with runtime.store.read() as session:
            return changelog.watermark(session)

    seen = None
    while True:
        with suppress(StoreUnavailable):
            if (mark := await asyncio.to_thread(watermark)) != seen:
                seen = mark
                for target in targets:
                    target.wake()
        await asyncio.sleep(_WATCH_S)
