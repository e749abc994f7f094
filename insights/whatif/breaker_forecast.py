"""What a path's breakers would turn away, over the windows that they may have and the spells in which calls fail."""

from __future__ import annotations

import math
from dataclasses import dataclass

from insights.stats import proportions
from insights.stats.proportions import probit
from insights.whatif.drift import Drift, calls_to, shifted
from insights.whatif.inputs import Evidence
from model.rollups.tally import Metric

# Points of a normal distribution with their weights, by Gauss and Hermite's rule.
_SPELLS = ((-2.857, 0.0113), (-1.356, 0.2221), (0, 0.5332), (1.356, 0.2221), (2.857, 0.0113))


@dataclass(frozen=True, slots=True)
class BreakerForecast:
    """Shares of the requests that reach the path."""

    share: float = 0
    least: float = 0
    most: float = 0
    # Whether the bounds are wider for want of the breaker's window.
    is_assumed: bool = False


class BreakerForecasts:
    def __init__(self, evidence: Evidence, path: str, drift: Drift) -> None:
        tally, config, breaker = evidence.tally, evidence.of(path), evidence.breaker(path)
        self._requests, self._knows_window = tally.requests, config.knows_window
        self._models = [breaker, *config.other_breakers] if breaker else []
        if not breaker:
            return
        calls, skipped = calls_to(tally, path), tally.count(Metric.MISS, path, "breaker_open")
        self._turned_away = skipped / max(1, calls + skipped)
        self._failing = 1 - tally.count(Metric.ANSWERED, path) / max(1, calls)
        self._unevenness = drift.unevenness(path)
        if not config.knows_window:
            ends = proportions.wilson(self._failing, calls)
            self._models[:1] = breaker.alternatives(ends, self._turned_away, self._requests)

    def forecast(self, failing: float, bounds: tuple[float, float]) -> BreakerForecast:
        """For this share of calls that give no answer, which may be anywhere within `bounds`."""
        if not self._models:
            return BreakerForecast()
        ends = [model.open_share_bounds(*bounds, self._requests) for model in self._models]
        least, most = min(low for low, _ in ends), max(high for _, high in ends)
        is_assumed = not self._knows_window and (most - ends[0][1] > 0.02 or ends[0][0] - least > 0.02)
        if self._unevenness:
            # A bad spell trips a breaker that the mean never would, and a good one closes it.
            low, high = (self._in_spells(share) for share in bounds)
            least, most = min(least, low / 2), max(most, min(1, 2 * high), 0)
        if bounds[1] >= self._failing and self._turned_away:
            # Whatever the model says, a breaker that trips now does not stop tripping while as many calls fail.
            most = max(most, self._turned_away)
        return BreakerForecast(self._models[0].open_share(failing), least, most, is_assumed)

    def _in_spells(self, failing: float) -> float:
        centre = math.hypot(1, self._unevenness)
        return sum(
            weight * self._models[0].open_share(shifted(0.5, centre * probit(failing) + point * self._unevenness))
            for point, weight in _SPELLS
        )
