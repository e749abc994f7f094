"""Reads a stream on from the chunk that committed it."""

from __future__ import annotations

from collections import deque
from typing import Any

from breakerboard._runtime.attempt import PathAttempt, cause_of_error

MAX_KEPT = 20_000


class StreamReader:
    def __init__(self, attempt: PathAttempt, *, keep: bool) -> None:
        self.attempt = attempt
        self.unread: deque[Any] = deque(attempt.value)
        self.whole: list[Any] | None = list(attempt.value) if keep else None
        """Every chunk so far, for the cache and the scorer. None if they have no use for it, or it grew too long."""

    async def more(self) -> str | None:
        """Wait for the next chunk and add it to `unread`. With none added, the stream is over, for the cause given."""
        attempt, driver = self.attempt, self.attempt.call.driver
        assert attempt.pump is not None
        attempt.call.registry.settings.refresh()
        attempt.finish_by = None
        path, trial = attempt.path, attempt.call.trial
        attempt.until = driver.clock.now() + (path.stall_ms.of(trial) or path.deadline_ms.of(trial)) / 1000
        ready = attempt.pump.ask()
        if not await driver.wait(ready, attempt.until):
            return "deadline"
        if ready.error is not None:
            return cause_of_error(attempt, ready.error)
        self.unread.extend(ready.value)
        if self.whole is not None:
            self.whole += ready.value
            self.whole = self.whole if len(self.whole) <= MAX_KEPT else None
        return None

    async def drain(self) -> tuple[str | None, list[Any] | None]:
        """Read to the end, or as far as is kept. Gives the cause and the chunks."""
        cause = None
        while self.unread and self.whole is not None:
            self.unread.clear()
            cause = await self.more()
        return cause, self.whole
