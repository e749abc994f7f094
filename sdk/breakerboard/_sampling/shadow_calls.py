"""Sends a sample of answered requests to a fallback as well, to prove that it works while it is idle."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from breakerboard._client.buffer import SendBuffer
from breakerboard._concurrency.background import Background
from breakerboard._concurrency.drivers import Driver
from breakerboard._concurrency.fork import random_source
from breakerboard._concurrency.thread_hook import hooked
from breakerboard._policies.rate_limit import Limiter, OverLimit
from breakerboard._runtime.attempt import PathAttempt, run_attempt
from breakerboard._runtime.context import RequestContext
from breakerboard._runtime.path_runtime import PathRuntime
from breakerboard._runtime.run_context import current_run
from breakerboard._sampling.scoring import Scoring
from breakerboard._streaming.reader import StreamReader

MAX_SHADOWS = 4


class ShadowCalls:
    def __init__(self, paths: Sequence[PathRuntime], limiter: Limiter, scoring: Scoring, buffer: SendBuffer) -> None:
        self._limiter = limiter
        self._scoring = scoring
        self._buffer = buffer
        self.pools = {path: Background("shadow", MAX_SHADOWS) for path in paths}

    def start(self, call: RequestContext, path: PathRuntime, fill: Callable[[], None] | None) -> bool:
        """False if none is made. Otherwise `fill`, which caches the real answer, is called once it has ended."""
        untried = all(each.path != path.name for each in call.attempts)
        is_wanted = untried and call.level == "normal" and self._buffer.open
        return is_wanted and self.pools[path].start(self._shadow_then_fill, call, path, fill)

    async def _shadow_then_fill(self, real: RequestContext, path: PathRuntime, fill: Callable[[], None] | None) -> None:
        """A cache that already held this very answer would always look ready."""
        try:
            await self._shadow(real, path)
        finally:
            if fill:
                fill()

    async def _shadow(self, real: RequestContext, path: PathRuntime) -> None:
        """Run a fallback as if it were the first path tried: with its whole deadline and no kept results."""
        clock = real.driver.clock
        driver = Driver(clock, real.driver.loop)
        current_run.set(None)
        request = real.as_sent(for_later=True)
        call = RequestContext(request, random_source.new_id(), driver, real.registry, real.passthrough)
        call.key, call.streaming, call.commit_on = real.key, real.streaming, real.commit_on
        call.trace_id, call.config_version, call.estimate = real.trace_id, real.config_version, real.estimate
        call.snapshot, call.cache_keys = real.snapshot, real.cache_keys
        call.trial, now = real.trial, clock.now()
        if path.breaker.of(call.trial).refusal(now) or path.blocked_stage(now, (), call.trial):
            return
        if path.code.when and not hooked(path.code.when, call.request):
            return
        # Its tokens are real money, so the fleet's limits count them. The user did not ask for it, so no key's do.
        reserved = self._limiter.reserve(None, call.estimate, requests=0)
        if isinstance(reserved, OverLimit):
            return
        call.reservation = reserved
        attempt = PathAttempt(call, path, now)
        attempt.mode = "sampled"
        try:
            cause = await run_attempt(attempt, driver)
            if cause is None and call.streaming:
                cause, attempt.value = await StreamReader(attempt, keep=True).drain()
        finally:
            attempt.stop()
            call.settle(spent=path.cache is None and attempt.error is None)
        made = attempt.end(cause, clock.now())
        self._buffer.add(
            made, real.labels, kind="shadow", id=call.id, config_version=call.config_version, trace_id=call.trace_id
        )
        if cause is None and attempt.value is not None and path.score_rate.of(call.trial):
            self._scoring.start(call, path, attempt.value)
