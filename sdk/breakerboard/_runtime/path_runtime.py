"""A path as one service runs it: its live settings, its breaker and its threads."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Container
from functools import cached_property, partial
from typing import Any

from breakerboard._concurrency.workers import Workers
from breakerboard._policies.breaker import BreakerSettings
from breakerboard._policies.cache import Cache, CacheStore
from breakerboard._policies.retry import Retries, Retry
from breakerboard._runtime.breaker_registry import BreakerRegistry
from breakerboard._runtime.context import current
from breakerboard._runtime.path import Path, is_empty
from breakerboard._settings import LiveValue
from breakerboard._trial import RunningTrial
from breakerboard._validate import is_async

FALLBACK_NOTICE = "This answer was produced in a reduced mode and may be less complete than usual."


class PathRuntime:
    def __init__(
        self, path: Path[Any, Any], registry: BreakerRegistry, *, primary: bool, scored: bool, has_next: bool = False
    ) -> None:
        name, settings = path.name, registry.settings
        self._settings = settings
        self.code = path
        self.name = name
        self.primary = primary
        self.cache = CacheStore(name, path.function, settings) if isinstance(path.function, Cache) else None
        self.function: Callable[[Any], Any] | None = self._from_cache if self.cache else path.function  # type: ignore[assignment]
        self.is_async = is_async(self.function)
        self.is_generator = inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function)
        self.is_empty = path.is_empty or is_empty
        self.workers = Workers(name, path.max_threads, stuck_limit=max(path.max_threads // 4, 1))

        self.deadline_ms = settings.declare("deadline_ms", name, path.deadline_ms)
        self.breaker = registry.add_breaker(name, path.breaker or BreakerSettings(empty_trips=not self.cache))
        self.retries = Retries(name, path.retry or Retry(max_retries=0), settings)
        self.finish_rate = settings.declare("finish_rate", name, path.finish_rate)
        self.shadow_rate = LiveValue(0.0) if primary else settings.declare("shadow_rate", name, path.shadow_rate)
        score_rate = (0.05 if primary else 0.25) if path.score_rate is None else path.score_rate
        self.score_rate = settings.declare("score_rate", name, score_rate) if scored else LiveValue(0.0)
        self.can_hedge = has_next and self.function is not None
        self.hedge_after_ms: LiveValue[float | None] = LiveValue(None)
        self.hedge = LiveValue(path.hedge)
        if self.can_hedge:
            self.hedge_after_ms = settings.declare("hedge_after_ms", name, path.hedge_after_ms)
            self.hedge = settings.declare("hedge", name, path.hedge)
        if self.is_generator or path.stall_ms or path.commit_on:
            settings.declare("stall_ms", name, path.stall_ms)
        if self.function is None:
            settings.leave_to_app(name, ("deadline_ms", "forced"))

        self.stages = [registry.stage(stage) for stage in path.stages]
        registry.probe_on_raise(self.deadline_ms, self.breaker)
        for stage in self.stages:
            registry.probe_on_raise(stage.deadline_ms, self.breaker)

    @cached_property
    def stall_ms(self) -> LiveValue[float | None]:
        """Declared at the first stream, where the code did not show that this path streams."""
        return self._settings.declare("stall_ms", self.name, self.code.stall_ms)

    def blocked_stage(
        self, now: float, kept: Container[str], trial: RunningTrial | None = None
    ) -> tuple[str, str] | None:
        """A stage that the path needs and cannot have, with the cause. One whose result is `kept` is not needed."""
        for stage in self.stages:
            if (cause := stage.breaker.of(trial).refusal(now)) and stage.name not in kept:
                return stage.name, cause
        return None

    def _from_cache(self, request: Any) -> Any:
        inside = current.get()
        assert inside is not None
        assert self.cache is not None
        return self.cache.look_up(inside[0].call, partial(setattr, inside[0], "age_s"))

    def notice(self, age_s: float | None) -> str | None:
        if self.primary or self.code.notice is not None:
            return self.code.notice
        return FALLBACK_NOTICE if age_s is None else f"This is a saved answer from {_roughly(age_s)} ago."


def _roughly(age_s: float) -> str:
    for unit, size_s in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if count := int(age_s // size_s):
            return f"{count} {unit}{'s' if count > 1 else ''}"
    return "less than a minute"
