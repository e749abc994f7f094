"""Stages: the named dependencies inside a path."""

from __future__ import annotations

import asyncio
import inspect
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextvars import copy_context
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ParamSpec, TypeVar, overload

from breakerboard import _validate as validate
from breakerboard._answer import StageUnavailable
from breakerboard._concurrency.drivers import AsyncDriver, Driver, drive
from breakerboard._concurrency.jobs import Job
from breakerboard._errors import label
from breakerboard._numbers import make_plain
from breakerboard._policies.breaker import BreakerSettings
from breakerboard._runtime.breaker_registry import StageRuntime
from breakerboard._runtime.context import AttemptContext, current, ran_out
from breakerboard._runtime.stage_call import KeptResult, StageCall
from breakerboard._snapshot import ValueSnapshot

P = ParamSpec("P")
T = TypeVar("T")

MAX_STAGE_CALLS = 50


@dataclass(frozen=True)
class Stage:
    """A dependency inside a path, such as the embedding, the reranker or the LLM, with its own timing and breaker.

    Paths that use the same stage share its breaker. Its errors and misses of its own `deadline_ms` count against it.
    A miss of the path's deadline does not, since an earlier stage may have used the time.

    A result is kept for the request: a retry or a fallback that calls the same function with equal arguments gets it
    back at no cost. `reuse=False` turns that off. Iterators and empty results are never kept.
    """

    name: str
    _: KW_ONLY
    deadline_ms: float | None = None
    breaker: BreakerSettings | None = None
    reuse: bool = True
    max_threads: int = 256

    def __post_init__(self) -> None:
        make_plain(self)
        validate.name("a stage's name", self.name)
        owner = f"Stage {self.name!r}"
        validate.setting(owner, "stage_deadline_ms", self.deadline_ms, called="deadline_ms", optional=True)
        validate.instance(owner, "breaker", self.breaker, BreakerSettings)
        validate.number(owner, "max_threads", self.max_threads, 1, 10_000, whole=True)

    def call(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a plain function as this stage. Outside a path it is just called.

        Raises `StageUnavailable` if the breaker is open or the stage's deadline passes.
        """
        if validate.is_async(function):
            raise TypeError(f"Stage {self.name!r}: the function is async, so use `await stage.acall(...)`")
        inside = current.get()
        if inside is None or inside[0].mode == "over":
            return function(*args, **kwargs)
        caller = inside[0].call.driver
        value: T = drive(_run(self, partial(function, *args, **kwargs), *inside, Driver(caller.clock, caller.loop)))
        return value

    @overload
    async def acall(self, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    async def acall(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    async def acall(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """`call` for an async path. A plain function runs in a thread."""
        work, inside = partial(function, *args, **kwargs), current.get()
        if inside is None or inside[0].mode == "over":
            value = work() if validate.is_async(function) else await asyncio.to_thread(work)
            return await value if inspect.isawaitable(value) else value
        return await _run(self, work, *inside, AsyncDriver(inside[0].call.driver.clock, asyncio.get_running_loop()))


async def _run(code: Stage, work: partial[Any], attempt: AttemptContext, outer_until: float, driver: Driver) -> Any:
    until = min(attempt.stops_at, outer_until)
    call, clock, this_try = attempt.call, driver.clock, (attempt.path_name, len(attempt.retries))
    if attempt.mode == "cut":  # A thread cannot be stopped, but it can be kept from paying for more.
        raise StageUnavailable(code.name, "deadline")
    stage, now = call.registry.stage(code), clock.now()
    breaker, deadline_ms = stage.breaker.of(call.trial), stage.deadline_ms.of(call.trial)
    stage_call = StageCall(breaker, attempt.started, now)
    if len(attempt.stage_calls) < MAX_STAGE_CALLS:
        attempt.stage_calls += (stage_call,)
    for kept in call.kept.get(code.name, ()):
        if kept.by != this_try and _same_work(kept.work, work):
            stage_call.reused, stage_call.ended = True, now
            return kept.result.restored(is_in_use=call.has_code_running)

    admitted = breaker.admit(now, until) if attempt.mode == "counted" else breaker.refusal(now)
    if isinstance(admitted, str):
        stage_call.end(admitted, now, counts=False)
        raise StageUnavailable(code.name, admitted)
    stage_call.permit = admitted
    own_until = math.inf if deadline_ms is None else now + deadline_ms / 1000
    try:
        value = await _work(stage, work, attempt, own_until, until, driver)
    except BaseException as error:
        ended = clock.now()
        cause, counts = _cause_of_error(error, code.name, attempt, now, own_until, until, ended)
        stage_call.error = label(error) if cause == "error" else None
        stage_call.end(cause, ended, counts=counts and attempt.mode == "counted")
        raise
    ended = clock.now()
    in_time = clock.in_time(ended, until)
    stage_call.end(None if in_time else attempt.cut_cause, ended, counts=in_time and attempt.mode == "counted")
    if code.reuse and _worth_keeping(value) and len(results := call.kept.setdefault(code.name, [])) < MAX_STAGE_CALLS:
        results.append(KeptResult(work, ValueSnapshot(value), this_try))
    if not in_time:
        raise StageUnavailable(code.name, attempt.cut_cause)
    return value


async def _work(
    stage: StageRuntime, work: partial[Any], attempt: AttemptContext, own_until: float, until: float, driver: Driver
) -> Any:
    is_async = validate.is_async(work.func)
    if own_until == math.inf and is_async:
        return await work()
    if own_until == math.inf and not isinstance(driver, AsyncDriver):
        if inspect.iscoroutine(value := work()):
            value.close()
            raise TypeError(f"Stage {stage.name!r}: the function gave a coroutine, so use `await stage.acall(...)`")
        return value
    context = copy_context()
    context.run(current.set, (attempt, min(own_until, until)))
    job = Job(work, (), context, driver.clock, driver.loop)
    if not job.start(is_async, stage.workers, attempt.cut_cause == "budget"):
        raise StageUnavailable(stage.name, "saturated")
    try:
        if not await driver.wait(job, own_until):
            raise StageUnavailable(stage.name, "deadline")
    finally:
        job.cancel()
    if job.error is None:
        return job.value
    if isinstance(job.error, Exception) and own_until < until and ran_out(attempt.started, own_until, job.ended):
        raise StageUnavailable(stage.name, "deadline") from job.error
    raise job.error


def _cause_of_error(
    error: BaseException,
    stage: str,
    attempt: AttemptContext,
    started: float,
    own_until: float,
    until: float,
    ended: float,
) -> tuple[str | None, bool]:
    """The call's cause, and whether it counts against the stage's breaker."""
    if isinstance(error, StageUnavailable):
        return error.cause, error.stage == stage and own_until <= until
    if not isinstance(error, Exception):
        return None, False
    if ran_out(started, until, ended):
        return attempt.cut_cause, False
    return "error", not attempt.call.passthrough(error)


def _worth_keeping(value: Any) -> bool:
    if isinstance(value, str | bytes | list | tuple | dict):
        return bool(value)
    return value is not None and not isinstance(value, Iterator | AsyncIterator)


def _same_work(one: partial[Any], other: partial[Any]) -> bool:
    try:
        # Containers compare by identity first, so an array that was itself reused matches.
        return (one.func, one.args, one.keywords) == (other.func, other.args, other.keywords)
    except Exception:  # Two different arrays have no single truth value.
        return False
