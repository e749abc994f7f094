"""Lets a sample of the calls that miss their deadline finish, to learn how long they really take."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from breakerboard._client.buffer import SendBuffer
from breakerboard._concurrency.background import Background
from breakerboard._concurrency.clock import to_ms
from breakerboard._concurrency.drivers import Driver
from breakerboard._concurrency.fork import random_source
from breakerboard._concurrency.jobs import Promise
from breakerboard._protocol.records import Attempt
from breakerboard._runtime.attempt import PathAttempt, cause_of_result
from breakerboard._runtime.path_runtime import PathRuntime

MAX_LATE = 16


class LateCalls:
    def __init__(self, paths: Sequence[PathRuntime], buffer: SendBuffer) -> None:
        self._buffer = buffer
        self.pools = {path: Background("late", MAX_LATE) for path in paths}

    def give_up(self, attempt: PathAttempt, cause: str, now: float) -> None:
        """End an attempt that gave no answer. One drawn to finish is left running, if there is room for one more."""
        promise, late = attempt.promise, False
        if attempt.finish_by and cause == "deadline" and promise and self._buffer.open:
            # What a stage's own deadline ended was not cut off at the path's.
            late = not promise.done or promise.ended >= attempt.until
        if late:
            attempt.mode = "sampled"
        attempt.call.attempts.append(attempt.end(cause, now))
        if not (late and self.pools[attempt.path].start(self._finish, attempt, promise)):
            attempt.stop()
        if cause == "cancelled" and attempt.job and self._buffer.open:
            attempt.job.wakers.append(partial(self._count_usage, attempt))

    def _count_usage(self, attempt: PathAttempt) -> None:
        """A thread that lost a hedge runs on, and what it then reports is billed all the same."""
        if attempt.usage:
            took_ms = to_ms(attempt.call.driver.clock.now() - attempt.started)
            is_cut = attempt.pump is not None or not attempt.usage.has_output
            rest = attempt.usage.written_into(Attempt(attempt.path.name, took_ms, "cancelled"), is_cut=is_cut)
            if rest.input_tokens or rest.output_tokens or rest.cost_usd:
                self._add(attempt, rest, None)

    async def _finish(self, attempt: PathAttempt, promise: Promise) -> None:
        assert attempt.finish_by is not None
        clock = attempt.call.driver.clock
        try:
            ended = await Driver(clock).wait(promise, attempt.finish_by)
            cause = cause_of_result(attempt, promise) if ended else "deadline"
        except Exception as error:  # The caller's own mistake, with no caller left to raise it to.
            attempt.error, cause = error, "error"
        finally:
            attempt.stop()
        # Stopped by an open breaker or a lack of threads, it shows only that it takes at least this long.
        cause = "error" if cause == "too_long" else cause if cause in (None, "error", "empty") else "deadline"
        late = attempt.end(cause, min(promise.ended, attempt.finish_by) if ended else attempt.finish_by)
        self._add(attempt, late, attempt.deadline_ms)

    def _add(self, attempt: PathAttempt, late: Attempt, cut_at_ms: float | None) -> None:
        call = attempt.call
        self._buffer.add(
            late,
            call.labels,
            kind="late",
            id=random_source.new_id(),
            config_version=call.config_version,
            trace_id=call.trace_id,
            cut_at_ms=cut_at_ms,
        )
