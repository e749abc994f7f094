"""Work off the request's path: late calls, shadow calls, sampled scoring and filling caches. All of it is bounded."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextvars import copy_context
from typing import Any

from breakerboard._client.buffer import SendBuffer
from breakerboard._concurrency.background import Background, call_within
from breakerboard._concurrency.drivers import Driver
from breakerboard._concurrency.fork import random_source
from breakerboard._concurrency.jobs import Promise
from breakerboard._concurrency.workers import Workers
from breakerboard._log import Warnings
from breakerboard._policies.rate_limit import Limiter, OverLimit
from breakerboard._runtime.attempt import attempt, cause_of_result
from breakerboard._runtime.context import AttemptContext, RequestContext
from breakerboard._runtime.path_runtime import PathRuntime
from breakerboard._streaming.reader import StreamReader

Scores = Mapping[str, float | None]
Scorer = Callable[[Any, Any], Scores | Coroutine[Any, Any, Scores | None] | None]

MAX_LATE = 16
MAX_SHADOWS = 4
MAX_JUDGES = 4
MAX_AWAITING_JUDGE = 200
JUDGE_WITHIN_S = 120


class Sampler:
    """Each path has its own bounds, so that a busy primary cannot crowd out a rare fallback."""

    def __init__(
        self,
        lanes: Sequence[PathRuntime],
        limiter: Limiter,
        scorer: Scorer | None,
        outbox: SendBuffer,
        warnings: Warnings,
    ) -> None:
        self._limiter = limiter
        self._scorer = scorer
        self._outbox = outbox
        self._warnings = warnings
        self._fallbacks = [lane for lane in lanes[1:] if lane.function]
        self._shelves = {lane: lane.shelf for lane in lanes if lane.shelf}
        # Caches are filled from the first path that can make an answer, which is the primary unless that is a cache.
        self._source = next((lane for lane in lanes if not lane.shelf), None)
        self._late = {lane: Background("late", MAX_LATE) for lane in lanes}
        self._shadows = {lane: Background("shadow", MAX_SHADOWS) for lane in lanes}
        self._judges = {lane: Background("scoring", MAX_JUDGES, MAX_AWAITING_JUDGE) for lane in lanes}
        self._scorers = Workers("scorer", 2 * MAX_JUDGES * len(lanes))
        self.keeps_answers = bool(scorer or self._shelves)

    @property
    def busy(self) -> bool:
        return any(each.busy for pool in (self._late, self._shadows, self._judges) for each in pool.values())

    def answered(self, turn: AttemptContext, value: Any) -> None:
        call, lane = turn.call, turn.lane
        fills = {}
        if value is not None:
            if self._shelves and lane is self._source:
                fills = {cache: shelf.prepare(call, value, self._warnings) for cache, shelf in self._shelves.items()}
            if lane.score_rate.value and random_source.draw() < lane.score_rate.value:
                self._score(call, lane, value)
        for other in self._fallbacks:
            rate = other.shadow_rate.value
            drawn = rate and random_source.draw() < rate and call.level == "normal" and self._outbox.open
            untried = drawn and all(each.path != other.name for each in call.attempts)
            if untried and self._shadows[other].start(self._shadow_then_fill, call, other, fills.get(other)):
                fills.pop(other, None)
        for fill in fills.values():
            if fill:
                fill()

    def give_up(self, turn: AttemptContext, cause: str, now: float) -> None:
        """End an attempt that gave no answer. One drawn to finish is left running, if there is room for one more."""
        outcome, late = turn.outcome, False
        if turn.finish_by and cause == "deadline" and outcome and self._outbox.open:
            # What a stage's own deadline ended was not cut off at the path's.
            late = not outcome.done or outcome.ended >= turn.until
        if late:
            turn.mode = "aside"
        turn.call.attempts.append(turn.end(cause, now))
        if not (late and self._late[turn.lane].start(self._finish, turn, outcome)):
            turn.stop()

    async def _finish(self, turn: AttemptContext, outcome: Promise) -> None:
        assert turn.finish_by is not None
        clock = turn.call.driver.clock
        try:
            ended = await Driver(clock).wait(outcome, turn.finish_by)
            cause = cause_of_result(turn, outcome) if ended else "deadline"
        except Exception as error:  # The caller's own mistake, with no caller left to raise it to.
            turn.error, cause = error, "error"
        finally:
            turn.stop()
        # Stopped by an open breaker or a lack of threads, it shows only that it takes at least this long.
        cause = cause if cause in (None, "error", "empty") else "deadline"
        late = turn.end(cause, min(outcome.ended, turn.finish_by) if ended else turn.finish_by)
        self._outbox.add_aside("late", random_source.new_id(), turn.call, late, cut_at_ms=turn.deadline_ms)

    async def _shadow_then_fill(self, real: RequestContext, lane: PathRuntime, fill: Callable[[], None] | None) -> None:
        """A cache that already held this very answer would always look ready."""
        try:
            await self._shadow(real, lane)
        finally:
            if fill:
                fill()

    async def _shadow(self, real: RequestContext, lane: PathRuntime) -> None:
        """Run a fallback as if it were the first path tried: with its whole deadline and no kept results."""
        clock = real.driver.clock
        call = RequestContext(real.chain, real.request, random_source.new_id(), Driver(clock, real.driver.loop))
        call.key, call.streaming, call.commit_on = real.key, real.streaming, real.commit_on
        call.trace_id, call.config_version, call.estimate = real.trace_id, real.config_version, real.estimate
        now = clock.now()
        if lane.breaker.refusal(now) or lane.blocked_stage(now, ()):
            return
        if lane.code.when and not lane.code.when(call.request):
            return
        # Its tokens are real money, so the fleet's limits count them. The user did not ask for it, so no key's do.
        reserved = self._limiter.reserve(None, call.estimate, requests=0)
        if isinstance(reserved, OverLimit):
            return
        call.reservation = reserved
        turn = AttemptContext(call, lane, now)
        turn.mode = "aside"
        try:
            cause = await attempt(turn)
            if cause is None and call.streaming:
                cause, turn.value = await StreamReader(turn, keep=True).drain()
        finally:
            turn.stop()
            call.settle(spent=lane.shelf is None and turn.error is None)
        self._outbox.add_aside("shadow", call.id, call, turn.end(cause, clock.now()))
        if cause is None and turn.value is not None and lane.score_rate.value:
            self._score(call, lane, turn.value)

    def _score(self, call: RequestContext, lane: PathRuntime, value: Any) -> None:
        if self._outbox.open and not self._judges[lane].start(self._judge, call, value):
            self._outbox.count_failed_judgement()

    async def _judge(self, call: RequestContext, value: Any) -> None:
        assert self._scorer is not None
        try:
            args = (call.request, value)
            scores = await call_within(JUDGE_WITHIN_S, self._scorer, args, copy_context(), call.driver, self._scorers)
            judged = scores is None or self._outbox.add_scores(call.id, dict(scores))
        except Exception as error:
            self._warnings.once("scorer", f"the scorer failed with {error!r}; such answers stay unscored")
            judged = False
        if not judged:
            self._outbox.count_failed_judgement()
