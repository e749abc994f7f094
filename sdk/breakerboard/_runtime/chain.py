"""The chain: admits a request, walks the paths until one answers, and records what happened."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from breakerboard._answer import Answer, Attempt, NoAnswer, StageTiming
from breakerboard._client.buffer import SendBuffer
from breakerboard._concurrency.fork import random_source
from breakerboard._errors import label
from breakerboard._runtime.admission import Admission
from breakerboard._runtime.attempt import attempt
from breakerboard._runtime.breaker_registry import BreakerRegistry
from breakerboard._runtime.context import AttemptContext, RequestContext, to_ms
from breakerboard._runtime.path_runtime import PathRuntime
from breakerboard._sampling.sampler import Sampler

FINISH_WITHIN_DEADLINES = 10


class Chain:
    """Serves sync, async and streaming calls alike: they differ only in the call's driver."""

    def __init__(
        self,
        lanes: Sequence[PathRuntime],
        board: BreakerRegistry,
        admission: Admission,
        aside: Sampler,
        outbox: SendBuffer,
        budget_ms: float | None,
        passthrough: Callable[[Exception], bool],
    ) -> None:
        self.lanes = lanes
        self.board = board
        self.settings = board.settings
        self.passthrough = passthrough
        self._admission = admission
        self._aside = aside
        self._outbox = outbox
        self._budget_ms = board.settings.declare("budget_ms", "", budget_ms)

    async def answer(self, call: RequestContext) -> Answer[Any]:
        turn = await self.walk(call)
        last, total_ms = self.finish(turn, None, turn.value)
        lane, age_s = turn.lane, turn.age_s
        attempts, notice = tuple(call.attempts), lane.notice(age_s)
        return Answer(
            turn.value, lane.name, last.latency_ms, total_ms, not lane.primary, call.id, attempts, notice, age_s
        )

    async def walk(self, call: RequestContext) -> AttemptContext:
        """The attempt that answered, still open for `finish` or `drop`. Raises `NoAnswer` if there is none."""
        clock, settings = call.driver.clock, self.settings
        now = call.started = clock.now()
        if now >= settings.next_expiry:
            settings.refresh()
        call.config_version = settings.version
        budget_ends = math.inf if self._budget_ms.value is None else now + self._budget_ms.value / 1000
        first = self._admission.admit(call)
        if not isinstance(first, int):
            raise self._refusal(call, first or await self._admission.shed(call)) from call.error

        for position, lane in enumerate(self.lanes):
            turn = AttemptContext(call, lane, now)
            try:
                skipped = Attempt(lane.name, 0, "shed") if position < first else self._admit(turn, budget_ends)
                if skipped:
                    call.attempts.append(skipped)
                    continue
                cause = await attempt(turn)
            except BaseException:
                self.drop(turn)
                raise
            if cause is None:
                return turn
            now = clock.now()
            self._aside.give_up(turn, cause, now)
        raise self._refusal(call, NoAnswer()) from call.error

    def finish(self, turn: AttemptContext, cause: str | None, value: Any) -> tuple[Attempt, float]:
        """End the request with this attempt. `value` is the whole answer, or None if there is none to keep."""
        call = turn.call
        spent = turn.lane.shelf is None
        if call.estimate and call.tokens is None and spent:
            turn.tokens = call.estimate
        now = call.driver.clock.now()
        call.attempts.append(last := turn.end(cause, now))
        total_ms = self._close(call, now, spent=spent)
        if cause is None:
            self._aside.answered(turn, value)
        return last, total_ms

    def drop(self, turn: AttemptContext) -> None:
        """End a request that its caller gave up, or was to blame for. It is no failure, so nothing counts it."""
        spent = turn.error is None and turn.job is not None and turn.job.error is None
        turn.end("skipped", turn.call.driver.clock.now())
        turn.stop()
        self._admission.leave(turn.call, spent=spent)

    def _admit(self, turn: AttemptContext, budget_ends: float) -> Attempt | None:
        """Give the attempt its time and its permit, or say why it is skipped."""
        call, lane, now = turn.call, turn.lane, turn.started
        try:
            if lane.function is None or (lane.code.when and not lane.code.when(call.request)):
                return Attempt(lane.name, 0, "skipped")
        except Exception as error:
            call.error = error
            return Attempt(lane.name, 0, "error", label(error))
        if lane.primary and call.deadline_ms is not None:
            budget_ends = min(budget_ends, now + call.deadline_ms / 1000)
        if budget_ends <= now:
            return Attempt(lane.name, 0, "budget")
        if budget_ends < turn.until:
            turn.until, turn.cut_cause = budget_ends, "budget"
        elif lane.finish_rate.value and random_source.draw() < lane.finish_rate.value:
            # Drawn before the call starts, so the sample cannot lean towards any duration.
            turn.finish_by = now + FINISH_WITHIN_DEADLINES * turn.deadline_ms / 1000
        if lane.stages and not lane.breaker.refusal(now) and (blocked := lane.blocked_stage(now, call.kept)):
            stage, cause = blocked
            return Attempt(lane.name, 0, cause, stages=(StageTiming(stage, 0, cause=cause),))
        permit = lane.breaker.admit(now, turn.until)
        if isinstance(permit, str):
            return Attempt(lane.name, 0, permit)
        turn.permit = permit
        return None

    def _refusal(self, call: RequestContext, error: NoAnswer) -> NoAnswer:
        self._close(call, call.driver.clock.now(), spent=False)
        error.attempts, error.request_id = tuple(call.attempts), call.id
        return error

    def _close(self, call: RequestContext, now: float, *, spent: bool) -> float:
        # A call that was cut off was most likely billed all the same.
        if call.reservation and not spent:
            spent = any(each.cause in ("deadline", "budget") and each.latency_ms for each in call.attempts)
        self._admission.leave(call, spent=spent)
        total_ms = to_ms(now - call.started)
        self._outbox.add_call(call, total_ms)
        return total_ms
