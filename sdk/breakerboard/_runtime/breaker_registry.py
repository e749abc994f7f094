"""A service's breakers, and the stages that its paths share."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from breakerboard._concurrency.clock import Clock
from breakerboard._concurrency.fork import ForkAware
from breakerboard._concurrency.workers import Workers
from breakerboard._policies.breaker import Breaker, BreakerSettings, BreakerState
from breakerboard._settings import LiveSettings, LiveValue

if TYPE_CHECKING:
    from breakerboard._runtime.stage import Stage


class StageRuntime:
    """A stage as one service runs it."""

    def __init__(self, stage: Stage, board: BreakerRegistry) -> None:
        self.code = stage
        self.name = stage.name
        self.breaker = board.add_breaker(stage.name, stage.breaker or BreakerSettings())
        self.deadline_ms = board.settings.declare("stage_deadline_ms", stage.name, stage.deadline_ms)
        self.workers = Workers(stage.name, stage.max_threads, stuck_limit=max(stage.max_threads // 4, 1))
        board.probe_on_raise(self.deadline_ms, self.breaker)


class BreakerRegistry(ForkAware):
    def __init__(self, settings: LiveSettings, clock: Clock, changed: Callable[[], None]) -> None:
        super().__init__()
        self.settings = settings
        self._clock = clock
        self._changed = changed
        self._breakers: dict[str, Breaker] = {}
        self._stages: dict[str, StageRuntime] = {}
        self._sequence = itertools.count(1)

    def renew(self) -> None:
        super().renew()
        self._transitions: deque[tuple[int, str, BreakerState, float]] = deque(maxlen=500)

    def add_breaker(self, name: str, code: BreakerSettings) -> Breaker:
        if name in self._breakers:
            raise ValueError(f"{name!r} names both a path and a stage, and each has a breaker; rename one")
        self._breakers[name] = Breaker(name, code, self.settings, self._moved)
        return self._breakers[name]

    def stage(self, stage: Stage) -> StageRuntime:
        """A stage that no path lists joins on its first use."""
        if (live := self._stages.get(stage.name)) is None:
            with self._lock:
                if stage.name not in self._stages:
                    self._stages[stage.name] = StageRuntime(stage, self)
            self._changed()
            live = self._stages[stage.name]
        if live.code is not stage and live.code != stage:
            raise ValueError(f"two stages named {stage.name!r} have different settings; share one bb.Stage")
        return live

    def probe_on_raise(self, deadline_ms: LiveValue[Any], breaker: Breaker) -> None:
        deadline_ms.on_raise.append(lambda: breaker.deadline_raised(self._clock.now()))

    def describe(self) -> dict[str, Any]:
        """This part of the instance's report."""
        now = self._clock.now()
        return {
            "breakers": [
                {"name": breaker.name, "state": breaker.state(now), "forced": breaker.forced.value}
                for breaker in list(self._breakers.values())
            ],
            "transitions": [
                {"sequence": sequence, "breaker": name, "state": state, "age_s": max(now - at, 0)}
                for sequence, name, state, at in self._transitions.copy()
            ],
        }

    def confirm(self, sequence: int) -> None:
        """The server has the transitions up to this one."""
        while self._transitions and self._transitions[0][0] <= sequence:
            self._transitions.popleft()

    def _moved(self, name: str, state: BreakerState, at: float) -> None:
        self._transitions.append((next(self._sequence), name, state, at))
        self._changed()
