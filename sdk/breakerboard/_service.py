"""The service: the class that an app makes and calls."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterable, Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, Literal, Self, TypeVar, Unpack

from breakerboard import _validate as validate
from breakerboard._answer import Answer
from breakerboard._arguments import CallOptions, apply_options, checked_paths, checked_server, full_name, or_environment
from breakerboard._client import connection
from breakerboard._concurrency.clock import SYSTEM, Clock
from breakerboard._concurrency.drivers import AsyncDriver, Driver, drive
from breakerboard._concurrency.fork import random_source
from breakerboard._concurrency.jobs import running_loop
from breakerboard._instance import Instance, Status
from breakerboard._policies.load_shedding import Load
from breakerboard._policies.rate_limit import Limits
from breakerboard._runtime.context import RequestContext
from breakerboard._runtime.health import Check, Health, HealthApp
from breakerboard._runtime.path import Path, R_contra, T_co
from breakerboard._runtime.run_context import current_run, open_run
from breakerboard._sampling.scoring import Scorer
from breakerboard._streaming.stream import AsyncStream, Stream

C = TypeVar("C")
R = TypeVar("R")


class Service(Generic[R_contra, T_co]):
    """A named, ordered chain of paths. Make one for the life of the process; threads and tasks can share it.

    It reports to the server at `url` (else `BREAKERBOARD_URL`) with `token` (else `BREAKERBOARD_TOKEN`), and runs
    alone with neither. It decides every request locally, and serves on if the server is lost. Construction waits up
    to `startup_wait_ms` for the server's config, then uses its copy on disk, then the values in the code.

    - `budget_ms` limits a whole request. `hedge_budget` limits the extra calls that hedging makes, per request.
    - `release` names the app's version. `env` (else `BREAKERBOARD_ENV`) makes the name `name@env`.
    - `labels` go on every request, such as `{"region": "eu"}`. The figures can be narrowed and split by them.
    - `passthrough` names the exceptions that are the caller's fault, as types or a test. They are raised as they are,
      with no fallback and no mark against a breaker.
    - `scorer(request, value)` gives `{name: number}` for a sample of answers, off the request's path.
    - `clock` is for a `testing.FakeClock`.
    """

    def __init__(
        self,
        name: str,
        paths: Sequence[Path[R_contra, T_co]],
        *,
        budget_ms: float | None = None,
        hedge_budget: float = 0.1,
        url: str | None = None,
        token: str | None = None,
        release: str | None = None,
        env: str | None = None,
        labels: Mapping[str, object] | None = None,
        passthrough: validate.ErrorTest | None = None,
        startup_wait_ms: float = 500,
        limits: Limits | None = None,
        load: Load | None = None,
        checks: Sequence[Check] = (),
        scorer: Scorer | None = None,
        clock: Clock = SYSTEM,
    ) -> None:
        self.name = full_name(name, or_environment(env, "ENV"))
        owner = f"Service {self.name!r}"
        paths = checked_paths(owner, paths, scorer)
        checks = validate.listed(owner, "checks", checks, Check)
        validate.distinct(owner, "checks", [check.name for check in checks])
        validate.setting(owner, "budget_ms", budget_ms, optional=True)
        validate.setting(owner, "hedge_budget", hedge_budget)
        validate.number(owner, "startup_wait_ms", startup_wait_ms, 0, 600_000)
        validate.instance(owner, "limits", limits, Limits)
        validate.instance(owner, "load", load, Load)
        validate.function(owner, "scorer", scorer)
        if release := release or None:
            validate.name(f"{owner}: release", release)
        url, token = checked_server(owner, url, token)

        self._instance = Instance(
            self.name,
            paths,
            budget_ms=budget_ms,
            hedge_budget=hedge_budget,
            release=release,
            labels=labels,
            passthrough=validate.error_test(owner, "passthrough", passthrough or ()),
            limits=limits or Limits(),
            load=load or Load(),
            checks=checks,
            scorer=scorer,
            clock=clock,
        )
        self._blocking = Driver(clock)
        runtimes = self._instance.paths.values()
        self._runnable = any(path.function for path in runtimes)
        self._generator = next((path.name for path in runtimes if path.is_generator), None)
        self.health_app = HealthApp(self.ahealth)
        """`health` as an ASGI app, as in `app.add_route("/health", service.health_app)`."""
        if url:
            self._instance.connect(url, token, float(startup_wait_ms) / 1000)

    def call(self, request: R_contra, **options: Unpack[CallOptions]) -> Answer[T_co]:
        """Try each path in turn, and give the first answer. Raises `NoAnswer` if there is none.

        - `deadline_ms` tightens the primary's deadline for this request. It never loosens it.
        - `request_id` replaces the generated id, and `trace_id` links the record to a trace.
        - `key` names the user or API key, for limits, caches and the arm of a trial. It never leaves the process.
        - `tokens` estimates what the request will use.
        - `priority="high"` is still served at the critical load level.
        - `labels` join the service's own, and win over those of the same name. Numbers and the like become text.
        """
        return drive(self._instance.chain.answer(self._begin(request, self._blocking, options)))

    async def acall(self, request: R_contra, **options: Unpack[CallOptions]) -> Answer[T_co]:
        """`call` for asyncio. A path that is a plain function runs in a thread."""
        driver = AsyncDriver(self._blocking.clock, asyncio.get_running_loop())
        return await self._instance.chain.answer(self._begin(request, driver, options))

    def stream(
        self: Service[R, Iterable[C] | AsyncIterable[C]],
        request: R,
        *,
        commit_on: Callable[[Any], object] | None = None,
        **options: Unpack[CallOptions],
    ) -> Stream[C]:
        """`call` for paths that give chunks.

        A path is committed to at its first chunk that is not empty, or the first that passes `commit_on`, here or on
        the path. Earlier chunks are held back. The deadline and the budget apply to that chunk.
        """
        call = self._begin_stream(request, commit_on, options)
        return Stream(call, chain=self._instance.chain, keep=self._instance.sampler.keeps_answers)

    def astream(
        self: Service[R, Iterable[C] | AsyncIterable[C]],
        request: R,
        *,
        commit_on: Callable[[Any], object] | None = None,
        **options: Unpack[CallOptions],
    ) -> AsyncStream[C]:
        """`stream` for asyncio."""
        call = self._begin_stream(request, commit_on, options)
        return AsyncStream(call, chain=self._instance.chain, keep=self._instance.sampler.keeps_answers)

    def score(self, request_id: str, /, **scores: float | None) -> None:
        """Say how good an answer was, at any time after it. None and NaN leave it unscored. Never raises."""
        self._instance.in_use()
        self._instance.buffer.add_scores(str(request_id), scores)

    def record(self, path: str, latency_ms: float, **fields: Any) -> str:
        """Report a request that the app ran itself, and give its id. The arguments are the fields of a record.

        An `error` may be the exception itself. Never raises: a bad record is dropped, counted and logged.
        """
        instance = self._instance
        instance.in_use()
        request_id = random_source.new_id() if fields.get("id") in (None, "") else str(fields["id"])
        given = {"path": path, "latency_ms": latency_ms, **fields, "id": request_id}
        if run := open_run():
            labels = run.labels | instance.buffer.checked_labels(given.get("labels"))
            given |= {"labels": labels, "trace_id": given.get("trace_id") or run.trace_id, "in_run": run.link}
        record = instance.buffer.add_own({"config_version": instance.settings.version} | given)
        if run and record and record.kind == "request":
            run.note_record(record, instance.chain.paths[0].name)
        return request_id

    def deadline_ms(self, path: str) -> float:
        """The path's live deadline."""
        self._instance.settings.note_read("deadline_ms", path)
        return self._instance.path(path).deadline_ms.value

    def forced(self, path: str) -> Literal["open", "closed"] | None:
        """The override on the path's breaker, if there is one. "open" means: do not use this path."""
        self._instance.settings.note_read("forced", path)
        return self._instance.path(path).breaker.forced.value

    @property
    def config_version(self) -> int:
        """The version of the config that this instance runs: 0 until a change has been applied."""
        return self._instance.settings.version

    def status(self) -> Status:
        """Whether the instance is connected, where its config came from, and what it has dropped."""
        return self._instance.status()

    def health(self) -> Health:
        """Run the checks that are due, all at once, and sum them up. It holds no error's text."""
        self._instance.settings.refresh()
        return drive(self._instance.checks.health(self._blocking))

    async def ahealth(self) -> Health:
        """`health` for asyncio."""
        self._instance.settings.refresh()
        return await self._instance.checks.health(AsyncDriver(self._blocking.clock, asyncio.get_running_loop()))

    def flush(self, timeout_s: float = 2) -> bool:
        """Send what is buffered now, and wait up to `timeout_s`. True once the server has stored all of it.

        For a process that may be frozen or ended without notice. What is not sent in time stays buffered.
        """
        validate.number("flush", "timeout_s", timeout_s, 0, 3600)
        return not self._instance.connection or self._instance.connection.sender.flush(timeout_s)

    def close(self) -> None:
        """Send what is buffered and sign off, within 5 s. It also runs at exit. Later calls work, unreported."""
        if self._instance.connection:
            connection.close(self._instance.connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _begin(
        self, request: object, driver: Driver, options: CallOptions, *, streaming: bool = False
    ) -> RequestContext:
        if not self._runnable:
            raise TypeError(f"no path of {self.name!r} has a function; give them one, or report with record()")
        if self._generator and not streaming:
            raise TypeError(f"the path {self._generator!r} is a generator, so use stream() or astream()")
        instance = self._instance
        instance.in_use()
        if driver.loop or not instance.checks.caller:
            instance.checks.caller = driver
        call = RequestContext(
            request, random_source.new_id(), driver, instance.chain.registry, instance.chain.passthrough
        )
        if options:
            apply_options(options, call)
            if "labels" in options:
                call.labels = instance.buffer.checked_labels(options["labels"])
        if current_run.get():
            call.join_run()
        return call

    def _begin_stream(
        self, request: object, commit_on: Callable[[Any], object] | None, options: CallOptions
    ) -> RequestContext:
        validate.function("stream", "commit_on", commit_on, plain=True)
        loop, clock = running_loop(), self._blocking.clock
        call = self._begin(request, Driver(clock, loop), options, streaming=True)
        call.driver, call.streaming, call.commit_on = self._blocking, True, commit_on
        return call
