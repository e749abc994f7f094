"""Finds the change points in a series of counts, by binary segmentation. This is how "since when" is found."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

# The log-likelihood that a cut must gain, which chance alone hardly ever does.
_LEAST_GAIN = 14
# With heavy traffic every ripple is significant, so a share must also move by this much, or double by less.
_LEAST_SHIFT = 0.08

Counts = NDArray[np.float64]


def segments(counts: Counts, least_doubling: Sequence[float]) -> list[slice]:
    """In time order, covering every step.

    `counts` has a row for each step and a column for each category. `least_doubling` says, for each column, how far
    its share must move for a doubling to count.
    """
    return [slice(*ends) for ends in pairwise([0, *_cuts(counts, 0, len(counts), least_doubling), len(counts)])]


def _cuts(counts: Counts, start: int, end: int, least_doubling: Sequence[float]) -> list[int]:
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
    earlier, later = _cuts(counts, start, cut, least_doubling), _cuts(counts, cut, end, least_doubling)
    before, after = counts[max([start, *earlier]) : cut].sum(axis=0), counts[cut : min([end, *later])].sum(axis=0)
    return [*earlier, cut, *later] if _differ(before, after, least_doubling) else [*earlier, *later]


def _fit(counts: Counts) -> Counts:
    shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-9)
    fit: Counts = (counts * np.log(np.maximum(shares, 1e-12))).sum(axis=-1)
    return fit


def _differ(before: Counts, after: Counts, least_doubling: Sequence[float]) -> bool:
    if _fit(before) + _fit(after) - _fit(before + after) < _LEAST_GAIN:
        return False
    one, other = before / before.sum(), after / after.sum()
    shifts = np.abs(one - other)
    doubled = (np.maximum(one, other) > 2 * np.minimum(one, other)) & (shifts >= least_doubling)
    return bool((shifts >= _LEAST_SHIFT).any() or doubled.any())
