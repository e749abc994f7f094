"""Sends a fixed set of simulated requests down the chain, each path behaving as its evidence says.

The requests lie on a lattice, not at random, so the same evidence always gives the same result, and a few thousand
are exact to a tenth of a point. Apart from the faults that they share, paths are taken to be independent.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from insights.traffic.outcomes import Outcomes, classify
from insights.whatif.attempt_samples import AttemptSample, Ending, Floats
from model.rollups.tally import Cell, Metric, Tally

Flags = NDArray[np.bool_]

REQUESTS = 4000
_ROOTS = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53])
# A cut-off at 800 ms settles the question for a deadline of 800 ms, also when rounding made it 795.
_SAME_DEADLINE = 1.01


@lru_cache(maxsize=512)
def _uniform(axis: int) -> Floats:
    steps = np.arange(REQUESTS) + 0.5
    if axis == 0:
        return steps / REQUESTS
    cycle, root = divmod(axis, len(_ROOTS))
    spread: Floats = steps * _ROOTS[root] * np.cbrt(cycle + 1) % 1
    return spread


@dataclass(frozen=True, slots=True)
class Hedge:
    after_ms: float
    mode: str = "prefer"


@dataclass(frozen=True, slots=True)
class PathModel:
    """One path. With no `attempts`, nothing is known of it: it is taken to answer, in any time up to its deadline."""

    path: str
    attempts: AttemptSample | None
    deadline_ms: float | None = None
    # The share of its faults after which the app tries no other path.
    gives_up: float = 0
    # The share of the faults of the path before that would recur here, called or not, and how long those take.
    inherits: float = 0
    inherited_ms: float = 0
    # How many real calls this rests on.
    calls: float = 0
    # For the path whose deadline is in question: those that were cut off, and others that show how such calls end.
    cut_off: float = 0
    witnesses: float = 0
    hedge: Hedge | None = None


@dataclass(frozen=True, slots=True)
class _Leg:
    """What one path would do with each request that came to it."""

    model: PathModel
    is_let_in: Flags
    is_made: Flags
    is_good: Flags
    is_fault: Flags
    # No other path is tried after it.
    is_last: Flags
    ms: Floats


@dataclass(frozen=True, slots=True)
class SimulationResult:
    # By path, the share of all requests that it answered, and the share that was sent to it.
    answered: dict[str, float]
    called: dict[str, float]
    # By path, the share of its calls that gave no answer.
    missed: dict[str, float]
    # In rising order. Infinite where nothing bounds it.
    waits_ms: Floats
    # The share of all requests that get no answer because their last attempt gave an error or an empty answer.
    faulted: float = 0
    # By path, the share of its calls that lost a race to a later path. They are among the missed.
    overtaken: dict[str, float] = field(default_factory=dict)
    # For each request, the calls that would not have been made without hedging.
    extra_calls: float = 0
    # The share of the requests that are due a hedge and that its budget has room for.
    may_hedge: float = 1

    @property
    def failed(self) -> float:
        return max(0, round(1 - sum(self.answered.values()), 9))

    def outcomes(self, primary: str | None, seen: Outcomes) -> Outcomes:
        """As shares of all requests. No deadline or breaker changes what the app was `seen` to route or refuse."""
        answers = (Cell(Metric.ANSWERED, path, "", "", share) for path, share in self.answered.items())
        whole = classify(Tally((*answers, Cell(Metric.FAILED, "", "", "", self.failed))), primary)
        routed = min(whole.fell_back, seen.share(seen.routed) or 0)
        refused = min(whole.failed, seen.share(seen.refused) or 0)
        return replace(
            whole, routed=routed, fell_back=whole.fell_back - routed, refused=refused, failed=whole.failed - refused
        )

    def ended_within(self, wait_ms: float) -> float:
        """The share of all requests that wait no longer, with an answer or without."""
        return float((self.waits_ms <= wait_ms).mean())

    def wait_ms(self, quantile: float) -> float:
        return float(self.waits_ms[min(REQUESTS - 1, max(0, int(quantile * REQUESTS)))])


class Simulation:
    def __init__(
        self,
        models: Sequence[PathModel],
        budget_ms: float | None,
        overhead_ms: float = 0,
        hedge_budget: float | None = None,
    ) -> None:
        self._hedge_budget = np.inf if hedge_budget is None else hedge_budget
        self.paths = {model.path: model for model in models}
        self._budget_ms = np.inf if budget_ms is None else budget_ms
        self._overhead_ms = overhead_ms
        self._drawn: list[tuple[Floats, NDArray[np.int8]]] = []
        faults = np.zeros(REQUESTS, np.bool_)
        for i, model in enumerate(models):
            unknown = np.full(REQUESTS, np.nan), np.full(REQUESTS, Ending.ANSWER, np.int8)
            ms, end = model.attempts.draw(_uniform(4 * i)) if model.attempts else unknown
            recurs = faults & (_uniform(4 * i + 3) < model.inherits)
            ms[recurs], end[recurs] = model.inherited_ms, Ending.FAULT
            # A fault after the deadline went unseen, so it is already among the next path's own.
            faults = (end == Ending.FAULT.value) & (ms <= (model.deadline_ms or np.inf))
            self._drawn.append((ms, end))

    def run(
        self,
        deadlines_ms: Mapping[str, float],
        *,
        hopeful: bool,
        open_shares: Mapping[str, float] | None = None,
        blocked: Collection[str] = (),
        stretch: float = 1,
    ) -> SimulationResult:
        """`hopeful` takes every unknown duration to be as short as it can be, and otherwise as long.

        The calls of the paths in `deadlines_ms` take `stretch` times as long as they did.
        """
        legs = [
            self._leg(
                i, model, deadlines_ms, hopeful, stretch, 1 if path in blocked else (open_shares or {}).get(path, 0)
            )
            for i, (path, model) in enumerate(self.paths.items())
        ]
        result, charged = self._walk(legs, may_hedge=1)
        if charged > self._hedge_budget:
            result, _ = self._walk(legs, may_hedge=self._hedge_budget / charged)
        return result

    def _leg(
        self, i: int, model: PathModel, deadlines_ms: Mapping[str, float], hopeful: bool, stretch: float, shut: float
    ) -> _Leg:
        (ms, end), limit_ms = self._drawn[i], deadlines_ms.get(model.path, model.deadline_ms) or np.inf
        if (is_cancelled := end == Ending.CANCELLED.value).any():
            ms = ms if hopeful else np.where(is_cancelled, np.inf, ms)
            end = np.where(is_cancelled, Ending.ANSWER.value, end).astype(np.int8)
        if model.attempts is None:
            ms = np.where(np.isnan(ms), 0 if hopeful else limit_ms, ms)
        elif model.path in deadlines_ms:
            ms, end = _with_unknowns_settled(ms * stretch, end, limit_ms, hopeful)
        is_let_in, in_time, is_fault = _uniform(4 * i + 1) >= shut, ms <= limit_ms, end == Ending.FAULT.value
        is_last = end == Ending.REFUSED.value
        if model.gives_up:
            is_last |= is_fault & (_uniform(4 * i + 2) < model.gives_up)
        return _Leg(
            model,
            is_let_in,
            is_made=is_let_in & (end <= Ending.UNTOLD.value),
            is_good=is_let_in & in_time & (end == Ending.ANSWER.value),
            is_fault=is_fault & in_time,
            is_last=is_let_in & is_last,
            ms=np.where(is_let_in, np.minimum(ms, limit_ms), 0),
        )

    def _walk(self, legs: Sequence[_Leg], may_hedge: float) -> tuple[SimulationResult, float]:
        """With only a share of the requests hedged. Also gives what is charged to the budget, for each request."""
        start = np.full(REQUESTS, self._overhead_ms, np.float64)
        going, faulted = np.ones(REQUESTS, np.bool_), np.zeros(REQUESTS, np.bool_)
        # So far down the chain: the path that answers and when, and how long the earlier paths are waited for.
        winner, waited, held_until = np.full(REQUESTS, -1), start, start
        made, ends, extra_calls = [], [], 0.0
        for i, leg in enumerate(legs):
            is_open, hedge = winner < 0, leg.model.hedge
            going = going & (is_open | (start < waited))
            made.append(going & leg.is_made)
            ends.append(end := start + leg.ms)
            in_budget = end <= self._budget_ms if leg.model.attempts else start < self._budget_ms
            is_good, ready = going & leg.is_good & in_budget, np.maximum(end, held_until)
            wins = is_good & (is_open | (ready < waited))
            waited = np.where(wins, ready, np.where(going & is_open, np.maximum(waited, end), waited))
            winner = np.where(wins, i, winner)
            faulted = np.where(going & leg.is_let_in, leg.is_fault, faulted)
            extra_calls += float((made[i] & ~is_open).mean())
            if hedge is None or hedge.mode == "prefer":
                held_until = np.where(going, ready, held_until)
            is_over = is_good | leg.is_last
            if hedge:
                is_hedged = made[i] & (leg.ms > hedge.after_ms) & (_uniform(4 * len(legs)) < may_hedge)
                is_over, end = is_over & ~is_hedged, np.where(is_hedged, start + hedge.after_ms, end)
            going, start = going & ~is_over, end

        answered, called, missed, overtaken = {}, {}, {}, {}
        is_spare, charged = np.zeros(REQUESTS, np.bool_), 0.0
        for i, (path, leg) in enumerate(zip(self.paths, legs, strict=True)):
            calls, has_lost = int(made[i].sum()), made[i] & (winner > i) & (ends[i] > waited)
            answered[path], called[path] = float((winner == i).sum() / REQUESTS), calls / REQUESTS
            missed[path] = 1 - float((made[i] & leg.is_good & ~has_lost).sum() / calls) if calls else 0.0
            overtaken[path] = float(has_lost.sum() / calls) if calls else 0.0
            charged += float((made[i] & is_spare).mean())
            is_spare |= has_lost | (winner == i)
        waits_ms, faulted = np.sort(np.minimum(waited, self._budget_ms)), faulted & (winner < 0)
        result = SimulationResult(
            answered, called, missed, waits_ms, float(faulted.mean()), overtaken, extra_calls, may_hedge
        )
        return result, charged


def _with_unknowns_settled(
    ms: Floats, end: NDArray[np.int8], limit_ms: float, hopeful: bool
) -> tuple[Floats, NDArray[np.int8]]:
    is_cut = end == Ending.CUT.value
    if not hopeful:
        return np.where(is_cut, np.inf, ms), end
    slowest_ms = ms[end == Ending.ANSWER.value].max(initial=0)
    is_untold = (end == Ending.UNTOLD.value) & (limit_ms > slowest_ms * 1.05)
    in_time = is_untold | (is_cut & (limit_ms > ms * _SAME_DEADLINE))
    at_best = np.where(is_untold, slowest_ms, np.where(is_cut & ~in_time, np.inf, ms))
    return at_best, np.where(in_time, Ending.ANSWER.value, end).astype(np.int8)
