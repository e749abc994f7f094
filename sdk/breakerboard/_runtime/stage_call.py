"""One call of a stage: its timing, and its result, which is kept for the rest of the request."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from breakerboard._concurrency.clock import to_ms
from breakerboard._policies.breaker import Breaker, Permit
from breakerboard._protocol.records import CUT_OFF, StageTiming
from breakerboard._snapshot import ValueSnapshot


class KeptResult(NamedTuple):
    work: partial[Any]
    result: ValueSnapshot
    by: object
    """The try that made it. Within one, a repeated call is meant: its arguments may have been changed in place."""


class StageCall:
    """One call of a stage."""

    permit: Permit | None = None
    ended: float | None = None
    cause: str | None = None
    error: str | None = None
    reused = False

    def __init__(self, breaker: Breaker, attempt_started: float, now: float) -> None:
        self._breaker = breaker
        self._start_ms = to_ms(now - attempt_started)
        self.started = now

    def end(self, cause: str | None, now: float, *, counts: bool) -> None:
        self.cause, self.ended = cause, now
        self._release(cause if counts else "skipped", now)

    def timing(self, attempt_cause: str | None, now: float) -> StageTiming:
        """As it stands at the end of the attempt. One that is still running was cut off with it."""
        ended, cause = self.ended, self.cause
        if ended is None:
            ended, cause = now, attempt_cause if attempt_cause in CUT_OFF else None
            self._release("skipped", now)
        latency_ms = to_ms(ended - self.started)
        return StageTiming(self._breaker.name, latency_ms, self._start_ms, cause, self.error, self.reused)

    def _release(self, cause: str | None, now: float) -> None:
        permit, self.permit = self.permit, None
        if permit:
            self._breaker.record(permit, cause, now)
