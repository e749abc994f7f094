"""Cuts a timeline into stretches within which traffic went the same way. This is how "since when" is found."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from model.rollups.tally import Metric, Tally

# The log-likelihood that a cut must gain, which chance alone hardly ever does.
_LEAST_GAIN = 14
# With heavy traffic every ripple is significant, so a share must also move by this much, or double by less.
_LEAST_SHIFT = 0.08
_CAUSES = ("deadline", "error", "empty", "breaker_open", "forced_open", "shed")
_LEAST_DOUBLING = (1, 0.01, *[0.04] * (len(_CAUSES) + 1))

MEANT, FAILED = 0, 1
Counts = NDArray[np.float64]


def endings(tallies: Sequence[Tally], primary: str | None) -> Counts:
    """A row for each step: the requests that went as meant, those that failed, then those that fell back, by cause.

    A request that the app itself sends past the primary goes as meant.
    """
    rows = []
    for tally in tallies:
        meant = answered = tally.count(Metric.ANSWERED)
        missed = dict.fromkeys((*_CAUSES, "skipped", ""), 0.0)
        if primary is not None:
            for cell in tally.cells(Metric.MISS, primary):
                missed[cell.label if cell.label in missed else ""] += cell.count
            meant = min(answered, tally.count(Metric.ANSWERED, primary) + missed["skipped"])
        del missed["skipped"]
        fell_back = answered - meant
        missed[""] += max(0, fell_back - sum(missed.values()))
        scale = fell_back / (sum(missed.values()) or 1)
        rows.append((meant, tally.count(Metric.FAILED), *(count * scale for count in missed.values())))
    return np.array(rows, np.float64).reshape(-1, len(_LEAST_DOUBLING))


def segments(counts: Counts) -> list[slice]:
    """In time order, covering every step."""
    return [slice(*ends) for ends in pairwise([0, *_cuts(counts, 0, len(counts)), len(counts)])]


def _cuts(counts: Counts, start: int, end: int) -> list[int]:
    if end - start < 2:
        return []
    whole = counts[start:end].sum(axis=0)
    left = counts[start : end - 1].cumsum(axis=0)
    gains = _fit(left) + _fit(whole - left) - _fit(whole)
    # Of equally good cuts around a silence, the last: nothing is known to have changed before traffic came back.
    best = len(gains) - 1 - int(gains[::-1].argmax())
    # A short incident in a long calm gains little from its first cut alone, so a weak cut is followed up as well.
    if gains[best] < _LEAST_GAIN / 3:
        return []
    cut = start + best + 1
    earlier, later = _cuts(counts, start, cut), _cuts(counts, cut, end)
    before, after = counts[max([start, *earlier]) : cut].sum(axis=0), counts[cut : min([end, *later])].sum(axis=0)
    return [*earlier, cut, *later] if _differ(before, after) else [*earlier, *later]


def _fit(counts: Counts) -> Counts:
    shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-9)
    fit: Counts = (counts * np.log(np.maximum(shares, 1e-12))).sum(axis=-1)
    return fit


def _differ(before: Counts, after: Counts) -> bool:
    if _fit(before) + _fit(after) - _fit(before + after) < _LEAST_GAIN:
        return False
    one, other = before / before.sum(), after / after.sum()
    shifts = np.abs(one - other)
    doubled = (np.maximum(one, other) > 2 * np.minimum(one, other)) & (shifts >= _LEAST_DOUBLING)
    return bool((shifts >= _LEAST_SHIFT).any() or doubled.any())
