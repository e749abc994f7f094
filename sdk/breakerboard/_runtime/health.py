"""Health checks, and the endpoint that shows them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from contextvars import Context
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

import msgspec

from breakerboard import _validate as validate
from breakerboard._concurrency.clock import Clock, to_ms
from breakerboard._concurrency.drivers import Driver
from breakerboard._concurrency.fork import ForkAware
from breakerboard._concurrency.jobs import Job, Loop, running_loop
from breakerboard._concurrency.workers import Workers
from breakerboard._errors import label
from breakerboard._numbers import make_plain
from breakerboard._protocol.reports import CheckReport
from breakerboard._settings import LiveSettings

Message = MutableMapping[str, Any]


@dataclass(frozen=True)
class Check:
    """A test of one component. It fails if `function()` raises, returns False or takes over `timeout_s`.

    It runs at most once every `interval_s`, however many ask. A failure makes the service down if the check is
    `critical`, and degraded if not.
    """

    name: str
    function: Callable[[], object]
    _: KW_ONLY
    critical: bool = True
    timeout_s: float = 2
    interval_s: float = 10

    def __post_init__(self) -> None:
        make_plain(self)
        validate.name("a check's name", self.name)
        owner = f"Check {self.name!r}"
        validate.function(owner, "function", self.function, required=True)
        validate.setting(owner, "check_timeout_s", self.timeout_s, called="timeout_s")
        validate.number(owner, "interval_s", self.interval_s, 0.1, 86_400)


@dataclass(frozen=True)
class Health:
    """The service's health. Send `body` as JSON with `status_code`: 503 when it is down, else 200."""

    status: Literal["healthy", "degraded", "down"]
    status_code: int
    body: dict[str, Any]


class _LastResult(NamedTuple):
    error: str | None
    latency_ms: float
    at: float


class _CheckRun(NamedTuple):
    job: Job
    started: float
    until: float


class _Checker(ForkAware):
    """Keeps one check's latest result. It has no thread: whoever looks moves it along."""

    def __init__(self, check: Check, settings: LiveSettings, clock: Clock, finished: Callable[[], None]) -> None:
        super().__init__()
        self.check = check
        self.is_async = validate.is_async(check.function)
        self._clock = clock
        self._finished = finished
        self._timeout_s = settings.declare("check_timeout_s", check.name, check.timeout_s)
        self._workers = Workers(check.name, 3)

    def renew(self) -> None:
        super().renew()
        self.result: _LastResult | None = None
        self._run: _CheckRun | None = None

    def advance(self, loop: Loop | None) -> _CheckRun | None:
        """Note a run that has ended, and start one if it is due. Gives the run under way."""
        self.collect()
        now = self._clock.now()
        with self._lock:
            if self._run or (self.result and now - self.result.at < self.check.interval_s):
                return self._run
            job = Job(self.check.function, (), Context(), self._clock, loop)
            run = self._run = _CheckRun(job, now, now + self._timeout_s.value)
        job.wakers.append(self._finished)
        if not job.start(self.is_async, self._workers):
            job.error, job.ended = TimeoutError(), now
            job.settle()
        return run

    def collect(self) -> None:
        with self._lock:
            if self._run is None:
                return
            job, started, until = self._run
            if job.done and job.ended <= until:
                failed = job.value is not None and type(job.value).__name__ in ("bool", "bool_") and not job.value
                error = label(job.error) if job.error is not None else "CheckFailed" if failed else None
                self.result = _LastResult(error, to_ms(job.ended - started), job.ended)
            elif self._clock.now() >= until:
                job.cancel()
                self.result = _LastResult("TimeoutError", to_ms(until - started), until)
            else:
                return
            self._run = None


class Checks(ForkAware):
    def __init__(
        self, checks: Iterable[Check], settings: LiveSettings, clock: Clock, changed: Callable[[], None]
    ) -> None:
        super().__init__()
        self._clock = clock
        self._checkers = [_Checker(check, settings, clock, changed) for check in checks]
        if loop := running_loop():
            self.caller: Driver | None = Driver(clock, loop)

    def renew(self) -> None:
        super().renew()
        self.caller = None
        """How the app last called. An async check waits for this: run on another loop, it could break a client."""

    def advance(self) -> None:
        for checker in self._checkers:
            if self.caller or not checker.is_async:
                checker.advance(self.caller.loop if self.caller else None)

    async def health(self, driver: Driver) -> Health:
        if driver.loop or not self.caller:
            self.caller = driver
        # A blocking caller on the app's own loop would keep the checks from ever running there.
        loop = driver.loop or (None if running_loop() else self.caller.loop)
        runs = [(checker, checker.advance(loop)) for checker in self._checkers]
        checks = {}
        for checker, run in runs:
            if run:
                await driver.wait(run.job, run.until)
                checker.collect()
            assert checker.result is not None
            error, latency_ms, _ = checker.result
            entry = {"healthy": error is None, "critical": checker.check.critical, "latency_ms": latency_ms}
            checks[checker.check.name] = entry | ({"error": error} if error else {})
        failed = [entry["critical"] for entry in checks.values() if not entry["healthy"]]
        status: Literal["healthy", "degraded", "down"] = "down" if any(failed) else "degraded" if failed else "healthy"
        body = {"healthy": status != "down", "status": status, "checks": checks}
        return Health(status, 503 if status == "down" else 200, body)

    def describe(self) -> tuple[CheckReport, ...]:
        """This part of the instance's report."""
        now = self._clock.now()
        return tuple(
            CheckReport(
                name=checker.check.name,
                status="down" if result.error else "healthy",
                error=result.error,
                latency_ms=result.latency_ms,
                critical=checker.check.critical,
                age_s=max(now - result.at, 0),
                interval_s=checker.check.interval_s,
            )
            for checker in self._checkers
            if (result := checker.result)
        )


class HealthApp:
    """An ASGI app. It is an object because Starlette would take a function for a request handler."""

    def __init__(self, health: Callable[[], Awaitable[Health]]) -> None:
        self._health = health

    async def __call__(
        self, scope: Message, receive: Callable[[], Awaitable[Message]], send: Callable[[Message], Awaitable[None]]
    ) -> None:
        if scope["type"] != "http":
            return
        health = await self._health()
        body = msgspec.json.encode(health.body)
        headers = [
            (b"content-type", b"application/json"),
            (b"content-length", b"%d" % len(body)),
            (b"cache-control", b"no-store"),
        ]
        await send({"type": "http.response.start", "status": health.status_code, "headers": headers})
        await send({"type": "http.response.body", "body": b"" if scope["method"] == "HEAD" else body})
