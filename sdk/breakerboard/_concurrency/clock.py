"""Time, behind one small interface that a test can replace."""

from __future__ import annotations

import asyncio
import time


class Clock:
    """Monotonic seconds. No decision of the SDK reads the wall clock, so setting it changes none."""

    now = staticmethod(time.monotonic)

    def patience_s(self, until: float) -> float:
        """How many real seconds a waiter may block before it asks again whether `until` has come."""
        return min(until - self.now(), 3600)

    def in_time(self, ended: float, until: float) -> bool:
        """Whether work that ended before anyone cut it off may be used.

        It may, even if a blocked event loop made it late: throwing it away would only lengthen the wait.
        """
        return True

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def asleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


SYSTEM = Clock()


def to_ms(seconds: float) -> float:
    return int(seconds * 1e6 + 0.5) / 1000
