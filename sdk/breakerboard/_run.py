"""Runs: one request of a user that is made of many calls."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Self

from msgspec.structs import replace

from breakerboard import _validate as validate
from breakerboard._answer import NoAnswer, RateLimited
from breakerboard._arguments import checked_server, full_name, id_text, or_environment
from breakerboard._client.buffer import SendBuffer
from breakerboard._client.connection import Connection
from breakerboard._concurrency.clock import SYSTEM, to_ms
from breakerboard._concurrency.fork import ForkAware, random_source
from breakerboard._errors import label
from breakerboard._log import Warnings
from breakerboard._protocol.records import MOST_RUN_CALLS, Attempt, RunCall, RunLink, StageTiming
from breakerboard._protocol.reports import DeclaredPath, Report, ReportReply
from breakerboard._runtime.run_context import RunContext, current_run, open_run
from breakerboard._settings import LiveSettings

WHOLE, DEGRADED = "primary", "degraded"
MOST_SERVICES = 50


class _RunService(ForkAware):
    """Reports the runs of one name. Its two paths are outcomes, so it has no deadline or breaker to offer."""

    def __init__(self, name: str, budget_ms: float | None, release: str | None, url: str, token: str) -> None:
        super().__init__()
        warnings = Warnings(name)
        self.settings = LiveSettings(SYSTEM)
        self.budget_ms = self.settings.declare("budget_ms", "", budget_ms)
        self.buffer = SendBuffer(name, release, None, warnings)
        self.connection: Connection | None = None
        if url:
            self.connection = Connection(
                url, token, self, self.settings, self.buffer, warnings, lambda: bool(self.under_way)
            )
            self.connection.closes_with_last = True
            # It is made inside a user's request, which must not wait for the server.
            self.connection.start(0)

    def renew(self) -> None:
        self.under_way: set[RunContext] = set()

    def describe(self) -> Report:
        self.settings.refresh()
        return replace(self.settings.describe(), paths=(DeclaredPath(WHOLE), DeclaredPath(DEGRADED)), is_run=True)

    def acknowledged(self, report: Report, reply: ReportReply) -> None:
        """It has no limits to share."""


class _RunServices(ForkAware):
    def __init__(self) -> None:
        super().__init__()
        self._services: dict[tuple[str, str, str], _RunService] = {}
        self._warnings = Warnings("run")

    def get(self, name: str, budget_ms: float | None, release: str | None, url: str, token: str) -> _RunService:
        key = name, url, token
        with self._lock:
            if (known := self._services.get(key)) and known.buffer.open:
                return known
            self._services.pop(key, None)
            if url and len(self._services) < MOST_SERVICES:
                return self._services.setdefault(key, _RunService(name, budget_ms, release, url, token))
        if url:
            why = f"runs have over {MOST_SERVICES} names, and the rest go unreported; put what varies in labels="
            self._warnings.once("names", why)
        return _RunService(name, budget_ms, release, "", "")


_services = _RunServices()


class Run:
    """What `run` gives. `request_id` is the id of the run's own record."""

    def __init__(
        self, service: _RunService, budget_ms: float | None, labels: object, request_id: str, trace_id: str | None
    ) -> None:
        self.name = service.buffer.service
        self.request_id = request_id
        self._service = service
        self._budget_ms = budget_ms
        self._labels = service.buffer.checked_labels(labels)
        self._trace_id = trace_id
        self._context: RunContext | None = None
        self._outer: RunContext | None = None

    @property
    def degraded(self) -> bool:
        """Whether any call so far was answered by a fallback, or not at all."""
        return bool(self._context and self._context.first_fault)

    def score(self, **scores: float | None) -> None:
        """Say how good the run's answer was, during it or afterwards. Never raises."""
        self._service.buffer.add_scores(self.request_id, scores)

    def flush(self, timeout_s: float = 2) -> bool:
        """As `Service.flush`, for the runs of this name. The services that they called each have their own."""
        validate.number("flush", "timeout_s", timeout_s, 0, 3600)
        connection = self._service.connection
        return connection is None or connection.sender.flush(timeout_s)

    def __enter__(self) -> Self:
        if self._context:
            raise RuntimeError("a run is entered once; call bb.run(...) again for the next")
        service, labels, trace_id = self._service, self._labels, self._trace_id
        if service.connection and not service.connection.serving:
            service.connection.begin_serving()
        service.settings.refresh()
        self._version = service.settings.version
        is_changed = service.budget_ms.value != service.budget_ms.in_code
        budget_ms = (service.budget_ms.value if is_changed else self._budget_ms) or math.inf
        if outer := open_run():
            labels, trace_id = outer.labels | labels, trace_id or outer.trace_id
            self._outer, budget_ms = outer, min(budget_ms, outer.left_s() * 1000)
        self._context = RunContext(RunLink(self.name, self.request_id), labels, trace_id, budget_ms)
        current_run.set(self._context)
        service.under_way.add(self._context)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        context, outer = self._context, self._outer
        assert context is not None
        context.is_open = False
        self._service.under_way.discard(context)
        # Not `reset`, which raises where a generator is closed by another task than began it.
        if current_run.get() is context:
            current_run.set(outer)
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if error and (error is context.mistake or not isinstance(error, Exception)):
            if outer:
                outer.mistake = context.mistake
            return
        total_ms = to_ms(SYSTEM.now() - context.started)
        *earlier, last = attempts = _attempts(context, error, total_ms)
        if outer:
            outer.note(self.name, self.request_id, attempts, total_ms, WHOLE)
        self._service.buffer.add(
            last,
            context.labels,
            id=self.request_id,
            config_version=self._version,
            trace_id=context.trace_id,
            total_ms=total_ms,
            earlier_attempts=tuple(earlier),
            run_calls=tuple(sorted(context.calls.values(), key=lambda call: call.start_ms))[:MOST_RUN_CALLS],
            in_run=outer and outer.link,
        )

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)


