"""How far a figure's next mean may lie from its recent one, judged by how it has moved between blocks of time.

A block's value is taken to be a level that wanders, plus noise. How far the level strays, how soon it comes back, and
how much noisier a block is than independent requests would make it are all unknown. Every combination on a grid gives
a forecast, and counts by how well it explains the blocks. So blocks that differ only by chance add next to nothing.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from insights.stats.proportions import Z_95

_Floats = NDArray[np.float64]

_FEWEST_BLOCKS = 4
_MEMORIES_S = (15, 60, 240, 900, 3600)
# Standard deviations of the level, in those of a single request, and factors on the noise's variance. Each comes with
# the weight that it has before any block is seen.
_STRAYS = np.array([0, *np.geomspace(0.03, 3, 13)])
_STRAY_PRIOR = np.array([0.85, *[0.15 / 13] * 13])
_NOISES = np.array([1, 1.5, 2.3, 3.5, 6, 10, 20, 50])
_NOISE_PRIOR = np.array([0.79, *[0.03] * 7])
# A step of this many usual steps is an event, such as an incident. More events than this are how the figure behaves.
_JUMP, _MOST_JUMPS = 6, 2


@dataclass(frozen=True, slots=True)
class BlockSeries:
    """In time order. Values are in standard deviations of one request, and `variance` is what chance alone gives."""

    start_s: _Floats
    end_s: _Floats
    value: _Floats
    variance: _Floats
    # The last blocks are the recent ones. Those before them only show how the figure moves.
    recent: int


@dataclass(frozen=True, slots=True)
class Leeway:
    """How much lower and higher a mean may come out. It adds to the 95% margin of chance as a root of squares."""

    down: float = 0
    up: float = 0

    def __add__(self, other: Leeway) -> Leeway:
        """For two independent causes."""
        return Leeway(math.hypot(self.down, other.down), math.hypot(self.up, other.up))

    def __mul__(self, factor: float) -> Leeway:
        return Leeway(self.down * factor, self.up * factor)

    def __or__(self, other: Leeway) -> Leeway:
        """For two measures of one cause."""
        return Leeway(max(self.down, other.down), max(self.up, other.up))


def leeway(series: BlockSeries, horizon_s: float) -> Leeway:
    """For the mean over the `horizon_s` after the last block, against the mean of the recent blocks."""
    steps = _steps(series)
    if len(steps) < _FEWEST_BLOCKS - 1:
        return Leeway()
    precision = 1 / series.variance[-series.recent :]
    chance = 1 / precision.sum()
    recent_mean = precision @ series.value[-series.recent :] * chance
    forecasts = [_forecasts(series, steps, memory_s, horizon_s, chance) for memory_s in _MEMORIES_S]
    fit, mean, variance = (np.concatenate(each, axis=None) for each in zip(*forecasts, strict=True))
    low, high = _interval(np.exp(fit - fit.max()), series.value[-1] + mean - recent_mean, np.sqrt(variance))
    down, up = (math.sqrt(max(0, max(0, end) ** 2 - 2 * chance * Z_95**2)) for end in (-low, high))
    return Leeway(down, up)


def _steps(series: BlockSeries) -> _Floats:
    """A row for each step from one block to the next, which takes their difference. Rare jumps are left out."""
    rows = np.diff(np.eye(len(series.value)), axis=0)
    if not len(rows):
        return rows
    sizes = np.abs(rows @ series.value) / np.sqrt(np.abs(rows) @ series.variance)
    is_jump = sizes > _JUMP * max(1, float(np.median(sizes)) / 0.6745)
    # A jump in the middle of a block shows in two steps.
    jumps = np.count_nonzero(np.diff(is_jump.astype(int), prepend=0) == 1)
    return rows[~is_jump] if jumps <= _MOST_JUMPS else rows


def _forecasts(
    series: BlockSeries, steps: _Floats, memory_s: float, horizon_s: float, chance: float
) -> tuple[_Floats, _Floats, _Floats]:
    """By stray and noise: the log of its weight, and the mean and variance of the next mean less the last block."""
    now_s = series.end_s[-1]
    level = _covariance(np.append(series.start_s, now_s), np.append(series.end_s, now_s + horizon_s), memory_s)
    # In this basis the steps are independent under every combination, so the whole grid costs one decomposition.
    white = np.linalg.solve(np.linalg.cholesky(steps * series.variance @ steps.T), steps)
    spectrum, turn = np.linalg.eigh(white @ level[:-1, :-1] @ white.T)
    basis = turn.T @ white
    seen = basis @ series.value
    stray, noise = _STRAYS[:, None, None] ** 2, _NOISES[None, :, None]
    spread = noise + stray * spectrum.clip(0)
    fit = -0.5 * (np.log(spread) + seen**2 / spread).sum(axis=2) + np.log(np.outer(_STRAY_PRIOR, _NOISE_PRIOR))
    shared = stray * (basis @ (level[-1, :-1] - level[-2, :-1])) - noise * series.variance[-1] * basis[:, -1]
    own = stray * (level[-1, -1] - 2 * level[-1, -2] + level[-2, -2]) + noise * (chance + series.variance[-1])
    variance = own[:, :, 0] - (shared**2 / spread).sum(axis=2)
    return fit, (shared * seen / spread).sum(axis=2), variance.clip(chance)


def _covariance(start_s: _Floats, end_s: _Floats, memory_s: float) -> _Floats:
    """Between the means over these spans of a level of variance 1, whose correlation fades exponentially."""
    length = (end_s - start_s) / memory_s
    kept = -np.expm1(-length) / length
    gap = np.maximum(start_s[:, None] - end_s, start_s - end_s[:, None]).clip(0) / memory_s
    covariance: _Floats = np.outer(kept, kept) * np.exp(-gap)
    np.fill_diagonal(covariance, 2 * (1 - kept) / length)
    return covariance


def _interval(weight: _Floats, mean: _Floats, deviation: _Floats) -> tuple[float, float]:
    """The middle 95% of a mixture of normal distributions."""
    counts = weight > 1e-4
    points = np.linspace(-3.5, 3.5, 141)
    values = (mean[counts, None] + deviation[counts, None] * points).ravel()
    order = values.argsort()
    below = np.outer(weight[counts], np.exp(-(points**2) / 2)).ravel()[order].cumsum()
    low, high = values[order[below.searchsorted(below[-1] * np.array([0.025, 0.975]))]]
    return float(low), float(high)
