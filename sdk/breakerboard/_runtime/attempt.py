"""Runs one path under its deadline, with its retries, and names the cause if it gives no answer."""

from __future__ import annotations

import asyncio
import inspect
import math
from contextvars import copy_context
from typing import Any

from msgspec.structs import replace

from breakerboard._answer import StageUnavailable
from breakerboard._concurrency.chunk_pump import ChunkPump
from breakerboard._concurrency.clock import to_ms
from breakerboard._concurrency.drivers import Driver
from breakerboard._concurrency.jobs import Job, Promise
from breakerboard._errors import exceeds_context, label, leaves
from breakerboard._log import log
from breakerboard._policies.breaker import Permit
from breakerboard._protocol.records import CUT_OFF, Attempt, StageTiming
from breakerboard._runtime.context import AttemptContext, RequestContext, current, ran_out
from breakerboard._runtime.path import is_empty
from breakerboard._runtime.path_runtime import PathRuntime


class PathAttempt(AttemptContext):
    """One attempt, from its admission until it is written down as an `Attempt`."""

    permit: Permit | None = None
    promise: Promise | None = None
    value: Any = None
    error: BaseException | None = None
    first_chunk_ms: float | None = None
    is_cut_short = False
    is_hedge = False
    start_ms: float | None = None
    ready_at: float | None = None
    """In a hedged walk: when it had its answer, which is taken only at `chosen_at`."""
    chosen_at: float | None = None

    def __init__(self, call: RequestContext, path: PathRuntime, started: float) -> None:
        AttemptContext.__init__(self, call, path.name, started, path.deadline_ms.of(call.trial))
        self.job: Job | None = None
        self.pump: ChunkPump | None = None
        self.path = path
        self.breaker = path.breaker.of(call.trial)

    def stop(self) -> None:
        """Let go of the path's code, wherever it is."""
        self.mode = "cut" if self.mode == "sampled" else self.mode
        if self.pump:
            self.pump.close()
        if self.job:
            # One that lost a race had time left, and a lost hedge shuts out only further hedges.
            self.job.cancel(is_stuck=self.is_hedge or not self.has_lost)

    def end(self, cause: str | None, now: float) -> Attempt:
        """Tell the breakers, and write the attempt down."""
        if cause == "cancelled":
            self.has_lost = True
        if self.permit:
            self.breaker.record(self.permit, cause, now)
            self.permit = None
        if self.mode == "counted":
            self.mode = "over" if cause is None else "cut"
        if self.job and self.job.done:
            # The job's context leads back here, and a cycle would keep the request until the collector next runs.
            self.job = self.promise = None
        stages: tuple[StageTiming, ...] = ()
        if self.stage_calls:
            stages = tuple([stage_call.timing(cause, now) for stage_call in self.stage_calls])
        if self.path.cache and self.tokens is None:
            self.tokens = 0
        written = Attempt(
            self.path.name,
            to_ms(now - self.started),
            cause,
            label(self.error) if cause in ("error", "too_long") and self.error is not None else None,
            stages,
            self.retries,
            None if self.tokens is None else round(self.tokens),
            self.first_chunk_ms,
        )
        if self.start_ms is not None:
            written = replace(written, start_ms=self.start_ms)
        if self.usage is None:
            return written
        # A stream tells its usage last, so one that broke or was closed early has told at most that of other calls.
        was_whole = self.ready_at is not None and self.pump is None
        is_cut = (cause in CUT_OFF and not was_whole) or (self.is_cut_short and not self.usage.has_output)
        return self.usage.written_into(written, is_cut=is_cut)


