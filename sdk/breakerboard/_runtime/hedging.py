"""Walks the rest of a chain with attempts side by side.

Each attempt is the same coroutine as in a plain walk. Here it hands its waits over, so that the caller's one thread or
task waits for all of them at once.
"""

from __future__ import annotations

import math
import types
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from breakerboard._concurrency.clock import to_ms
from breakerboard._concurrency.drivers import Driver
from breakerboard._concurrency.jobs import Promise
from breakerboard._policies.call_budget import CallBudget
from breakerboard._protocol.records import Attempt
from breakerboard._runtime.attempt import PathAttempt, run_attempt
from breakerboard._runtime.path_runtime import PathRuntime

# With no promise, it is the pause before a retry.
_Wait = tuple[Promise | None, float]


@types.coroutine
def _hand_over(wait: _Wait) -> Generator[_Wait, bool, bool]:
    return (yield wait)


class _HandingOver(Driver):
    __slots__ = ()

    async def wait(self, promise: Promise, until: float) -> bool:
        return await _hand_over((promise, until))

    async def sleep(self, seconds: float) -> None:
        await _hand_over((None, self.clock.now() + seconds))


class _Contender:
    """An attempt under way. Once it no longer `waits`, it has a cause, an answer, or a mistake of the caller's."""

    waits: _Wait | None = None
    cause: str | None = None
    mistake: Exception | None = None

    def __init__(self, attempt: PathAttempt) -> None:
        self.attempt = attempt
        self._clock = attempt.call.driver.clock
        self._steps = run_attempt(attempt, _HandingOver(self._clock))
        self._resume(None)

    def advance(self) -> None:
        while self.waits:
            promise, until = self.waits
            if promise and promise.done:
                self._resume(self._clock.in_time(promise.ended, until))
            elif self._clock.patience_s(until) <= 0:
                self._resume(False)
            else:
                return

    def _resume(self, came: bool | None) -> None:
        self.waits = None
        try:
            self.waits = self._steps.send(came)
        except StopIteration as stop:
            self.cause = stop.value
        except Exception as error:
            self.mistake = error
        if not (self.waits or self.cause):
            self.attempt.ready_at = self._clock.now()


class HedgedWalk:
    def __init__(
        self,
        first: PathAttempt,
        others: Sequence[PathRuntime],
        budget: CallBudget,
        admit: Callable[[PathAttempt], Attempt | None],
        give_up: Callable[[PathAttempt, str, float], None],
    ) -> None:
        """`first` has been admitted. `others` are the paths after it."""
        self._first, self._call = first, first.call
        self._untried = deque(others)
        self._budget, self._admit, self._give_up = budget, admit, give_up
        self._contenders: list[_Contender] = []
        self._open: list[_Contender] = []
        self._starts = {first.path.name: first.started}
        self._hedge_at = math.inf

    async def walk(self) -> tuple[PathAttempt | None, Exception | None]:
        """The attempt that answered or found a mistake of the caller's, with that. Every other has been ended."""
        call, winner = self._call, None
        if self._budget.spent:
            self._budget.earn()
        try:
            self._start(self._first, is_hedge=False)
            while not (winner := self._look()):
                if not self._open and not self._start_next(is_hedge=False):
                    return None, None
                if call.driver.clock.now() >= self._hedge_at:
                    self._hedge()
                elif self._open[0].waits:
                    await self._wait()
        finally:
            self._settle(winner)
        return winner.attempt, winner.mistake

    def _look(self) -> _Contender | None:
        """End the attempts that gave no answer, and pick the one whose turn has come."""
        for each in list(self._open):
            each.advance()
            if each.cause:
                self._open.remove(each)
                self._give_up(each.attempt, each.cause, now := self._call.driver.clock.now())
                self._hedge_at = now if each is self._contenders[-1] else self._hedge_at
        if not all(each.waits for each in self._open):
            self._hedge_at = math.inf
        for position, each in enumerate(self._open):
            if not each.waits and not (each.mistake and position):
                return each
            if each.attempt.path.hedge.of(self._call.trial) != "race":
                break
        return None

    def _hedge(self) -> None:
        self._hedge_at = math.inf
        is_calm = self._call.level == "normal"
        if is_calm and self._untried and self._budget.take() and not self._start_next(is_hedge=True):
            self._budget.give_back(1)

    def _start_next(self, *, is_hedge: bool) -> bool:
        call = self._call
        while self._untried:
            attempt = PathAttempt(call, self._untried.popleft(), call.driver.clock.now())
            self._starts[attempt.path.name] = attempt.started
            if skipped := self._admit(attempt):
                call.attempts.append(skipped)
            else:
                return self._start(attempt, is_hedge=is_hedge)
        return False

    def _start(self, attempt: PathAttempt, *, is_hedge: bool) -> bool:
        call = self._call
        call.has_code_running |= is_hedge
        attempt.is_hedge = is_hedge
        contender = _Contender(attempt)
        if is_hedge and contender.cause == "saturated":  # It keeps its ordinary turn.
            attempt.end("skipped", attempt.started)
            self._untried.appendleft(attempt.path)
            return False
        self._contenders.append(contender)
        self._open.append(contender)
        after_ms = attempt.path.hedge_after_ms.of(call.trial)
        is_hedged = after_ms is not None and attempt.started + after_ms / 1000 < attempt.until
        self._hedge_at = attempt.started + (after_ms or 0) / 1000 if is_hedged else math.inf
        return True

    async def _wait(self) -> None:
        driver, news = self._call.driver, Promise()
        waits = [each.waits for each in self._open if each.waits]
        until = min(self._hedge_at, *(until for _, until in waits))
        if not (promises := [promise for promise, _ in waits if promise]):
            return await driver.sleep(max(until - driver.clock.now(), 0))

        def wake() -> None:
            with suppress(RuntimeError):  # Two may end at once, and the later finds the caller woken.
                news.settle()

        for promise in promises:
            promise.wakers.append(wake)
        if not any(promise.done for promise in promises):
            await driver.wait(news, until)
        return None

    def _settle(self, winner: _Contender | None) -> None:
        now = self._call.driver.clock.now()
        if winner:
            self._open.remove(winner)
            winner.attempt.chosen_at = now
        for loser in self._open:
            self._give_up(loser.attempt, "cancelled", loser.attempt.ready_at or now)
        # A hedge is no extra call if every path before it failed: it would have been made anyway.
        for each in self._contenders:
            self._budget.give_back(each.attempt.is_hedge)
            if not each.cause:
                break
        self._write_down(winner)

    def _write_down(self, winner: _Contender | None) -> None:
        """Put the attempts in the chain's order, with their starts if any overlapped."""
        call, order = self._call, list(self._starts)
        reached = order[: order.index(winner.attempt.path.name) + 1] if winner else order
        made = {each.attempt.path.name for each in self._contenders}
        before = [each for each in call.attempts if each.path not in order]
        own = [each for each in call.attempts if each.path in made or each.path in reached]
        call.attempts[:] = before + sorted(own, key=lambda each: order.index(each.path))
        if not any(each.attempt.is_hedge for each in self._contenders):
            return
        starts_ms, next_ms = {path: to_ms(at - call.started) for path, at in self._starts.items()}, 0.0
        for each in before:
            starts_ms[each.path] = min(next_ms, starts_ms[order[0]])
            next_ms += each.latency_ms
        call.attempts[:] = [replace(each, start_ms=starts_ms[each.path]) for each in call.attempts]
        if winner:
            winner.attempt.start_ms = starts_ms[winner.attempt.path.name]
