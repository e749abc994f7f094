"""The request and the attempt that an app's code runs in, and what that code can ask of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, Literal

from breakerboard._concurrency.drivers import Driver
from breakerboard._log import Warnings
from breakerboard._policies.rate_limit import Reservation
from breakerboard._policies.token_bucket import check_amount
from breakerboard._protocol.fields import Level
from breakerboard._protocol.records import Attempt
from breakerboard._runtime.breaker_registry import BreakerRegistry
from breakerboard._runtime.replies import Reading, read_reply
from breakerboard._runtime.run_context import RunContext, open_run
from breakerboard._runtime.stage_call import KeptResult, StageCall
from breakerboard._runtime.usage import UsageLog
from breakerboard._snapshot import ValueSnapshot
from breakerboard._trial import RunningTrial

# "counted" moves breakers. "sampled" is a late or shadow call, which moves none. "cut" may start no further stage.
AttemptMode = Literal["counted", "sampled", "cut", "over"]

current: ContextVar[tuple[AttemptContext, float] | None] = ContextVar("breakerboard", default=None)
"""The attempt that this code runs in, and the deadline of the stage, which is infinite without one."""
_usage_warnings = Warnings("report_usage")


class RequestContext:
    """One request. The rarely used fields have their defaults on the class, which makes a plain one cheap."""

    trace_id: str | None = None
    labels: dict[str, str] | None = None
    key: Hashable = None
    estimate: float = 0
    urgent = False
    deadline_ms: float | None = None
    streaming = False
    commit_on: Callable[[Any], object] | None = None
    level: Level | None = None
    config_version = 0
    started = 0.0
    reservation: Reservation | None = None
    tokens: float | None = None
    settled = False
    error: BaseException | None = None
    within: AttemptContext | None = None
    """In a run, the attempt of another request whose code made this one."""
    snapshot: ValueSnapshot | None = None
    """The request as it was sent, if it is of a kind that can change."""
    is_handed_out = False
    has_code_running = False
    """Whether an earlier attempt may still be at work, as one that was cut off or hedged may."""
    cache_keys: Mapping[object, Any] = MappingProxyType({})
    too_long: Mapping[str, Exception] = MappingProxyType({})
    """By path, the errors that said that the request does not fit its model."""

    def __init__(
        self,
        request: Any,
        request_id: str,
        driver: Driver,
        registry: BreakerRegistry,
        passthrough: Callable[[Exception], bool],
    ) -> None:
        self.registry = registry
        self.passthrough = passthrough
        self.request = request
        self.id = request_id
        self.driver = driver
        self.trial: RunningTrial | None = None
        """Set if the request is in the trial arm. It stays there, whatever becomes of the trial."""
        self.run: RunContext | None = None
        self.attempts: list[Attempt] = []
        self.kept: dict[str, list[KeptResult]] = {}

    def join_run(self) -> None:
        """A call from code that the request no longer waits for, such as a shadow call, is no part of the run."""
        if (run := open_run()) and ((inside := current.get()) is None or inside[0].mode in ("counted", "over")):
            self.run, self.labels = run, run.labels | (self.labels or {})
            self.trace_id, self.within = self.trace_id or run.trace_id, inside and inside[0]

    def is_discarded(self) -> bool:
        """Whether it was made for a hedge that lost, so that no user sees its answer."""
        return self.within is not None and (self.within.has_lost or self.within.call.is_discarded())

    def as_sent(self, *, for_later: bool = False) -> Any:
        """The request, free of what any path has done to it. Work `for_later` runs while the caller has it again."""
        if self.snapshot is None or not self.is_handed_out:
            return self.request
        return self.snapshot.restored(is_in_use=for_later or self.has_code_running)

    def settle(self, *, spent: bool) -> None:
        """Charge what the paths reported. If they reported nothing, the estimate stands when a path `spent` any."""
        self.settled = True
        if self.reservation:
            self.reservation.settle(self.tokens if self.tokens is not None else self.estimate if spent else 0)


class AttemptContext:
    """One attempt, as far as stages, caches and the app's code need to know it."""

    mode: AttemptMode = "counted"
    stage_calls: tuple[StageCall, ...] = ()
    retries: tuple[str, ...] = ()
    tokens: float | None = None
    usage: UsageLog | None = None
    age_s: float | None = None
    cut_cause = "deadline"
    has_lost = False
    """To the other attempt in a hedge."""
    finish_by: float | None = None
    """Set if it was drawn to be left running at its deadline: when it is given up instead."""

    def __init__(self, call: RequestContext, path_name: str, started: float, deadline_ms: float) -> None:
        self.call = call
        self.started = started
        self.deadline_ms = deadline_ms
        self.until = started + deadline_ms / 1000
        self.path_name = path_name

    @property
    def stops_at(self) -> float:
        """When the path's code is stopped. For a committed stream, that is when the next chunk is overdue."""
        return self.finish_by or self.until


