"""A service's breakers, and the stages that its paths share."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from breakerboard._concurrency.clock import Clock
from breakerboard._concurrency.fork import ForkAware
from breakerboard._concurrency.workers import Workers
from breakerboard._policies.breaker import Breaker, BreakerSettings
from breakerboard._protocol.reports import BreakerReport, BreakerState, Transition
from breakerboard._settings import LiveSettings, LiveValue


class StageOptions(Protocol):
    """What is read here of a `bb.Stage`."""

    @property
    def name(self) -> str: ...
    @property
    def deadline_ms(self) -> float | None: ...
    @property
    def breaker(self) -> BreakerSettings | None: ...
    @property
    def max_threads(self) -> int: ...


class StageRuntime:
    """A stage as one service runs it."""

    def __init__(self, stage: StageOptions, registry: BreakerRegistry) -> None:
        self.code = stage
        self.name = stage.name
        self.breaker = registry.add_breaker(stage.name, stage.breaker or BreakerSettings())
        self.deadline_ms = registry.settings.declare("stage_deadline_ms", stage.name, stage.deadline_ms)
        self.workers = Workers(stage.name, stage.max_threads, stuck_limit=max(stage.max_threads // 4, 1))
        registry.probe_on_raise(self.deadline_ms, self.breaker)


class BreakerRegistry(ForkAware):
    def __init__(self, settings: LiveSettings, clock: Clock, changed: Callable[[], None]) -> None:
        super().__init__()
        self.settings = settings
        self._clock = clock
        self._changed = changed
        self._breakers: dict[str, Breaker] = {}
        self._stages: dict[str, StageRuntime] = {}
        self._sequence = itertools.count(1)
        self._outside: Callable[[str], BreakerState] | None = None
        self._mirrored: dict[str, BreakerState] = {}

    def renew(self) -> None:
        super().renew()
        self._transitions: deque[tuple[int, str, BreakerState, float]] = deque(maxlen=500)

    def add_breaker(self, name: str, code: BreakerSettings) -> Breaker:
        if name in self._breakers:
            raise ValueError(f"{name!r} names both a path and a stage, and each has a breaker; rename one")
        self._breakers[name] = Breaker(name, code, self.settings, self._moved)
        return self._breakers[name]

    def stage(self, stage: StageOptions) -> StageRuntime:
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
        def probe() -> None:
            for each in {breaker, breaker.of(self.settings.trial)}:
                each.deadline_raised(self._clock.now())

        deadline_ms.on_raise.append(probe)

    def mirror(self, state: Callable[[str], BreakerState]) -> None:
        """Report the states of breakers that another library runs, by name, in place of these ones' own."""
        self._outside = state

    def states(self) -> tuple[BreakerReport, ...]:
        now = self._clock.now()
        if outside := self._outside:
            return tuple(self._mirror_one(each, outside(name), now) for name, each in self._breakers.items())
        return tuple(each.report(now) for each in list(self._breakers.values()))

    def transitions(self) -> tuple[Transition, ...]:
        """Those that the server has not confirmed. Ask for `states` first, which notices a cooldown that has ended."""
        now = self._clock.now()
        return tuple(
            Transition(number, name, state, max(now - at, 0)) for number, name, state, at in self._transitions.copy()
        )

    def confirm(self, sequence: int) -> None:
        """The server has the transitions up to this one."""
        while self._transitions and self._transitions[0][0] <= sequence:
            self._transitions.popleft()

    def _mirror_one(self, breaker: Breaker, state: BreakerState, now: float) -> BreakerReport:
        with self._lock:
            if state != self._mirrored.get(breaker.name, "closed"):
                self._mirrored[breaker.name] = state
                self._moved(breaker.name, state, now)
        return BreakerReport(breaker.name, state, breaker.forced.value)

    def _moved(self, name: str, state: BreakerState, at: float) -> None:
        self._transitions.append((next(self._sequence), name, state, at))
        self._changed()
