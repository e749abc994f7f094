"""One request to the router, from the first group's turn until it is recorded."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextvars import Context

from msgspec.structs import asdict

from breakerboard._concurrency.clock import to_ms
from breakerboard._concurrency.fork import random_source
from breakerboard._protocol.records import Attempt
from breakerboard._runtime.run_context import open_run
from breakerboard.integrations.litellm._group_service import GroupService, Orders
from breakerboard.integrations.litellm._safety import never_raises
from breakerboard.integrations.litellm._turn import GroupTurn
from breakerboard.integrations.litellm._usage import Pricer

_MOST_EARLIER = 100


class RoutedRequest:
    """Its id is its own. LiteLLM's trace and call ids come from the caller, who may use one for a whole session.

    One with no service is followed only to keep it within the budget of its run.
    """

    def __init__(
        self,
        service: GroupService | None,
        name_of: Callable[[object], str],
        context: Context,
        price: Pricer,
        now: float,
    ) -> None:
        self.service = service
        self._name_of = name_of
        self.id = random_source.new_id()
        self.turns: list[GroupTurn] = []
        self.streams_begun = 0
        self._context = context
        self._run = context.run(open_run)
        self._price = price
        self._started = now
        self._config_version = service.service.config_version if service else 0
        self._is_over = False

    @property
    def open_turn(self) -> GroupTurn | None:
        """Between the router's calls, that is the turn whose stream is being read."""
        return self.turns[-1] if self.turns and self.turns[-1].ended is None else None

    @never_raises
    def begin_turn(self, model: object, now: float) -> GroupTurn:
        """A group that falls back to more of its own deployments goes on with its turn."""
        path = self._name_of(model)
        if not (self.turns and self.turns[-1].path == path):
            budget_ends = self._run.ends if self._run and self._run.is_open else math.inf
            orders = self.service.orders(path) if self.service else Orders()
            self.turns.append(GroupTurn(path, now, orders, budget_ends))
        self.turns[-1].ended = None
        return self.turns[-1]

    @never_raises
    def note_error(self, error: BaseException, now: float) -> None:
        """One from outside any try: from a stream, or from the router before it tried anything."""
        if not self.turns:
            self.begin_turn(self.service and self.service.group, now)
        if turn := self.open_turn:
            turn.fail_try(error, now)
            turn.ended = now

    def note_in_run(self, now: float) -> None:
        """A stream has begun, and may be read only after its run has ended."""
        if self.service and self._run and self._run.is_open:
            so_far = [Attempt(turn.path, 0, turn.cause, turn.error) for turn in self.turns]
            self._run.note(self.service.service.name, self.id, so_far, to_ms(now - self._started), self.service.group)

    def drop(self) -> None:
        """The caller gave it up."""
        self._is_over = True

    @never_raises
    def finish(self, now: float, error: BaseException | None = None, *, is_cut_short: bool = False) -> None:
        if self._is_over or not self.turns:
            return
        self._is_over = True
        if turn := self.open_turn:
            turn.ended = now
        if is_callers_mistake(self.turns):
            if self._run:
                self._run.mistake = error
            return
        if self.service is None:
            return
        *earlier, last = (turn.written(self._price, is_cut_short=is_cut_short) for turn in self.turns)
        self._context.run(
            self.service.record,
            **asdict(last),
            id=self.id,
            total_ms=to_ms(now - self._started),
            earlier_attempts=earlier[:_MOST_EARLIER],
            config_version=self._config_version,
        )


def is_callers_mistake(turns: Sequence[GroupTurn]) -> bool:
    """Whether a request got no answer only because of what it asked. LiteLLM falls back even then.

    One that may suit another model is a mistake only if every group refused it. One that only a fallback refused is
    a failure, since the group that it was meant for might have answered.
    """
    if turns[-1].cause is None:
        return False
    is_refused = turns[0].is_callers_fault and not turns[0].may_suit_another
    return is_refused or all(turn.is_callers_fault for turn in turns)
