"""Load levels: where in the chain a request starts when the service is busy, and whether it is served at all."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from breakerboard import _validate as validate
from breakerboard._concurrency.fork import ForkAware
from breakerboard._log import Warnings
from breakerboard._numbers import make_plain
from breakerboard._protocol.fields import Level
from breakerboard._settings import LiveSettings, LiveValue


@dataclass(frozen=True, kw_only=True)
class Load:
    """When the service degrades on purpose.

    The load is the number of requests already in flight in this instance, or what `signal()` returns. A level starts
    when the load reaches `high_at` or `critical_at`, and ends when it falls under `leave_ratio` times that.

    At `high`, requests start at `high_path`, by default the first fallback. At `critical`, those with
    `priority="high"` start at `critical_path`, by default the last path that is not a cache. The others go to
    `enqueue(request)`, and the call raises `Queued` with the ticket that it returned. If there is no queue, or it
    raises, returns None or False, or takes over `enqueue_deadline_ms`, the call raises `Overloaded`.
    """

    high_at: float | None = None
    critical_at: float | None = None
    leave_ratio: float = 0.8
    signal: Callable[[], float] | None = None
    high_path: str | None = None
    critical_path: str | None = None
    enqueue: Callable[[Any], object] | None = None
    enqueue_deadline_ms: float = 1000

    def __post_init__(self) -> None:
        make_plain(self)
        validate.setting("Load", "high_at", self.high_at, optional=True)
        validate.setting("Load", "critical_at", self.critical_at, optional=True)
        validate.setting("Load", "deadline_ms", self.enqueue_deadline_ms, called="enqueue_deadline_ms")
        validate.number("Load", "leave_ratio", self.leave_ratio, 0.01, 0.99)
        validate.function("Load", "signal", self.signal, plain=True)
        validate.function("Load", "enqueue", self.enqueue)
        if self.high_at and self.critical_at and self.high_at >= self.critical_at:
            raise ValueError(f"Load: high_at ({self.high_at}) must be under critical_at ({self.critical_at})")


class LoadShedder(ForkAware):
    """Knows the requests in flight, and from them the level."""

    def __init__(self, code: Load, settings: LiveSettings, warnings: Warnings, moved: Callable[[], None]) -> None:
        super().__init__()
        self._code = code
        self._warnings = warnings
        self._moved = moved
        self._pinned: LiveValue[Level | None] = settings.declare("level", "", None)
        self._high_at = settings.declare("high_at", "", code.high_at)
        self._critical_at = settings.declare("critical_at", "", code.critical_at)

    def renew(self) -> None:
        super().renew()
        self.in_flight: set[object] = set()
        self._level: Level = "normal"

    def level(self) -> Level:
        high_at, critical_at, before = self._high_at.value, self._critical_at.value, self._level
        if high_at is None and critical_at is None:
            self._level = "normal"
        else:
            load, leave = self._load(), self._code.leave_ratio
            if critical_at and load >= critical_at * (leave if before == "critical" else 1):
                self._level = "critical"
            elif high_at and load >= high_at * (1 if before == "normal" else leave):
                self._level = "high"
            else:
                self._level = "normal"
            if self._level != before:
                self._moved()
        return self._pinned.value or self._level

    def _load(self) -> float:
        if self._code.signal is None:
            return len(self.in_flight)
        try:
            return float(self._code.signal())
        except Exception as error:
            self._warnings.once("signal", f"the load signal raised {error!r}, so the load counts as 0")
            return 0
