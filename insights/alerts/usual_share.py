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
from insights.traffic.bad_requests import BadCount, BadRequests
from model.alerts import Alert, AlertKey
from model.cached import cached_property
from model.times import to_ms

# In standard deviations. benchmarks/alerts/pages.py measures what these give.
_OVER_CHANCE, _OVER_SWINGS, _OVER_BLOCKS = 5.0, 6.0, 2.0
_LENGTHS_S = (60, 600, 3600)
# From this share on, the requests are as good as all bad.
_ALL = 0.95


class UsualShare:
    """`alerts` are the service's. The times in which they found trouble are no part of what is usual."""

    def __init__(self, shares: BadRequests, key: AlertKey, alerts: Sequence[Alert]) -> None:
        self._shares = shares
        self._key = key
        self._alerts = [each for each in alerts if each.fired_at]

    def is_left(self, window: timedelta, limit: float, at_least: float = 0, caution: float = 1) -> bool:
        """Whether the window's share is unlike the time before it. With too little such time, any share is."""
        first = max(self._first_of(window, at_least), self._first_since_last_alert)
        return self._is_unusual(first, window, limit, caution)

    def is_over_throughout(self, window: timedelta, limit: float) -> bool:
        """Whether the window is over the limit by the variance between its own blocks, so not by one burst."""
        within = self._sums.only(slice(max(self._first_of(window), self._first_since_last_alert), None))
        count = BadCount(within.counts.sum(), within.totals.sum())
        if not count.is_surely_over(limit):
            return False
        blocks = within.blocks(next(each for each in (10, *_LENGTHS_S) if window.total_seconds() <= 30 * each))
        if len(blocks.counts) < FEWEST_BLOCKS:
            return True
        # Between neighbours, since a share that has risen within the window is no noise.
        variance = float(np.mean(np.diff(blocks.residuals(count.bad / count.requests)) ** 2)) / 2
        return count.bad - limit * count.requests > _OVER_BLOCKS * math.sqrt(variance * count.requests)

    def has_all_gone_bad(self, limit: float, min_requests: int, min_bad: int) -> bool:
        """Whether the newest requests are all bad: enough of them for any service, or for this one."""
        sums = self._sums
        requests, bad = sums.counts[::-1].cumsum(), sums.totals[::-1].cumsum()
        steps = int(np.append(bad >= _ALL * requests, False).argmin())
        if not steps or bad[steps - 1] < min_bad:
            return False
        return bad[steps - 1] >= min_requests or self._is_unusual(len(bad) - steps, timedelta(0), limit, 1)

    def swings_to(self, limit: float) -> bool:
        """Whether a minute over the limit is nothing rare."""
        usual, swing = _usual(self._sums.only(self._is_calm), 60) or (0, 0)
        return swing > 0 and _logit(usual) + 3 * swing > _logit(limit)

    def _is_unusual(self, first: int, window: timedelta, limit: float, caution: float) -> bool:
        sums, length_s = self._sums, max(each for each in _LENGTHS_S if each <= max(60, window.total_seconds()))
        requests, bad = float(sums.counts[first:].sum()), float(sums.totals[first:].sum())
        if not requests:
            return False
        found = _usual(sums.only(self._is_calm & (np.arange(len(sums.counts)) < first)), length_s)
        if found is None:
            return True
        # A service that is always over its limit is not excused by that.
        usual, swing, share = min(found[0], limit), found[1], min(bad, requests - 0.5) / requests
        if window.total_seconds() > length_s == _LENGTHS_S[-1]:
            # Hours average out the swings but not the time of day, which may take the share up to the limit.
            usual, swing = limit, swing * math.sqrt(length_s / window.total_seconds())
        if share <= usual:
            return False
        by_chance = _OVER_CHANCE**2 / (2 * requests * _divergence(bad / requests, usual))
        by_swings = (_OVER_SWINGS * swing / (_logit(share) - _logit(usual))) ** 2
        return caution**2 * (by_chance + by_swings) <= 1

    def _first_of(self, window: timedelta, at_least: float = 0) -> int:
        steps = self._shares.steps(window, at_least)
        return int(self._sums.starts_ms.searchsorted(steps[0].start_ms)) if steps else len(self._sums.counts)

    @cached_property
    def _first_since_last_alert(self) -> int:
        """The trouble that an alert was about is no evidence for the next."""
        ends = (each.clear_since for each in self._alerts if each.key == self._key and each.ended_at)
        return int(self._sums.ends_ms.searchsorted(max((to_ms(end) for end in ends if end), default=0), "right"))

    @cached_property
    def _sums(self) -> StepSums:
        rows = [(step.start_ms, step.end_ms, *count) for step, *count in self._shares.by_step() if count[0] > 0]
        starts_ms, ends_ms, requests, bad = np.array(rows).reshape(-1, 4).T
        return StepSums(starts_ms.astype(np.int64), ends_ms.astype(np.int64), requests, bad)

    @cached_property
    def _is_calm(self) -> np.ndarray:
        sums = self._sums
        is_calm = np.ones(len(sums.counts), bool)
        for alert in self._alerts:
            if alert.rule == self._key.rule or (alert.rule in _ON_SHARES and alert.severity == "critical"):
                end = alert.ended_at and (alert.clear_since or alert.ended_at)
                is_calm &= (sums.ends_ms <= to_ms(alert.since)) | (sums.starts_ms >= to_ms(end) if end else False)
        return is_calm


_ON_SHARES = ("answered", "fallback_share", "in_time", "on_primary", "above_floor")


def _usual(sums: StepSums, length_s: int) -> tuple[float, float] | None:
    """The usual share, and the standard deviation of its log odds between blocks, beyond what chance gives."""
    levels = {each: sums.blocks(each) for each in _LENGTHS_S}
    known = {each: blocks for each, blocks in levels.items() if len(blocks.counts) >= FEWEST_BLOCKS}
    if not known:
        return None
    # Short blocks are kept only for the last hour, which may have been a calm one. They swing no less than long ones.
    swings = (_swing(blocks) for each, blocks in known.items() if each >= min(length_s, max(known)))
    return float((sums.totals.sum() + 0.5) / (sums.counts.sum() + 1)), max(swings)


def _swing(blocks: Blocks) -> float:
    """Without the worst block, which may hold a blip that raised no alert."""
    kept = np.arange(len(blocks.counts)) != blocks.residuals(blocks.totals.sum() / blocks.counts.sum()).argmax()
    blocks = Blocks(blocks.counts[kept], blocks.totals[kept])
    share = float((blocks.totals.sum() + 0.5) / (blocks.counts.sum() + 1))
    residuals, chance, degrees = blocks.residuals(share), share * (1 - share), len(blocks.counts) - 1
    excess = float(residuals @ residuals) / degrees / chance - 1 - math.sqrt(2 / degrees)
    return math.sqrt(math.log1p(max(0, excess) / float(blocks.counts.mean()) / chance))


def _logit(share: float) -> float:
    return math.log(share / (1 - share))


def _divergence(share: float, usual: float) -> float:
    return sum(seen * math.log(seen / due) for seen, due in ((share, usual), (1 - share, 1 - usual)) if seen > 0)