def ran_out(started: float, until: float, ended: float) -> bool:
    """Whether an error came with the deadline, as it does from a client that was given `time_left_s` as its timeout.

    That is a miss, not an error. Timers may fire a little early, hence the margin.
    """
    return ended >= until - min(0.002, (until - started) / 100)


def time_left_s() -> float | None:
    """Seconds until the path or stage that this code runs in is cut off, to pass to a client as its timeout.

    Never negative. Outside a path it is what is left of the run's budget, or None. A call that `finish_rate` picked is
    told how long it may run on.
    """
    if (inside := current.get()) is None:
        run = open_run()
        return max(run.left_s(), 0) if run and run.ends < math.inf else None
    attempt, stage_until = inside
    return max(min(attempt.stops_at, stage_until) - attempt.call.driver.clock.now(), 0)


def report_tokens(tokens: float) -> None:
    """From inside a path: add what a provider says it used. It is charted, and replaces the call's estimate.

    Outside a path it does nothing.
    """
    check_amount("tokens", tokens)
    if inside := current.get():
        _add_tokens(inside[0], float(tokens))


def report_usage(
    response: object = None,
    *,
    model: str | None = None,
    input_tokens: float | None = None,
    cached_tokens: float | None = None,
    output_tokens: float | None = None,
    cost_usd: float | None = None,
) -> None:
    """From inside a path: add one model call's usage, to be priced. Its tokens count as with `report_tokens`.

    `response` is an OpenAI- or Anthropic-style reply, as an object or a dict. Of a stream, pass every chunk or event.
    The keywords take the place of what it says, and `input_tokens` includes `cached_tokens`.

    It never raises: what it cannot read is logged once, and counts as unknown. Outside a path it does nothing.
    """
    if (inside := current.get()) is None:
        return
    attempt = inside[0]
    # Atomic, since a path's threads may report at once.
    usage: UsageLog = attempt.usage or vars(attempt).setdefault("usage", UsageLog())
    amounts = {
        "input_tokens": input_tokens,
        "cached_tokens": cached_tokens,
        "output_tokens": output_tokens,
        "cost_usd": cost_usd,
    }
    given: dict[str, Any] = {name: value for name, value in amounts.items() if value is not None}
    try:
        reading = None if response is None else read_reply(response)
        if reading is None:
            if not given and (response is not None or model is None):
                return
            reading = Reading(None, {}, is_final=False)
        fields = reading.fields | given | ({} if model is None else {"model": model})
        if (tokens := usage.add(reading._replace(fields=fields, is_final=reading.is_final or bool(given)))) is not None:
            _add_tokens(attempt, tokens)
    except Exception as error:
        usage.note_gap()
        _usage_warnings.once(type(error).__name__, f"a call's usage counts as unknown: {error}")


def _add_tokens(attempt: AttemptContext, tokens: float) -> None:
    call = attempt.call
    attempt.tokens = (attempt.tokens or 0) + tokens
    call.tokens = (call.tokens or 0) + tokens
    if call.settled:
        call.settle(spent=True)
