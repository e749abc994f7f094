"""Decides what follows an attempt: scoring, shadow calls, a late call, and filling caches. All of it is bounded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from breakerboard._client.buffer import SendBuffer
from breakerboard._concurrency.fork import random_source
from breakerboard._log import Warnings
from breakerboard._policies.rate_limit import Limiter
from breakerboard._runtime.attempt import PathAttempt
from breakerboard._runtime.path_runtime import PathRuntime
from breakerboard._sampling.late_calls import LateCalls
from breakerboard._sampling.scoring import Scorer, Scoring
from breakerboard._sampling.shadow_calls import ShadowCalls


class Sampler:
    """Each path has threads of its own, so that a busy primary cannot crowd out a rare fallback."""

    def __init__(
        self,
        paths: Sequence[PathRuntime],
        limiter: Limiter,
        scorer: Scorer | None,
        buffer: SendBuffer,
        warnings: Warnings,
    ) -> None:
        self._warnings = warnings
        self._fallbacks = [path for path in paths[1:] if path.function]
        self._caches = {path: path.cache for path in paths if path.cache}
        # Caches are filled from the first path that can make an answer, which is the primary unless that is a cache.
        self._source = next((path for path in paths if not path.cache), None)
        self._scoring = Scoring(paths, scorer, buffer, warnings)
        self._late = LateCalls(paths, buffer)
        self._shadows = ShadowCalls(paths, limiter, self._scoring, buffer)
        self.keeps_answers = bool(scorer or self._caches)

    @property
    def busy(self) -> bool:
        return any(pool.busy for kind in (self._late, self._shadows, self._scoring) for pool in kind.pools.values())

    def answered(self, attempt: PathAttempt, value: Any) -> None:
        call, path = attempt.call, attempt.path
        fills = {}
        if value is not None:
            if self._caches and path is self._source:
                fills = {owner: cache.prepare(call, value, self._warnings) for owner, cache in self._caches.items()}
            if (rate := path.score_rate.of(call.trial)) and random_source.draw() < rate:
                self._scoring.start(call, path, value)
        for other in self._fallbacks:
            rate = other.shadow_rate.of(call.trial)
            if rate and random_source.draw() < rate and self._shadows.start(call, other, fills.get(other)):
                fills.pop(other, None)
        for fill in fills.values():
            if fill:
                fill()

    def give_up(self, attempt: PathAttempt, cause: str, now: float) -> None:
        self._late.give_up(attempt, cause, now)
