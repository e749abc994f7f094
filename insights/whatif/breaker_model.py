"""How much traffic a breaker would turn away, given how often the calls through it fail."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from breakerboard import BreakerSettings

DEFAULT_WINDOW = BreakerSettings().window, BreakerSettings().min_calls
# Each with its minimum of calls: what a breaker is taken to have at the least and at the most, if it does not say.
PLAUSIBLE_WINDOWS = (DEFAULT_WINDOW, (20, 10), (100, 50), (10, 5), (200, 100), (5, 3))
_EXACT_CALLS, _NEVER = 200, 1e18


@dataclass(frozen=True, slots=True)
class BreakerModel:
    """A breaker's live settings, with the traffic that one instance's copy of it sees."""

    failure_rate: float
    recovery_timeout_s: float
    half_open_max_calls: float
    requests_per_s: float
    window: int = DEFAULT_WINDOW[0]
    min_calls: int = DEFAULT_WINDOW[1]

    def open_share(self, failing: float) -> float:
        """In the long run: it is closed until it trips, and then open until a round of probes all answer."""
        turned_away = self._turned_away(failing)
        return turned_away / (turned_away + self._let_through(failing))

    def open_share_bounds(self, low: float, high: float, requests: float) -> tuple[float, float]:
        """Over this many requests, which may hold only a few trips, or by chance none."""
        return self._by_chance(low, requests, -1), self._by_chance(high, requests, 1)

    def alternatives(self, failing: tuple[float, float], turned_away: float, requests: float) -> list[BreakerModel]:
        """For a breaker that does not report its window: the plausible ones that fit what it did, likeliest first.

        It turned away that share of the requests, while the share of its calls that failed was within `failing`.
        """
        models = [replace(self, window=window, min_calls=least) for window, least in PLAUSIBLE_WINDOWS]
        bounds = [model.open_share_bounds(*failing, requests) for model in models]
        misfits = [max(low - turned_away, turned_away - high, 0.01) for low, high in bounds]
        return [model for model, misfit in zip(models, misfits, strict=True) if misfit <= min(misfits)]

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
        return _calls_to_trip(float(f"{failing:.2g}"), self.failure_rate, self.window, self.min_calls) + probes


@lru_cache(maxsize=4096)
def _calls_to_trip(failing: float, rate: float, window: int, min_calls: int) -> float:
    """The mean. It is exact while the window begins to fill; after that, trips are taken to come at a steady rate."""
    if failing <= 0:
        return _NEVER
    alive, calls = np.array([1.0]), 0.0
    for made in range(1, min(window, _EXACT_CALLS) + 1):
        calls += alive.sum()
        alive = np.convolve(alive, (1 - failing, failing))
        if made >= min_calls:
            alive[_needed(rate, made) :] = 0
    if failing >= 1 or (window > _EXACT_CALLS and failing >= rate):
        return calls + float(alive.sum()) * max(0, min_calls - _EXACT_CALLS)
    trips_per_call = _trips_per_call(failing, _needed(rate, window), window)
    return calls + float(alive.sum()) * (max(0, min_calls - _EXACT_CALLS) + 1 / max(trips_per_call, 1 / _NEVER))


def _needed(rate: float, calls: int) -> int:
    return math.ceil(rate * calls - 1e-9)


def _trips_per_call(failing: float, needed: int, window: int) -> float:
    """From the chance of a trip within two windows, by Naus's formula for scan statistics."""
    if needed == 1:
        return failing
    failures = np.arange(window)
    ways = np.append(0, np.log((window - failures[1:]) / failures[1:]).cumsum())
    one_fewer = np.exp(ways + failures * math.log(failing) + (window - 1 - failures) * math.log1p(-failing))
    whole = np.convolve(one_fewer, (1 - failing, failing))
    under = max(whole[:needed].sum(), 1e-300)
    crosses = whole[needed] * (
        (needed - 1) * whole[: needed - 1].sum() - window * failing * one_fewer[: needed - 2].sum()
    )
    trips = min(whole[needed:].sum() + crosses / under, 1 - 1e-12)
    return -math.expm1(math.log1p(-trips) / window)
