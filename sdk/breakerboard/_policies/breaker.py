"""The circuit breaker of a path or a stage: lock and admit, run unlocked, lock and record."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from breakerboard import _validate as validate
from breakerboard._concurrency.fork import ForkAware
from breakerboard._numbers import make_plain
from breakerboard._protocol.reports import BreakerReport, BreakerState, Forced
from breakerboard._settings import LiveSettings, LiveValue
from breakerboard._trial import RunningTrial

TUNED = ("failure_threshold", "failure_rate", "recovery_timeout_s", "half_open_max_calls")


@dataclass(frozen=True, kw_only=True)
class BreakerSettings:
    """When a breaker trips, and how it recovers.

    It trips after `failure_threshold` errors with no answer between them. It also trips when errors, deadline misses
    and empty answers make up `failure_rate` of the last `window` attempts, given at least `min_calls`.
    `empty_trips=False` takes an empty answer for a sign of life, which suits a cache.

    After `recovery_timeout_s` it lets `half_open_max_calls` probes through. One failure reopens it, and it closes
    when all have answered.
    """

    failure_threshold: int = 5
    recovery_timeout_s: float = 30
    half_open_max_calls: int = 3
    failure_rate: float = 0.75
    window: int = 50
    min_calls: int = 20
    empty_trips: bool = True

    def __post_init__(self) -> None:
        make_plain(self)
        for name in TUNED:
            validate.setting("BreakerSettings", name, getattr(self, name))
        validate.number("BreakerSettings", "window", self.window, 1, 100_000, whole=True)
        validate.number("BreakerSettings", "min_calls (at most window)", self.min_calls, 1, self.window, whole=True)


class Permit:
    """Leave to call. A transition voids all that are out, so a result from before it changes nothing."""

    __slots__ = ()


_UNCOUNTED = Permit()


class Breaker(ForkAware):
    """`state` is what it would do alone. An override sits on top and decides only who is admitted."""

    def __init__(
        self,
        name: str,
        code: BreakerSettings,
        settings: LiveSettings,
        moved: Callable[[str, BreakerState, float], None],
    ) -> None:
        super().__init__()
        self.name = name
        self.forced: LiveValue[Forced | None] = settings.declare("forced", name, None)
        self._threshold = settings.declare("failure_threshold", name, code.failure_threshold)
        self._rate = settings.declare("failure_rate", name, code.failure_rate)
        self._cooldown_s = settings.declare("recovery_timeout_s", name, code.recovery_timeout_s)
        self._max_probes = settings.declare("half_open_max_calls", name, code.half_open_max_calls)
        self._code = code
        self._settings = settings
        self._moved = moved
        self._state: BreakerState = "closed"
        self._since = 0.0
        self._closed_permit: Permit | None = Permit()
        self._recent: deque[str | None] = deque(maxlen=code.window)
        self._failures = self._errors_in_a_row = self._probes_passed = 0
        self._tripped_on_deadlines = False

    def renew(self) -> None:
        super().renew()
        self._probes: dict[Permit, float] = {}

    def of(self, trial: RunningTrial | None) -> Breaker:
        """The trial arm has breakers of its own, so that neither arm trips the other's. They are not reported."""
        if trial is None:
            return self
        own: Breaker | None = trial.breakers.get(self.name)
        if own is None:
            own = Breaker(self.name, self._code, self._settings, lambda *_: None)
            if trial.setting is self.forced:
                own.forced = LiveValue(trial.value)
            own = trial.breakers.setdefault(self.name, own)
        return own

    def state(self, now: float) -> BreakerState:
        with self._lock:
            self._catch_up(now)
            return self._state

    def report(self, now: float) -> BreakerReport:
        code = self._code
        return BreakerReport(self.name, self.state(now), self.forced.value, None, code.window, code.min_calls)

    def refusal(self, now: float) -> str | None:
        """The cause that a call would be refused with. Looking uses no probe's slot."""
        if forced := self.forced.value:
            return "forced_open" if forced == "open" else None
        if self._closed_permit:
            return None
        with self._lock:
            return None if self._has_room(now) else "breaker_open"

    def admit(self, now: float, until: float) -> Permit | str:
        """A permit for a call that should end by `until`, or the cause of its refusal."""
        forced = self.forced.value
        if forced == "open":
            return "forced_open"
        if permit := self._closed_permit:
            return permit
        with self._lock:
            if not self._has_room(now):
                return _UNCOUNTED if forced else "breaker_open"
            if self._closed_permit:
                return self._closed_permit
            permit = Permit()
            # A lease, for the probe that nobody ever reports on, such as a stream that is held but not read.
            self._probes[permit] = until + self._cooldown_s.value
            return permit

    def record(self, permit: Permit, cause: str | None, now: float) -> None:
        """End a call: None for an answer. Causes but `deadline`, `error` and `empty` only give the slot back."""
        if cause == "empty" and not self._code.empty_trips:
            cause = None
        counts = cause in (None, "deadline", "error", "empty")
        with self._lock:
            if permit is self._closed_permit:
                if counts:
                    self._count(cause, now)
            elif self._probes.pop(permit, None) is not None and counts:
                if cause:
                    self._trip(now, on_deadlines=cause == "deadline")
                else:
                    self._probes_passed += 1
                    self._catch_up(now)

    def deadline_raised(self, now: float) -> None:
        """The misses so far say nothing about the new deadline: forget them, or probe at once if they tripped it."""
        with self._lock:
            if self._state == "open" and self._tripped_on_deadlines:
                self._move("half_open", now)
            elif self._state == "half_open" and self._tripped_on_deadlines:
                self._probes = {}  # Those under way still run against the old deadline.
            self._recent = deque((each for each in self._recent if each != "deadline"), self._code.window)
            self._failures = len(self._recent) - self._recent.count(None)

    def _count(self, cause: str | None, now: float) -> None:
        recent = self._recent
        if self._failures and len(recent) == recent.maxlen and recent[0]:
            self._failures -= 1
        recent.append(cause)
        if cause is None:
            self._errors_in_a_row = 0
            return
        self._errors_in_a_row += cause == "error"
        self._failures = failures = self._failures + 1
        if cause == "error" and self._errors_in_a_row >= self._threshold.value:
            self._trip(now, on_deadlines=False)
        elif len(recent) >= self._code.min_calls and failures / len(recent) >= self._rate.value:
            self._trip(now, on_deadlines=2 * recent.count("deadline") >= failures)

    def _has_room(self, now: float) -> bool:
        self._catch_up(now)
        if self._state != "half_open":
            return self._state == "closed"
        self._probes = {permit: ends for permit, ends in list(self._probes.items()) if ends > now}
        return len(self._probes) + self._probes_passed < self._max_probes.value

    def _catch_up(self, now: float) -> None:
        if self._state == "open" and now >= (due := self._since + self._cooldown_s.value):
            self._move("half_open", due)
        elif self._state == "half_open" and self._probes_passed >= self._max_probes.value:
            self._move("closed", now)

    def _trip(self, now: float, *, on_deadlines: bool) -> None:
        self._tripped_on_deadlines = on_deadlines
        self._move("open", now)

    def _move(self, state: BreakerState, at: float) -> None:
        self._state, self._since = state, at
        self._recent.clear()
        self._probes = {}
        self._failures = self._errors_in_a_row = self._probes_passed = 0
        self._closed_permit = Permit() if state == "closed" else None
        self._moved(self.name, state, at)
