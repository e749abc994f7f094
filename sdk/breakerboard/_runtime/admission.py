"""What a request meets before any path: the limits, then the load level."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextvars import copy_context

from breakerboard._answer import NoAnswer, Overloaded, Queued, RateLimited
from breakerboard._concurrency.jobs import Job
from breakerboard._concurrency.workers import Workers
from breakerboard._policies.load_shedding import Load, LoadShedder
from breakerboard._policies.rate_limit import Limiter, OverLimit
from breakerboard._protocol.records import Attempt
from breakerboard._runtime.context import RequestContext
from breakerboard._runtime.path_runtime import PathRuntime
from breakerboard._validate import is_async


class Admission:
    def __init__(self, paths: Sequence[PathRuntime], limiter: Limiter, shedder: LoadShedder, load: Load) -> None:
        self._primary = paths[0].name
        self._limiter = limiter
        self._shedder = shedder
        self._load = load
        self._workers = Workers("enqueue", 64)
        names = [path.name for path in paths]
        minimal = max((position for position, path in enumerate(paths) if not path.cache), default=0)
        critical = _position(names, "critical_path", load.critical_path, minimal)
        high = _position(names, "high_path", load.high_path, min(1, critical))
        if load.critical_path and high > critical:
            raise ValueError("Load: critical_path comes before high_path in the chain; swap them")
        self._first = {"normal": 0, "high": high, "critical": max(critical, high)}

    def admit(self, call: RequestContext) -> int | RateLimited | None:
        """The position in the chain where the request starts, or its refusal, or None if it is to be `shed`."""
        level = call.level = self._shedder.level()
        reserved = self._limiter.reserve(call.key, call.estimate)
        if isinstance(reserved, OverLimit):
            call.attempts.append(Attempt(self._primary, 0, "rate_limited", reserved.limit))
            return _rate_limited(reserved)
        call.reservation = reserved
        if level == "critical" and not call.urgent:
            return None
        self._shedder.in_flight.add(call)
        return self._first[level]

    def leave(self, call: RequestContext, *, spent: bool) -> None:
        self._shedder.in_flight.discard(call)
        if call.reservation:
            call.settle(spent=spent)

    async def shed(self, call: RequestContext) -> NoAnswer:
        """Offer the request to the app's queue. Only a ticket in hand is passed on as one."""
        self.leave(call, spent=False)
        refusal: NoAnswer = Overloaded()
        if enqueue := self._load.enqueue:
            driver = call.driver
            job = Job(enqueue, (call.request,), copy_context(), driver.clock, driver.loop)
            until = driver.clock.now() + self._load.enqueue_deadline_ms / 1000
            if job.start(is_async(enqueue), self._workers):
                try:
                    in_time = await driver.wait(job, until)
                finally:
                    job.cancel()
                call.error = job.error
                if in_time and job.value is not None and job.value is not False:
                    refusal = Queued()
                    refusal.ticket = job.value
        call.attempts.append(Attempt(self._primary, 0, "shed", "queued" if isinstance(refusal, Queued) else None))
        return refusal


def _rate_limited(refusal: OverLimit) -> RateLimited:
    error = RateLimited()
    error.limit = refusal.limit
    error.retry_after_s = None if refusal.wait_s == math.inf else refusal.wait_s
    if error.retry_after_s is None:
        error.message = "This request is more than the usage limit allows."
    return error


def _position(names: list[str], field: str, name: str | None, default: int) -> int:
    if name is not None and name not in names:
        raise ValueError(f"Load: {field} is {name!r}, which is not a path; choose one of {', '.join(names)}")
    return default if name is None else names.index(name)
