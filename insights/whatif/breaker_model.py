"""How much traffic a breaker would turn away, given how often the calls through it fail."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from breakerboard import BreakerSettings

# These two are not live settings, so instances do not report them.
_WINDOW, _MIN_CALLS = BreakerSettings().window, BreakerSettings().min_calls


@dataclass(frozen=True, slots=True)
class BreakerModel:
    """A breaker's live settings, with the traffic that one instance's copy of it sees."""

    failure_rate: float
    recovery_timeout_s: float
    half_open_max_calls: float
    requests_per_s: float

    def open_share(self, failing: float) -> float:
        """In the long run: it is closed until it trips, and then open until a round of probes all answer."""
        turned_away = self._turned_away(failing)
        return turned_away / (turned_away + self._let_through(failing))

    def open_share_bounds(self, low: float, high: float, requests: float) -> tuple[float, float]:
        """Over this many requests, which may hold only a few trips, or by chance none."""
        return self._by_chance(low, requests, -1), self._by_chance(high, requests, 1)

    def _by_chance(self, failing: float, requests: float, side: int) -> float:
        turned_away, let_through = self._turned_away(failing), self._let_through(failing)
        trips = requests / (turned_away + let_through)
        if turned_away < let_through and trips < 0.03:
            return self.open_share(failing) if side > 0 else 0
        odds = turned_away / let_through * math.exp(side * min(5, 2 * math.sqrt(2 / max(trips, 0.3))))
        return odds / (1 + odds)

    def _rounds(self, failing: float) -> float:
        return 1 / max(math.pow(1 - min(failing, 1), self.half_open_max_calls), 1e-9)

    def _turned_away(self, failing: float) -> float:
        return self._rounds(failing) * self.recovery_timeout_s * self.requests_per_s

    def _let_through(self, failing: float) -> float:
        rounds = self._rounds(failing)
        probes = (rounds - 1) / failing if failing > 0 else self.half_open_max_calls
        return _calls_to_trip(round(failing, 2), self.failure_rate) + probes


@lru_cache(maxsize=1024)
def _calls_to_trip(failing: float, rate: float) -> float:
    """The mean. It is exact while the window fills; after that, trips are taken to come at a steady rate."""
    needed = math.ceil(rate * _WINDOW)
    if failing <= 0 or (failing < 1 and failing < rate / 3):
        return 1e18
    alive, calls = np.array([1.0]), 0.0
    for made in range(1, _WINDOW + 1):
        calls += alive.sum()
        alive = np.convolve(alive, (1 - failing, failing))
        if made >= _MIN_CALLS:
            alive[math.ceil(rate * made) :] = 0
    if failing >= 1:
        return calls
    return calls + float(alive.sum()) / max(_trips_per_call(failing, needed), 1e-18)


def _trips_per_call(failing: float, needed: int) -> float:
    """From the chance of a trip within two windows, by Naus's formula for scan statistics."""
    one_fewer = np.array(
        [math.comb(_WINDOW - 1, n) * failing**n * (1 - failing) ** (_WINDOW - 1 - n) for n in range(_WINDOW)]
    )
    whole = np.convolve(one_fewer, (1 - failing, failing))
    under = whole[:needed].sum()
    crosses = whole[needed] * (
        (needed - 1) * whole[: needed - 1].sum() - _WINDOW * failing * one_fewer[: max(0, needed - 2)].sum()
    )
    trips = min(whole[needed:].sum() + crosses / under, 1 - 1e-12)
    return -math.expm1(math.log1p(-trips) / _WINDOW)
