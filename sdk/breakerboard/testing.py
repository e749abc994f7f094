"""Help for an app's own tests. None of it needs a server."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import msgspec

from breakerboard._concurrency.clock import Clock
from breakerboard._service import Service

__all__ = ["FakeClock", "capture_records", "force_path", "set_live"]


class FakeClock(Clock):
    """Time that moves only when told, for `Service(clock=...)`.

    Deadlines, cooldowns, limits, cache ages and expiry all go by it. A path that calls `advance(0.9)` took 900 ms.
    The wait before a retry moves it on at once. A path that hangs is cut off only once the clock passes its deadline.
    """

    def __init__(self) -> None:
        self._now = 0.0
        self._lock = threading.Lock()

    def advance(self, seconds: float) -> None:
        if not seconds >= 0:
            raise ValueError(f"a monotonic clock cannot advance by {seconds!r}")
        with self._lock:
            self._now += float(seconds)

    def now(self) -> float:
        return self._now

    def patience_s(self, until: float) -> float:
        return 0.002 if self._now < until else 0

    def in_time(self, ended: float, until: float) -> bool:
        return ended < until

    def sleep(self, seconds: float) -> None:
        self.advance(seconds)

    async def asleep(self, seconds: float) -> None:
        self.advance(seconds)
        await asyncio.sleep(0)


@contextmanager
def capture_records(service: Service[Any, Any]) -> Iterator[list[dict[str, Any]]]:
    """Once the `with` block ends, the list has the records that the service would have sent, with their `labels`."""
    if service._instance.connection:
        raise ValueError(f'{service.name!r} sends its records to a server; make it with url="" to capture them')
    buffer = service._instance.buffer
    records: list[dict[str, Any]] = []
    was_open, buffer.open = buffer.open, True
    try:
        yield records
    finally:
        buffer.open = was_open
        while batch := buffer.take("requests"):
            records += (msgspec.json.decode(encoded) for _, encoded in batch)


def set_live(
    service: Service[Any, Any], name: str, value: float | str | None, *, target: str = ""
) -> AbstractContextManager[None]:
    """Within the `with` block, run as if an operator had changed a live setting.

    `target` is the path, stage, breaker or check; leave it out for a setting of the whole service.
    """
    return service._instance.settings.holding(name, target, value)


@contextmanager
def force_path(service: Service[Any, Any], path: str) -> Iterator[None]:
    """Within the `with` block, only `path` is tried: its breaker is forced closed and the other paths' open."""
    service._instance.path(path)
    with ExitStack() as held:
        for name in service._instance.paths:
            held.enter_context(set_live(service, "forced", "closed" if name == path else "open", target=name))
        yield
