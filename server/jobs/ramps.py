"""Looks at each trial that ramps every five seconds."""

import asyncio
from functools import partial

from controlplane.changes import ramping
from server.jobs import in_turn
from server.runtime import Runtime

INTERVAL_S = 5


async def lead(runtime: Runtime) -> None:
    while True:
        for trial in await asyncio.to_thread(ramping.ramping, runtime.plane):
            advance = partial(ramping.advance, runtime.plane, trial)
            await in_turn(advance, f"the ramp of version {trial.version} of {trial.service}")
        await asyncio.sleep(INTERVAL_S)