def _attempts(context: RunContext, error: BaseException | None, total_ms: float) -> list[Attempt]:
    calls = list(context.calls.values())
    last = Attempt(WHOLE, total_ms, stages=_by_service(calls))
    if isinstance(error, RateLimited):
        return [replace(last, cause="rate_limited", error=error.limit)]
    if isinstance(error, NoAnswer) and (call := next((each for each in calls if each.id == error.request_id), None)):
        return [replace(last, cause=_cause(call, context), error=call.service)]
    if error:
        return [replace(last, cause="error", error=label(error))]
    if call := context.first_fault:
        return [Attempt(WHOLE, 0, _cause(call, context), call.service), replace(last, path=DEGRADED)]
    return [last]


def _cause(call: RunCall, context: RunContext) -> str:
    if call.answered:
        return "skipped" if call.cause == "skipped" else "call_fell_back"
    return "budget" if call.cause == "budget" and context.left_s() <= 0.002 else "call_failed"


def _by_service(calls: Sequence[RunCall]) -> tuple[StageTiming, ...]:
    """The time spent in each service, as stages, so that the diagnosis can name the one that has slowed."""
    stages: dict[str, StageTiming] = {}
    for call in calls:
        before = stages.get(call.service) or StageTiming(call.service, 0, call.start_ms)
        cause = before.cause if call.answered else "error"
        stages[call.service] = replace(before, latency_ms=round(before.latency_ms + call.total_ms, 3), cause=cause)
    return tuple(stages.values())[:MOST_RUN_CALLS]


def run(
    name: str,
    *,
    budget_ms: float | None = None,
    labels: Mapping[str, object] | None = None,
    request_id: str | None = None,
    trace_id: str | None = None,
    url: str | None = None,
    token: str | None = None,
    release: str | None = None,
    env: str | None = None,
) -> Run:
    """For `with` or `async with`: the calls inside the block are one request to the service `name`.

    That request is degraded if any call was, and failed if an exception leaves the block. The block runs once, in the
    caller's own thread or task, and is never cut off: `budget_ms` bounds the calls inside it. `labels` and `trace_id`
    pass down to them. The other arguments are those of `Service` and `Service.call`.
    """
    name = full_name(name, or_environment(env, "ENV"))
    owner = f"run {name!r}"
    validate.setting(owner, "budget_ms", budget_ms, optional=True)
    budget_ms = None if budget_ms is None else float(budget_ms)
    if release := release or None:
        validate.name(f"{owner}: release", release)
    service = _services.get(name, budget_ms, release, *checked_server(owner, url, token))
    return Run(service, budget_ms, labels, id_text(request_id) or random_source.new_id(), id_text(trace_id, trace=True))
