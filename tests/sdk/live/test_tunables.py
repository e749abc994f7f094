"""Each live setting, changed through a real server, makes a running app behave differently until it is undone."""

import asyncio
import itertools
from collections.abc import Callable
from typing import NamedTuple

import pytest

import breakerboard as bb
from breakerboard._protocol.tunables import TUNABLES
from breakerboard.testing import FakeClock, force_path
from tests.sdk.live.operating import change, rollout
from tests.support.waiting import eventually

DAY_S = 86_400
HOUR_MS = 3_600_000
VECTORS = {"question": (1, 0), "much the same": (0.9, 0.436)}
LLM = bb.Stage("llm")


class Ask(NamedTuple):
    text: str = "question"
    takes_s: float = 0
    fails: bool = False
    empty: bool = False


class App:
    """Its requests say how its primary is to behave, and its clock moves only by them."""

    def __init__(self, connect, *, streams=False, is_async=False, **primary):
        self.clock, self.load, self.check_takes_s, self.streams = FakeClock(), 0, 0, streams
        self.is_async = is_async
        self.tries, self.fallback_ran, self.scored, self.finished = [], [], [], []
        cache = bb.Cache(scope="everyone", question=lambda ask: ask.text, embed=VECTORS.get)
        first, second = (self.may_hang, self.at_once) if is_async else (self.primary, self.fallback)
        paths = [
            bb.Path("primary", self.stream if streams else first, **{"deadline_ms": 800} | primary),
            bb.Path("fallback", second, deadline_ms=600, score_rate=0),
            bb.Path("cache", cache, deadline_ms=100, score_rate=0),
        ]
        self.rag = connect(
            paths,
            clock=self.clock,
            load=bb.Load(signal=lambda: self.load),
            checks=[bb.Check("qdrant", self.check, interval_s=DAY_S)],
            scorer=lambda ask, value: self.scored.append(value),
        )

    def primary(self, ask):
        self.tries.append(self.clock.now())
        self.finished.append(bb.time_left_s() > 1)
        LLM.call(self.clock.advance, ask.takes_s) if ask.text == "staged" else self.clock.advance(ask.takes_s)
        if ask.fails:
            raise ConnectionError
        return "" if ask.empty else "first"

    async def may_hang(self, ask):
        return await asyncio.Event().wait() if ask.text == "hangs" else "first"

    async def at_once(self, ask):
        return "second"

    def stream(self, ask):
        yield "one"
        self.clock.advance(ask.takes_s)
        yield "two"

    def fallback(self, ask):
        self.fallback_ran.append(ask)
        return "second"

    def check(self):
        self.clock.advance(self.check_takes_s)

    def attempt(self, options=None, **ask):
        try:
            return self.rag.call(Ask(**ask), **options or {}).attempts[0]
        except bb.NoAnswer as refusal:
            return refusal.attempts[0]

    def cause(self, **ask):
        return self.attempt(**ask).cause

    def aside(self, seen):
        """How many entries one request adds to the list, once the work in the background is over."""
        seen.clear()
        self.attempt()
        eventually(lambda: not self.rag._instance.sampler.busy, interval_s=0.002)
        return len(seen)

    def rest(self):
        """Closes the breakers, and fills the buckets and the retry budget."""
        self.clock.advance(DAY_S / 2)
        for _ in range(0 if self.streams or self.is_async else 60):
            self.attempt()
        self.clock.advance(DAY_S / 2)
        self.tries.clear()


def waits(app):
    """Between the tries of a request that keeps failing."""
    app.attempt(fails=True)
    return [later - earlier for earlier, later in itertools.pairwise(app.tries)]


def calls_until_open(app, **ask):
    return next(count for count in range(100) if app.cause(**ask) == "breaker_open")


def probes_after_a_minute(app):
    calls_until_open(app, fails=True)
    app.clock.advance(60)
    return app.cause() is None


def probes_until_closed(app):
    probes_after_a_minute(app)
    return next(count for count in range(1, 9) if app.rag.status().breakers["primary"] == "closed" or app.cause())


def whole_stream(app):
    try:
        return list(app.rag.stream(Ask(takes_s=2)))
    except bb.StreamBroken:
        return None


def cache_answers(app, text, after_s):
    app.attempt()
    eventually(lambda: not app.rag._instance.paths["cache"].cache._embedding.busy, interval_s=0.002)
    app.clock.advance(after_s)
    with force_path(app.rag, "cache"):
        try:
            return app.rag.call(Ask(text)).value
        except bb.NoAnswer:
            return None


def left_to_finish(app):
    app.attempt(takes_s=0.9)
    eventually(lambda: not app.rag._instance.sampler.busy, interval_s=0.002)
    return app.finished[-1]


def health_of_a_slow_check(app):
    app.rag.health()
    app.check_takes_s = 3
    app.clock.advance(2 * DAY_S)
    status = app.rag.health().status
    app.check_takes_s = 0
    return status


def second_refused_by(app):
    return [app.attempt({"key": "ann", "tokens": 600}).error for _ in range(2)]


def level_at_five(app):
    app.load = 5
    seen = app.cause(), app.rag.status().level
    app.load = 0
    return seen


def hedged_causes(app):
    """The primary hangs, and 0.9 s pass. Nothing runs on the loop while time does, so the order is certain."""

    async def turns():
        for _ in range(20):
            await asyncio.sleep(0)

    async def main():
        call = asyncio.create_task(app.rag.acall(Ask("hangs")))
        await turns()
        app.clock.advance(0.9 * (not call.done()))
        return [(each.cause, each.start_ms is not None) for each in (await call).attempts]

    return asyncio.run(main())


