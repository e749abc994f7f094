"""Tells a fallback's own errors from those that came with the request.

When a dependency that two paths need fails for one request in fifty, those are most of what the second path ever
sees, and it seems to fail all the time. Sent all the traffic, it would fail one request in fifty.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from model.causes import FAULTS
from model.rollups.tally import Metric, Tally


def shared_errors(tally: Tally, paths: Sequence[str]) -> dict[str, float]:
    """By path, how many of its errors repeat one of the same type on the path before."""
    shared = dict.fromkeys(paths, 0.0)
    for earlier, path in pairwise(paths):
        # A path that fails no more often than the first may as well be failing by itself.
        if _error_share(tally, path) > min(0.8, 2 * _error_share(tally, paths[0])):
            before, own = (tally.split(Metric.MISS, "detail", each, "error") for each in (earlier, path))
            shared[path] = sum(min(stat.count, before[error].count) for error, stat in own.items() if error in before)
    return shared


def _error_share(tally: Tally, path: str) -> float:
    made = tally.count(Metric.ANSWERED, path) + sum(tally.count(Metric.MISS, path, cause) for cause in FAULTS)
    return tally.count(Metric.MISS, path, "error") / made if made else 0
