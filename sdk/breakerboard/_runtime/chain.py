"""The chain: admits a request, walks the paths until one answers, and records what happened."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

from msgspec.structs import replace

from breakerboard._answer import Answer, NoAnswer
from breakerboard._client.buffer import SendBuffer
from breakerboard._concurrency.clock import to_ms
from breakerboard._concurrency.fork import random_source
from breakerboard._errors import label
from breakerboard._policies.call_budget import CallBudget
from breakerboard._protocol.records import CUT_OFF, Attempt, StageTiming
from breakerboard._runtime.admission import Admission
from breakerboard._runtime.attempt import PathAttempt, run_attempt
from breakerboard._runtime.breaker_registry import BreakerRegistry
from breakerboard._runtime.context import RequestContext
from breakerboard._runtime.hedging import HedgedWalk
from breakerboard._runtime.path_runtime import PathRuntime
from breakerboard._settings import LiveValue
from breakerboard._snapshot import IMMUTABLE, ValueSnapshot

FINISH_WITHIN_DEADLINES = 10


class AttemptObserver(Protocol):
    """Takes over each attempt as it ends, for the work that goes on after it."""

    def answered(self, attempt: PathAttempt, value: Any) -> None: ...

    def give_up(self, attempt: PathAttempt, cause: str, now: float) -> None: ...


class Chain:
    """Serves sync, async and streaming calls alike: they differ only in the call's driver."""

    def __init__(
        self,
        paths: Sequence[PathRuntime],
        registry: BreakerRegistry,
        admission: Admission,
        observer: AttemptObserver,
        buffer: SendBuffer,
        budget_ms: float | None,
        hedge_budget: float,
        passthrough: Callable[[Exception], bool],
    ) -> None:
        self.paths = paths
        self.registry = registry
        self.settings = registry.settings
        self.passthrough = passthrough
        self._admission = admission
        self._observer = observer
        self._buffer = buffer
        self._budget_ms = registry.settings.declare("budget_ms", "", budget_ms)
        self._caches = [path.cache for path in paths if path.cache]
        share = LiveValue(hedge_budget)
        if any(path.can_hedge for path in paths):
            share = registry.settings.declare("hedge_budget", "", hedge_budget)
        self._hedge_budget = CallBudget(share)

    async def answer(self, call: RequestContext) -> Answer[Any]:
        attempt = await self.walk(call)
        last, total_ms = self.finish(attempt, None, attempt.value)
        path, age_s = attempt.path, attempt.age_s
        attempts, notice = tuple(call.attempts), path.notice(age_s)
        return Answer(
            attempt.value, path.name, last.latency_ms, total_ms, not path.primary, call.id, attempts, notice, age_s
        )

    async def walk(self, call: RequestContext) -> PathAttempt:
        """The attempt that answered, still open for `finish` or `drop`. Raises `NoAnswer` if there is none."""
        clock, settings = call.driver.clock, self.settings
        now = call.started = clock.now()
        if now >= settings.next_expiry:
            settings.refresh()
        call.config_version = settings.version
        if trial := settings.trial:
            is_tried, labels = trial.assign(call.key)
            call.trial, call.labels = trial if is_tried else None, (call.labels or {}) | labels
        budget_ms = self._budget_ms.of(call.trial)
        budget_ends = math.inf if budget_ms is None else now + budget_ms / 1000
        if call.run:
            budget_ends = min(budget_ends, now + call.run.left_s())
        first = self._admission.admit(call)
        if not isinstance(first, int):
            raise self._refusal(call, first or await self._admission.shed(call)) from call.error
        if type(call.request) not in IMMUTABLE:
            call.snapshot = ValueSnapshot(call.request)
        for cache in self._caches:
            call.cache_keys = {**call.cache_keys, cache: cache.identify(call)}

        for position, path in enumerate(self.paths):
            attempt = PathAttempt(call, path, now)
            try:
                skipped = Attempt(path.name, 0, "shed") if position < first else self._admit(attempt, budget_ends)
                if skipped:
                    call.attempts.append(skipped)
                    continue
                if path.hedge_after_ms.of(call.trial) is not None:
                    admit, others = partial(self._admit, budget_ends=budget_ends), self.paths[position + 1 :]
                    winner, mistake = await HedgedWalk(attempt, others, self._hedge_budget, admit, self._give_up).walk()
                    if winner is None:
                        break
                    attempt = winner
                    if mistake:
                        raise mistake
                    return attempt
                cause = await run_attempt(attempt, call.driver)
            except BaseException as error:
                self.drop(attempt, error)
                raise
            if cause is None:
                return attempt
            now = clock.now()
            self._give_up(attempt, cause, now)
        # The caller can act on it, if the request did not fit the path that it was meant for.
        if call.too_long and (
            mistake := call.too_long.get(next(each.path for each in call.attempts if each.cause != "skipped"))
        ):
            if not any(map(_is_miss, call.attempts)):
                self.drop(attempt, mistake)
            else:  # A path that might have taken it was down.
                self._close(call, clock.now(), spent=False)
            raise mistake
        raise self._refusal(call, NoAnswer()) from call.error

    def finish(self, attempt: PathAttempt, cause: str | None, value: Any) -> tuple[Attempt, float]:
        """End the request with this attempt. `value` is the whole answer, or None if there is none to keep."""
        call = attempt.call
        spent = attempt.path.cache is None
        if call.estimate and call.tokens is None and spent:
            attempt.tokens = call.estimate
        now = call.driver.clock.now()
        call.attempts.append(last := attempt.end(cause, now if call.streaming else attempt.ready_at or now))
        total_ms = self._close(call, now, spent=spent)
        if cause is None:
            self._observer.answered(attempt, value)
        return last, total_ms

    def drop(self, attempt: PathAttempt, error: BaseException) -> None:
        """End a request that its caller gave up, or was to blame for. It is no failure, so nothing counts it.

        That is, unless only a fallback has refused it: the path that it was meant for might have answered.
        """
        spent = attempt.error is None and attempt.job is not None and attempt.job.error is None
        call, now = attempt.call, attempt.call.driver.clock.now()
        written = attempt.end("skipped", now)
        attempt.stop()
        before = [path.name for path in self.paths[: self.paths.index(attempt.path)]]
        if isinstance(error, Exception) and any(_is_miss(each) for each in call.attempts if each.path in before):
            call.attempts.append(replace(written, cause="error", error=label(error)))
            self._close(call, now, spent=spent)
            return
        self._admission.leave(call, spent=spent)
        if call.run:
            call.run.mistake = error

    def tell_run(self, call: RequestContext, attempts: Sequence[Attempt], total_ms: float) -> None:
        if call.run:
            call.run.note(self._buffer.service, call.id, attempts, total_ms, self.paths[0].name, call.is_discarded)

    def _give_up(self, attempt: PathAttempt, cause: str, now: float) -> None:
        attempt.call.has_code_running |= cause in CUT_OFF
        self._observer.give_up(attempt, cause, now)

    def _admit(self, attempt: PathAttempt, budget_ends: float) -> Attempt | None:
        """Give the attempt its time and its permit, or say why it is skipped."""
        call, path, now = attempt.call, attempt.path, attempt.started
        try:
            if path.function is None or (path.code.when and not path.code.when(call.as_sent())):
                return Attempt(path.name, 0, "skipped")
        except Exception as error:
            call.error = error
            return Attempt(path.name, 0, "error", label(error))
        if path.primary and call.deadline_ms is not None:
            budget_ends = min(budget_ends, now + call.deadline_ms / 1000)
        if budget_ends <= now:
            return Attempt(path.name, 0, "budget")
        if budget_ends < attempt.until:
            attempt.until, attempt.cut_cause = budget_ends, "budget"
        elif (rate := path.finish_rate.of(call.trial)) and random_source.draw() < rate:
            # Drawn before the call starts, so the sample cannot lean towards any duration.
            attempt.finish_by = now + FINISH_WITHIN_DEADLINES * attempt.deadline_ms / 1000
        breaker = attempt.breaker
        if path.stages and not breaker.refusal(now) and (blocked := path.blocked_stage(now, call.kept, call.trial)):
            stage, cause = blocked
            return Attempt(path.name, 0, cause, stages=(StageTiming(stage, 0, cause=cause),))
        permit = breaker.admit(now, attempt.until)
        if isinstance(permit, str):
            return Attempt(path.name, 0, permit)
        attempt.permit = permit
        return None

    def _refusal(self, call: RequestContext, error: NoAnswer) -> NoAnswer:
        self._close(call, call.driver.clock.now(), spent=False)
        error.attempts, error.request_id = tuple(call.attempts), call.id
        return error

    def _close(self, call: RequestContext, now: float, *, spent: bool) -> float:
        # A call that was cut off was most likely billed all the same.
        if call.reservation and not spent:
            spent = any(each.cause in CUT_OFF and each.latency_ms for each in call.attempts)
        self._admission.leave(call, spent=spent)
        total_ms = to_ms(now - call.started)
        if call.run:
            self.tell_run(call, call.attempts, total_ms)
        if self._buffer.open:
            record = self._buffer.record_of(call.attempts[-1], call.labels)
            record.id, record.config_version, record.trace_id = call.id, call.config_version, call.trace_id
            record.total_ms, record.level = total_ms, call.level
            if len(call.attempts) > 1:
                record.earlier_attempts = tuple(call.attempts[:-1])
            if call.run:
                record.in_run = call.run.link
            self._buffer.add_record(record)
        return total_ms


def _is_miss(attempt: Attempt) -> bool:
    return attempt.cause not in ("skipped", "too_long")
