"""Intervals that hold however often they are looked at, and how much wider they must be where requests come in runs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from insights.stats.proportions import divergence

# A row for each block of requests, with their count, the sum of their values and the sum of the squares.
BlockSums = NDArray[np.float64]

# The boundary is tightest, for its risk, at some ten times this count, and grows only slowly after that.
_TUNED_FOR = 10
_FEWEST_BLOCKS = 4


def boundary(count: float, risk: float) -> float:
    """In standard errors, how far a mean strays with at most this risk at any time. Robbins's normal mixture."""
    return math.sqrt((1 + _TUNED_FOR / count) * math.log((1 + count / _TUNED_FOR) / risk**2))


def true_shares(seen: float, count: float, z: float) -> tuple[float, float]:
    """Those under which `seen` is not `z` standard errors off, by its likelihood, which holds for rare events too."""
    return _range(lambda true: divergence(seen, true), seen, z * z / (2 * count))


def seen_shares(true: float, count: float, z: float) -> tuple[float, float]:
    """The other way round: what a sample of this size may show."""
    return _range(lambda seen: divergence(seen, true), true, z * z / (2 * count))


def inflation_in_time(one: BlockSums, other: BlockSums) -> float:
    """The variance of the gap between two means, taken between their common blocks, over that between requests.

    What moves both alike cancels within each block. Runs may be longer than a block, so wider ones are tried too.
    """
    (own, own_squares), (others, others_squares) = _residuals(one), _residuals(other)
    gaps = (own - others)[one[:, 0] + other[:, 0] > 0]
    found, width = 1.0, 1
    while len(gaps) >= (2 if width == 1 else _FEWEST_BLOCKS * width):
        sums = np.add.reduceat(gaps, np.arange(0, len(gaps), width))
        found = max(found, _ratio(sums @ sums * len(sums) / (len(sums) - 1), own_squares + others_squares))
        width *= 3
    return found


def error_of_gap(one: BlockSums, other: BlockSums) -> float:
    """The standard error of the gap between two means, from their common blocks alone."""
    gaps = (_residuals(one)[0] - _residuals(other)[0])[one[:, 0] + other[:, 0] > 0]
    return math.sqrt(gaps @ gaps * len(gaps) / (len(gaps) - 1)) if len(gaps) >= _FEWEST_BLOCKS else math.inf


def inflation_by_key(sides: Sequence[tuple[BlockSums, BlockSums]], *, if_alike: bool) -> float:
    """The same, between keys. Each side is one block of all its requests, and the blocks of those that have a key.

    With `if_alike` they are held against the mean of both sides, since the few keys of one may just be unusual ones.
    """
    count, total, _ = np.sum([whole[0] for whole, _ in sides], axis=0)
    between_keys, between_requests, counts = np.zeros((3, len(sides)))
    for at, (whole, keyed) in enumerate(sides):
        mean = total / count if if_alike else whole[0, 1] / whole[0, 0]
        sums = keyed[:, 1] - mean * keyed[:, 0]
        counts[at], between_requests[at] = whole[0, 0], _squares(whole, mean)
        between_keys[at] = sums @ sums + between_requests[at] - _squares(keyed, mean)
    found = _ratio(float(between_keys @ counts**-2), float(between_requests @ counts**-2))
    return max(1, found, _ratio(between_keys.sum(), between_requests.sum()) if if_alike else 1)


def _residuals(blocks: BlockSums) -> tuple[NDArray[np.float64], float]:
    """What each block adds to the error of the mean, and the sum of the squares of what each request adds."""
    count, total, _ = blocks.sum(axis=0)
    return (blocks[:, 1] - total / count * blocks[:, 0]) / count, _squares(blocks, total / count) / count**2


def _squares(blocks: BlockSums, mean: float) -> float:
    count, total, squares = blocks.sum(axis=0)
    return float(squares - 2 * mean * total + mean**2 * count)


def _ratio(between_blocks: float, between_requests: float) -> float:
    # Sums of equal values differ in their last digits.
    return float(between_blocks / between_requests) if between_requests > 1e-15 else 1


def _range(distance: Callable[[float], float], centre: float, most: float) -> tuple[float, float]:
    def edge(outside: float) -> float:
        inside = centre
        for _ in range(0 if distance(outside) <= most else 20):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if distance(middle) <= most else (inside, middle)
        return outside

    return edge(0), edge(1)
