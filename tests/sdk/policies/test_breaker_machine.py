"""The breaker against a plain model of its rules, through random calls, edits and overrides."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from breakerboard._policies.breaker import Breaker, BreakerSettings
from breakerboard._protocol.live_config import LiveConfig, LiveSetting, TimedValue
from breakerboard._settings import LiveSettings
from breakerboard.testing import FakeClock

CODE = BreakerSettings(failure_threshold=3, recovery_timeout_s=10, half_open_max_calls=2, window=5, min_calls=4)
DEADLINE_S = 1
CAUSES = st.sampled_from([None, None, "error", "error", "deadline", "deadline", "empty", "budget"])
EDITS = {
    "forced": ["open", "closed", None],
    "failure_threshold": [1, 3, 50],
    "failure_rate": [0.4, 0.75, 1],
    "recovery_timeout_s": [2, 10],
    "half_open_max_calls": [1, 2, 3],
}


class BreakerMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.clock, self.reported = FakeClock(), []
        self.settings = LiveSettings(self.clock)
        self.breaker = Breaker("b", CODE, self.settings, lambda _, state, at: self.reported.append((state, at)))
        self.live = {name: getattr(CODE, name, None) for name in EDITS}
        self.moves, self.under_way, self.on_deadlines = [], [], False
        self.state, self.recent, self.errors, self.passed, self.leases = "closed", [], 0, 0, {}

    def move(self, state, at=None):
        self.moves.append((state, self.clock.now() if at is None else at))
        self.state, self.recent, self.errors, self.passed, self.leases = state, [], 0, 0, {}

    def catch_up(self):
        if self.state == "open" and self.clock.now() >= (due := self.moves[-1][1] + self.live["recovery_timeout_s"]):
            self.move("half_open", due)
        elif self.state == "half_open" and self.passed >= self.live["half_open_max_calls"]:
            self.move("closed")

    @rule()
    def admit(self):
        now, forced = self.clock.now(), self.live["forced"]
        if forced != "open":
            self.leases = {call: ends for call, ends in self.leases.items() if ends > now}
        probes = self.state == "half_open" and len(self.leases) + self.passed < self.live["half_open_max_calls"]
        room = self.state == "closed" or probes
        expected = "forced_open" if forced == "open" else None if room or forced else "breaker_open"
        assert self.breaker.refusal(now) == expected
        permit = self.breaker.admit(now, now + DEADLINE_S)
        assert (permit if isinstance(permit, str) else None) == expected
        if expected is None:
            call = object()
            self.under_way.append((call, permit, len(self.moves) if self.state == "closed" else None))
            if probes:
                self.leases[call] = now + DEADLINE_S + self.live["recovery_timeout_s"]

    @precondition(lambda self: self.under_way)
    @rule(which=st.integers(0, 9), cause=CAUSES)
    def end(self, which, cause):
        call, permit, closed_at = self.under_way.pop(-1 - which % len(self.under_way))
        self.breaker.record(permit, cause, self.clock.now())
        is_probe = self.leases.pop(call, None) is not None
        if cause == "budget":
            return
        if is_probe and cause:
            self.on_deadlines = cause == "deadline"
            self.move("open")
        elif is_probe:
            self.passed += 1
        elif closed_at == len(self.moves):
            self.count(cause)

    def count(self, cause):
        self.recent = [*self.recent, cause][-CODE.window :]
        self.errors = 0 if cause is None else self.errors + (cause == "error")
        failures = [each for each in self.recent if each]
        share = len(failures) / len(self.recent) if len(self.recent) >= CODE.min_calls else 0
        by_errors = cause == "error" and self.errors >= self.live["failure_threshold"]
        if by_errors or (cause and share >= self.live["failure_rate"]):
            self.on_deadlines = not by_errors and 2 * failures.count("deadline") >= len(failures)
            self.move("open")

    @rule(causes=st.lists(CAUSES, min_size=1, max_size=8))
    def whole_calls(self, causes):
        for cause in causes:
            before = len(self.under_way)
            self.admit()
            if len(self.under_way) > before:
                self.end(0, cause)
            self.agrees()

    @rule(seconds=st.sampled_from([1, 2, 10, 11]))
    def wait(self, seconds):
        self.clock.advance(seconds)

    @rule(edit=st.sampled_from([(name, value) for name, values in EDITS.items() for value in values]))
    def edit(self, edit):
        self.live[edit[0]] = edit[1]
        listed = [LiveSetting(name, "b", [TimedValue(value)]) for name, value in self.live.items()]
        self.settings.take(LiveConfig(1, "f", listed), "server")

    @rule()
    def raise_the_deadline(self):
        self.breaker.deadline_raised(self.clock.now())
        self.recent = [each for each in self.recent if each != "deadline"]
        if self.on_deadlines and self.state == "open":
            self.move("half_open")
        elif self.on_deadlines:
            self.leases = {}

    @invariant()
    def agrees(self):
        self.catch_up()
        assert self.breaker.state(self.clock.now()) == self.state
        assert self.reported == self.moves


TestBreaker = BreakerMachine.TestCase
TestBreaker.settings = settings(
    derandomize=True, deadline=None, database=None, max_examples=100, stateful_step_count=50
)