HEDGING = {"is_async": True, "hedge_after_ms": 0}
IN_TURN, OVERLAPPED = [("deadline", False), (None, False)], [("deadline", True), (None, True)]


class Case(NamedTuple):
    target: str
    value: float | str
    observe: Callable[[App], object]
    before: object
    after: object
    options: dict = {}


RETRYING = {"deadline_ms": HOUR_MS, "retry": bb.Retry()}
CASES = {
    "deadline_ms": Case("primary", 1000, lambda app: app.cause(takes_s=0.92), "deadline", None),
    "stall_ms": Case("primary", 5000, whole_stream, None, ["one", "two"], {"streams": True}),
    "hedge_after_ms": Case("primary", 0, hedged_causes, IN_TURN, OVERLAPPED, {"is_async": True}),
    "hedge": Case("primary", "race", hedged_causes, OVERLAPPED, [("cancelled", True), (None, True)], HEDGING),
    "hedge_budget": Case("", 0, hedged_causes, OVERLAPPED, IN_TURN, HEDGING),
    "max_retries": Case("primary", 2, lambda app: len(waits(app)), 0, 2, {"deadline_ms": HOUR_MS}),
    "retry_base_s": Case("primary", 10, lambda app: waits(app)[0] > 2, False, True, RETRYING),
    "retry_factor": Case("primary", 10, lambda app: waits(app)[1] > 4, False, True, RETRYING),
    "retry_cap_s": Case("primary", 0.5, lambda app: max(waits(app)) > 1, True, False, RETRYING),
    "retry_budget": Case("primary", 0, lambda app: len(waits(app)), 3, 0, RETRYING),
    "score_rate": Case("primary", 1, lambda app: app.aside([]) + app.aside(app.scored), 0, 1, {"score_rate": 0}),
    "finish_rate": Case("primary", 1, left_to_finish, False, True),
    "shadow_rate": Case("fallback", 1, lambda app: app.aside([]) + app.aside(app.fallback_ran), 0, 1),
    "cache_max_age_s": Case("cache", 10, lambda app: cache_answers(app, "question", 60), "first", None),
    "cache_threshold": Case("cache", 0.8, lambda app: cache_answers(app, "much the same", 0), None, "first"),
    "stage_deadline_ms": Case(
        "llm", 100, lambda app: app.cause(text="staged", takes_s=0.2), None, "deadline", {"stages": [LLM]}
    ),
    "forced": Case("primary", "open", App.cause, None, "forced_open"),
    "failure_threshold": Case("primary", 2, lambda app: calls_until_open(app, fails=True), 5, 2),
    "failure_rate": Case("primary", 0.1, lambda app: calls_until_open(app, empty=True), 38, 5),
    "recovery_timeout_s": Case("primary", 600, probes_after_a_minute, True, False),
    "half_open_max_calls": Case("primary", 5, probes_until_closed, 3, 5),
    "check_timeout_s": Case("qdrant", 5, health_of_a_slow_check, "down", "healthy"),
    "budget_ms": Case("", 500, lambda app: app.cause(takes_s=0.6), None, "budget"),
    "level": Case("", "high", App.cause, None, "shed"),
    "high_at": Case("", 4, level_at_five, (None, "normal"), ("shed", "high")),
    "critical_at": Case("", 4, level_at_five, (None, "normal"), ("shed", "critical")),
} | {
    name: Case("", 1000 if "tokens" in name else 1, second_refused_by, [None, None], [None, name])
    for limit in ("requests_per_minute", "tokens_per_minute", "tokens_per_hour")
    for name in (limit, f"key_{limit}")
}


@pytest.mark.parametrize("name", TUNABLES)
def test_a_change_and_its_undo_reach_a_running_app(name, server, service, connect):
    case = CASES[name]
    app = App(lambda paths, **options: connect(server, paths, **options), **case.options)

    def observed():
        app.rest()
        return case.observe(app)

    assert observed() == case.before
    setting = {"name": name, "target": case.target, "value": case.value}
    version = change(server, app.rag, kind="setting", **setting, ttl_s=None, force=True)
    assert observed() == case.after
    eventually(lambda: rollout(server, service, version) == (1, 1, {}))
    change(server, app.rag, kind="undo", version=version, force=True)
    assert observed() == case.before


def test_an_app_that_runs_its_own_paths_has_only_received_an_override_until_it_follows_it(server, service, connect):
    app = connect(server, [bb.Path("primary", deadline_ms=800), bb.Path("fallback", deadline_ms=800)])
    version = change(server, app, kind="breaker", breaker="primary", state="open")

    def landed():
        reply = server.get(service, f"changes/{version}/rollout")
        return reply["applied"], *((each["status"], each["why"]) for each in reply["instances"]), reply["warning"]

    never_asked = "received", "the app runs this path itself, and has not called forced()"
    eventually(lambda: landed() == (0, never_asked, None))
    assert app.forced("primary") == "open"
    eventually(lambda: landed() == (1, ("applied", None), None))
    eventually(lambda: app.record("primary", 1) and landed()[-1], interval_s=0.1)
    applied, instance, warning = landed()
    assert (applied, instance[0], warning.endswith("requests still called primary")) == (0, "received", True)
    server.change(service, kind="breaker", breaker="primary", state="auto")
