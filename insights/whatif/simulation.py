"""Walks a fixed set of made-up requests down the chain, each path behaving as its evidence says.

The requests lie on a lattice, not at random, so the same evidence always gives the same result, and a few thousand
are exact to a tenth of a point. Apart from the faults that they share, paths are taken to be independent.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from insights.whatif.attempt_samples import AttemptSample, Ending, Floats

REQUESTS = 4000
_ROOTS = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53])
# A cut-off at 800 ms settles the question for a deadline of 800 ms, also when rounding made it 795.
_SAME_DEADLINE = 1.01


@lru_cache(maxsize=512)
def _uniform(axis: int) -> Floats:
    steps = np.arange(REQUESTS) + 0.5
    if axis == 0:
        return steps / REQUESTS
    turn, root = divmod(axis, len(_ROOTS))
    spread: Floats = steps * _ROOTS[root] * np.cbrt(turn + 1) % 1
    return spread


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


@dataclass(frozen=True, slots=True)
class SimulationResult:
    # By path, the share of all requests that it answered, and the share that was sent to it.
    answered: dict[str, float]
    called: dict[str, float]
    # By path, the share of its calls that gave no answer.
    missed: dict[str, float]
    # In rising order. Infinite where nothing bounds it.
    waits_ms: Floats

    @property
    def failed(self) -> float:
        return max(0, round(1 - sum(self.answered.values()), 9))

    def wait_ms(self, quantile: float) -> float:
        return float(self.waits_ms[min(REQUESTS - 1, max(0, int(quantile * REQUESTS)))])


class Simulation:
    def __init__(self, legs: Sequence[PathModel], budget_ms: float | None, overhead_ms: float = 0) -> None:
        self.legs = legs
        self._budget_ms = np.inf if budget_ms is None else budget_ms
        self._overhead_ms = overhead_ms
        self._drawn: list[tuple[Floats, NDArray[np.int8]]] = []
        faults = np.zeros(REQUESTS, np.bool_)
        for i, leg in enumerate(legs):
            unknown = np.full(REQUESTS, np.nan), np.full(REQUESTS, Ending.ANSWER, np.int8)
            ms, end = leg.attempts.draw(_uniform(4 * i)) if leg.attempts else unknown
            recurs = faults & (_uniform(4 * i + 3) < leg.inherits)
            ms[recurs], end[recurs] = leg.inherited_ms, Ending.FAULT
            faults = end == Ending.FAULT.value
            self._drawn.append((ms, end))

    def run(
        self,
        deadlines_ms: Mapping[str, float],
        *,
        hopeful: bool,
        open_shares: Mapping[str, float] | None = None,
        blocked: Collection[str] = (),
    ) -> SimulationResult:
        """`hopeful` takes every unknown duration to be as short as it can be, and otherwise as long."""
        waited = np.full(REQUESTS, self._overhead_ms, np.float64)
        waiting = np.ones(REQUESTS, np.bool_)
        answered, called, missed = {}, {}, {}
        for i, (leg, (ms, end)) in enumerate(zip(self.legs, self._drawn, strict=True)):
            open_share = 1 if leg.path in blocked else (open_shares or {}).get(leg.path, 0)
            here = waiting & (_uniform(4 * i + 1) >= open_share)
            limit_ms = deadlines_ms.get(leg.path, leg.deadline_ms) or np.inf
            if leg.attempts is None:
                ms = np.where(np.isnan(ms), 0 if hopeful else limit_ms, ms)
            elif leg.path in deadlines_ms:
                ms, end = _with_unknowns_settled(ms, end, limit_ms, hopeful)
            answers = here & (end == Ending.ANSWER.value) & (ms <= limit_ms)
            made = here & (end <= Ending.UNTOLD.value)
            spent = np.where(here, np.minimum(ms, limit_ms), 0)
            missed[leg.path] = 1 - float(answers.sum() / made.sum()) if made.any() else 0.0
            answers &= waited + spent <= self._budget_ms if leg.attempts else waited < self._budget_ms
            answered[leg.path], called[leg.path] = float(answers.sum() / REQUESTS), float(made.sum() / REQUESTS)
            waited += spent
            ends = answers | (here & (end == Ending.REFUSED.value))
            if leg.gives_up:
                ends |= here & (end == Ending.FAULT.value) & (_uniform(4 * i + 2) < leg.gives_up)
            waiting &= ~ends
        return SimulationResult(answered, called, missed, np.sort(np.minimum(waited, self._budget_ms)))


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
