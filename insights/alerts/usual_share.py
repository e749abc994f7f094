"""Whether a share of bad requests is over its threshold by more than the service's own swings explain.

Requests are not independent. A service that averages 15% may spend minutes at 40% on any day, and a test that counts
requests takes each of those for a certainty. So a window is also held against the blocks of time before it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import timedelta

import numpy as np

from insights.stats.dispersion import FEWEST_BLOCKS, Blocks, StepSums
from insights.stats.proportions import divergence, probit
from insights.stats.swings import LENGTHS_S, Swings
from insights.traffic.bad_requests import BadCount, BadRequests
from model.alerts import Alert, AlertKey
from model.cached import cached_property
from model.times import to_ms

# In standard deviations. benchmarks/alerts/pages.py measures what these give.
_OVER_CHANCE, _OVER_BLOCKS, _OVER_HOURS = 6.0, 2.0, 3.5
# For each of `LENGTHS_S`. A month has fewer long windows than short ones, and they are nearer to normal.
_OVER_SWINGS = (7.5, 6.5, 5.5)
# From this share on, the requests are as good as all bad.
_ALL = 0.95
# A burst at a queue fails every request too, but not for this long.
_ALL_FOR_MS = 30_000
# A new service may not have shown its swings yet. It is taken to have these from minute to minute, fading in this time.
_NEW_SWING, _NEW_S = 0.13, 7200
_ON_SHARES = ("answered", "fallback_share", "in_time", "on_primary", "above_floor")


class UsualShare:
    """`alerts` are the service's. The times in which they found trouble are no part of what is usual."""

    def __init__(self, shares: BadRequests, key: AlertKey, alerts: Sequence[Alert]) -> None:
        self._shares = shares
        self._key = key
        self._alerts = [each for each in alerts if each.fired_at and each.rule in _ON_SHARES]

    def stands_out(self, window: timedelta, limit: float, at_least: float = 0, caution: float = 1) -> bool:
        """Whether the window's share is unlike the time before it. With too little such time, unlike the limit."""
        return self._is_unusual(self._first_of(window, at_least), limit, caution)

    def is_over_throughout(self, window: timedelta, limit: float) -> bool:
        """Whether the window is over the limit by the variance between its own blocks, so not by one burst."""
        within = self._sums.only(slice(self._first_of(window), None))
        length_s = next((each for each in (10, 60, 600) if window.total_seconds() <= 30 * each), 3600)
        return _is_over(within, limit, within.blocks(length_s), _OVER_BLOCKS)

    def is_over_for_hours(self, window: timedelta, limit: float) -> bool:
        """This asks for no change, so it holds for a share that has crept over the limit or was always there."""
        within, hours = self._sums.only(slice(self._first_of(window), None)), self._sums.blocks(3600)
        is_long = len(within.blocks(3600).counts) >= FEWEST_BLOCKS
        return is_long and _is_over(within, limit, hours, _OVER_HOURS * (1 + 2 / len(hours.counts)))

    def has_all_gone_bad(self, limit: float, min_requests: int, min_bad: int) -> bool:
        """Whether the newest requests are all bad: enough of them for any service, or for this one."""
        sums = self._sums
        requests, bad = sums.counts[::-1].cumsum(), sums.totals[::-1].cumsum()
        steps = int(np.append(bad >= _ALL * requests, False).argmin())
        if not steps or bad[steps - 1] < min_bad:
            return False
        has_lasted = (sums.ends_ms - sums.starts_ms)[-steps:].sum() >= _ALL_FOR_MS
        return (has_lasted and bad[steps - 1] >= min_requests) or self._is_unusual(len(bad) - steps, limit, 1)

    def swings_to(self, limit: float) -> bool:
        """Whether a minute over the limit is nothing rare."""
        swings = Swings.of(self._sums.only(self._is_calm(limit)))
        return swings is not None and probit(min(swings.usual, limit)) + 3 * swings.over(60) > probit(limit)

    def _is_unusual(self, first: int, limit: float, caution: float) -> bool:
        sums = self._sums
        requests, bad = float(sums.counts[first:].sum()), float(sums.totals[first:].sum())
        if not requests:
            return False
        before = sums.only(self._is_calm(limit) & (np.arange(len(sums.counts)) < first))
        age_s, window_s = (sums.ends_ms[-1] - sums.starts_ms[[0, first]]) / 1000
        if age_s <= FEWEST_BLOCKS * LENGTHS_S[0]:  # nothing is known of the service, so the limit alone decides
            return True
        found = Swings.of(before)
        usual, swing = (found.usual, found.over(window_s)) if found else (limit, 0)
        # A service that is always over its limit is not excused by that.
        usual, share = min(usual, limit), min(bad, requests - 0.5) / requests
        if share <= usual:
            return False
        swing = max(swing, _NEW_SWING * math.exp(-age_s / _NEW_S) * math.sqrt(60 / max(60, window_s)))
        by_chance = _OVER_CHANCE**2 / (2 * requests * divergence(bad / requests, usual)) if found else 0
        deviations = float(np.interp(math.log(window_s), np.log(LENGTHS_S), _OVER_SWINGS))
        by_swings = (deviations * swing / (probit(share) - probit(usual))) ** 2
        return caution**2 * (by_chance + by_swings) <= 1

    def _first_of(self, window: timedelta, at_least: float = 0) -> int:
        steps = self._shares.steps(window, at_least)
        first = int(self._sums.starts_ms.searchsorted(steps[0].start_ms)) if steps else len(self._sums.counts)
        return max(first, self._first_since_last_alert)

    @cached_property
    def _first_since_last_alert(self) -> int:
        """The trouble that an alert was about is no evidence for the next."""
        ends = (each.clear_since for each in self._alerts if each.key == self._key and each.ended_at)
        return int(self._sums.ends_ms.searchsorted(max((to_ms(end) for end in ends if end), default=0), "right"))

    @cached_property
    def _sums(self) -> StepSums:
        rows = [(step.start_ms, step.end_ms, *count) for step, *count in self._shares.by_step() if count[0] > 0]
        starts_ms, ends_ms, requests, bad = np.array(rows).reshape(-1, 4).T
        return StepSums(starts_ms.astype(np.int64), ends_ms.astype(np.int64), requests, bad.clip(0, requests))

    def _is_calm(self, limit: float) -> np.ndarray:
        """An alert that lingered while the share was under the limit on the whole is no reason to forget that time."""
        sums = self._sums
        is_calm = np.ones(len(sums.counts), bool)
        for alert in self._alerts:
            end = alert.ended_at and (alert.clear_since or alert.ended_at)
            during = (sums.ends_ms > to_ms(alert.since)) & (sums.starts_ms < to_ms(end) if end else True)
            if sums.totals[during].sum() >= limit * sums.counts[during].sum():
                is_calm &= ~during
        return is_calm


def _is_over(within: StepSums, limit: float, blocks: Blocks, deviations: float) -> bool:
    count = BadCount(within.counts.sum(), within.totals.sum())
    if not count.is_surely_over(limit) or len(blocks.counts) < FEWEST_BLOCKS:
        return count.is_surely_over(limit)
    # Between neighbours, since a share that has risen for good is no noise.
    variance = float(np.mean(np.diff(blocks.residuals(blocks.totals.sum() / blocks.counts.sum())) ** 2)) / 2
    return count.bad - limit * count.requests > deviations * math.sqrt(variance * count.requests)
