"""The state of a request under way, and what code inside a path can ask of it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal

from breakerboard._answer import Attempt, StageTiming
from breakerboard._errors import label
from breakerboard._policies.token_bucket import check_amount

if TYPE_CHECKING:
    from breakerboard._concurrency.chunk_pump import ChunkPump
    from breakerboard._concurrency.drivers import Driver
    from breakerboard._concurrency.jobs import Job, Promise
    from breakerboard._policies.breaker import Permit
    from breakerboard._policies.load_shedding import Level
    from breakerboard._policies.rate_limit import Reservation
    from breakerboard._runtime.chain import Chain
    from breakerboard._runtime.path_runtime import PathRuntime
    from breakerboard._runtime.stage import KeptResult, StageCall

# "counted" moves breakers. "aside" is a late or shadow call, which moves none. "cut" may start no further stage.
AttemptMode = Literal["counted", "aside", "cut", "over"]

current: ContextVar[tuple[AttemptContext, float] | None] = ContextVar("breakerboard", default=None)
"""The attempt that this code runs in, and the deadline of the stage, which is infinite without one."""


class RequestContext:
    """One request. The rarely used fields have their defaults on the class, which makes a plain one cheap."""

    trace_id: str | None = None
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

    def __init__(self, chain: Chain, request: Any, request_id: str, driver: Driver) -> None:
        self.chain = chain
        self.request = request
        self.id = request_id
        self.driver = driver
        self.attempts: list[Attempt] = []
        self.kept: dict[str, list[KeptResult]] = {}

    def settle(self, *, spent: bool) -> None:
        """Charge what the paths reported. If they reported nothing, the estimate stands when a path `spent` any."""
        self.settled = True
        if self.reservation:
            self.reservation.settle(self.tokens if self.tokens is not None else self.estimate if spent else 0)


class AttemptContext:
    """One attempt, from its admission until it is written down as an `Attempt`."""

    mode: AttemptMode = "counted"
    permit: Permit | None = None
    job: Job | None = None
    outcome: Promise | None = None
    feed: ChunkPump | None = None
    value: Any = None
    error: BaseException | None = None
    spans: tuple[StageCall, ...] = ()
    retries: tuple[str, ...] = ()
    tokens: float | None = None
    first_chunk_ms: float | None = None
    age_s: float | None = None
    cut_cause = "deadline"
    finish_by: float | None = None
    """Set if it was drawn to be left running at its deadline: when it is given up instead."""

    def __init__(self, call: RequestContext, lane: PathRuntime, started: float) -> None:
        self.call = call
        self.lane = lane
        self.started = started
        self.deadline_ms = lane.deadline_ms.value
        self.until = started + self.deadline_ms / 1000

    @property
    def stops_at(self) -> float:
        """When the path's code is stopped. For a committed stream, that is when the next chunk is overdue."""
        return self.finish_by or self.until

    def stop(self) -> None:
        """Let go of the path's code, wherever it is."""
        self.mode = "cut" if self.mode == "aside" else self.mode
        if self.feed:
            self.feed.close()
        if self.job:
            self.job.cancel()

    def end(self, cause: str | None, now: float) -> Attempt:
        """Tell the breakers, and write the attempt down."""
        if self.permit:
            self.lane.breaker.record(self.permit, cause, now)
            self.permit = None
        if self.mode == "counted":
            self.mode = "over" if cause is None else "cut"
        if self.job and self.job.done:
            # The job's context leads back here, and a cycle would keep the request until the collector next runs.
            self.job = self.outcome = None
        stages: tuple[StageTiming, ...] = ()
        if self.spans:
            stages = tuple([span.timing(cause, now) for span in self.spans])
        return Attempt(
            self.lane.name,
            to_ms(now - self.started),
            cause,
            label(self.error) if cause == "error" and self.error is not None else None,
            stages,
            self.retries,
            None if self.tokens is None else round(self.tokens),
            self.first_chunk_ms,
        )


def to_ms(seconds: float) -> float:
    return int(seconds * 1e6 + 0.5) / 1000


def ran_out(started: float, until: float, ended: float) -> bool:
    """Whether an error came with the deadline, as it does from a client that was given `time_left_s` as its timeout.

    That is a miss, not an error. Timers may fire a little early, hence the margin.
    """
    return ended >= until - min(0.002, (until - started) / 100)


def time_left_s() -> float | None:
    """Seconds until the path or stage that this code runs in is cut off, to pass to a client as its timeout.

    Never negative, and None outside a path. A call that `finish_rate` picked is told how long it may run on.
    """
    if (inside := current.get()) is None:
        return None
    turn, stage_until = inside
    return max(min(turn.stops_at, stage_until) - turn.call.driver.clock.now(), 0)


def report_tokens(tokens: float) -> None:
    """From inside a path: add what a provider says it used. It is charted, and replaces the call's estimate.

    Outside a path it does nothing.
    """
    check_amount("tokens", tokens)
    if inside := current.get():
        turn, call = inside[0], inside[0].call
        turn.tokens = (turn.tokens or 0) + float(tokens)
        call.tokens = (call.tokens or 0) + float(tokens)
        if call.settled:
            call.settle(spent=True)