async def run_attempt(attempt: PathAttempt, driver: Driver) -> str | None:
    """The cause, or None with the answer in `attempt.value`. For a stream, that is the chunks up to its commit.

    What the caller must see is raised: its own mistakes, its cancellation and Ctrl-C.
    """
    path = attempt.path
    if path.retries.budget.spent:
        path.retries.budget.earn()
    while True:
        if (promise := _start(attempt)) is None:
            return "saturated"
        if not await driver.wait(promise, attempt.until):
            return attempt.cut_cause
        cause = cause_of_result(attempt, promise)
        if cause != "error" or attempt.mode != "counted" or not isinstance(error := attempt.error, Exception):
            return cause
        left_s = attempt.until - driver.clock.now()
        wait_s = path.retries.wait_s(error, len(attempt.retries), left_s, attempt.call.trial)
        if wait_s is None or _breaker_has_opened(attempt):
            return cause
        await driver.sleep(wait_s)
        if driver.clock.now() >= attempt.until or _breaker_has_opened(attempt):
            return cause
        attempt.retries += (label(error),)
        attempt.error = None
        if attempt.usage:
            attempt.usage.begin_retry()


def cause_of_result(attempt: PathAttempt, promise: Promise) -> str | None:
    """The cause for a try that has ended, or None for an answer."""
    if promise.error is not None:
        cause = cause_of_error(attempt, promise.error)
        return (
            attempt.cut_cause
            if cause == "error" and ran_out(attempt.started, attempt.stops_at, promise.ended)
            else cause
        )
    attempt.value = promise.value
    if attempt.pump:
        attempt.first_chunk_ms = to_ms(promise.ended - attempt.started) if promise.value else None
        return None if promise.value else "empty"
    try:
        return "empty" if attempt.path.is_empty(promise.value) else None
    except Exception as error:
        return cause_of_error(attempt, error)


def cause_of_error(attempt: PathAttempt, error: BaseException) -> str:
    """The cause for an exception out of a path, unless it is one to raise to the caller."""
    if isinstance(error, StageUnavailable):
        return error.cause
    if isinstance(error, ExceptionGroup) and all(isinstance(each, StageUnavailable) for each in leaves(error)):
        return cause_of_error(attempt, next(leaves(error)))
    # A cancellation that arrives as a result came from within the path, not from the caller.
    if not isinstance(error, Exception | asyncio.CancelledError):
        raise error
    if isinstance(error, Exception) and (call := attempt.call).passthrough(error):
        if not exceeds_context(error):
            raise error
        attempt.error = call.error = error
        call.too_long = {**call.too_long, attempt.path.name: error}
        return "too_long"
    log.debug("path %s raised", attempt.path.name, exc_info=error)
    attempt.error = attempt.call.error = error
    return "error"


def _start(attempt: PathAttempt) -> Promise | None:
    path, call, driver = attempt.path, attempt.call, attempt.call.driver
    function, is_async = path.function, path.is_async
    assert function is not None
    context = copy_context()
    context.run(current.set, (attempt, math.inf))
    if call.streaming:
        commits = call.commit_on or path.code.commit_on or _has_content
        attempt.pump = pump = ChunkPump(function, commits, driver.clock, path.workers)
        is_async = is_async or inspect.isasyncgenfunction(function)
        function = pump.arun if is_async else pump.run
    request = call.request
    if call.snapshot:
        request, call.is_handed_out = call.as_sent(), True
    attempt.job = job = Job(function, (request,), context, driver.clock, driver.loop)
    attempt.promise = job
    if attempt.pump:
        attempt.pump.follow(job)
        attempt.promise = attempt.pump.ready
    if job.start(is_async, path.workers, attempt.is_hedge or attempt.cut_cause == "budget"):
        return attempt.promise
    attempt.job = None
    return None


def _has_content(chunk: Any) -> bool:
    return not is_empty(chunk)


def _breaker_has_opened(attempt: PathAttempt) -> bool:
    """Whether a breaker has opened since the attempt was admitted, so that a retry would only add to the harm."""
    call, breaker, now = attempt.call, attempt.breaker, attempt.call.driver.clock.now()
    call.registry.settings.refresh()
    if attempt.path.blocked_stage(now, call.kept, call.trial):
        return True
    return breaker.forced.value == "open" or (breaker.forced.value is None and breaker.state(now) == "open")
