"""How much more a mean varies between blocks of time than it would if its values were independent.

Traffic drifts and comes in runs, so a hundred values in a row may tell no more than twenty drawn at random would.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from insights.stats.sensitivity import FloatArray

# Fewer blocks say too little about their own spread.
FEWEST_BLOCKS = 5


class Blocks(NamedTuple):
    """Blocks of time of one length, oldest first. None is empty."""

    counts: FloatArray
    totals: FloatArray

    @property
    def usual_count(self) -> float:
        """That of the block that the usual value is in, since few values are in the small ones."""
        return float(self.counts @ self.counts / self.counts.sum())

    def residuals(self, mean: float) -> FloatArray:
        """For independent values with that mean, these have the values' own variance."""
        return np.asarray((self.totals - mean * self.counts) / np.sqrt(self.counts))


@dataclass(frozen=True)
class StepSums:
    """Values that are summed by step, oldest first. Steps may differ in length, and none is empty."""

    starts_ms: NDArray[np.int64]
    ends_ms: NDArray[np.int64]
    counts: FloatArray
    totals: FloatArray

    def only(self, chosen: slice | NDArray[np.bool_]) -> StepSums:
        return StepSums(self.starts_ms[chosen], self.ends_ms[chosen], self.counts[chosen], self.totals[chosen])

    def blocks(self, length_s: int) -> Blocks:
        """Of the steps that are no longer than a block."""
        fits = self.ends_ms - self.starts_ms <= 1000 * length_s
        numbers = self.starts_ms[fits] // (1000 * length_s)
        if not len(numbers):
            return Blocks(np.zeros(0), np.zeros(0))
        firsts = np.concatenate([[0], np.flatnonzero(numbers[1:] != numbers[:-1]) + 1])
        return Blocks(np.add.reduceat(self.counts[fits], firsts), np.add.reduceat(self.totals[fits], firsts))


@dataclass(frozen=True)
class Dispersion:
    """By how many values a mean is of, the factor by which its variance is larger than chance would make it."""

    # That of one value.
    variance: float
    counts: tuple[float, ...] = (1,)
    factors: tuple[float, ...] = (1,)

    @classmethod
    def of(cls, sums: StepSums, variance: float) -> Dispersion:
        found: dict[int, tuple[float, float]] = {}
        for length_s in _LENGTHS_S if variance > 0 else ():
            blocks = sums.blocks(length_s)
            if len(blocks.counts) >= FEWEST_BLOCKS:
                found[length_s] = blocks.usual_count, _factor(blocks, variance)
        if not found:
            return cls(variance)
        counts, factors = np.array(sorted(found.values())).T
        # Short blocks are kept only for the last hours, which may well have had no bad conversation.
        factors = np.maximum.accumulate(factors).clip(min(found.get(3600, (1, 1))[1], _LONGEST_RUN))
        return cls(variance, tuple(counts), tuple(factors))

    def factor(self, count: float) -> float:
        """Past the longest blocks, what they showed is taken to be drift, which more values do not average out."""
        within = np.exp(np.interp(np.log(count), np.log(self.counts), np.log(self.factors)))
        return float(1 + (within - 1) * np.clip(count / self.counts[-1], 1, _REACH))

    def error(self, count: float) -> float:
        """The standard error of a mean of so many values in a row."""
        return float(np.sqrt(self.variance * self.factor(count) / count))

    @property
    def run_length(self) -> float:
        """About how many values in a row tell as much as one."""
        return min(self.factors[0], _LONGEST_RUN)


_LENGTHS_S = (60, 600, 3600, 3 * 3600, 12 * 3600)
_LONGEST_RUN = 10
# How many times the longest block that drift is taken to last.
_REACH = 6
# In robust standard deviations. A block that is further out was an incident or a release, and is not what is usual.
_OUTLIER = 5


def _factor(blocks: Blocks, variance: float) -> float:
    """Less what chance adds to such an estimate, so that independent values mostly give 1."""
    residuals = blocks.residuals(float(np.median(blocks.totals / blocks.counts)))
    is_usual = np.abs(residuals) <= _OUTLIER * max(variance**0.5, 1.48 * float(np.median(np.abs(residuals))))
    usual = Blocks(blocks.counts[is_usual], blocks.totals[is_usual])
    residuals, degrees = usual.residuals(usual.totals.sum() / usual.counts.sum()), len(usual.counts) - 1
    return max(1, float(residuals @ residuals / degrees / variance - (2 / degrees) ** 0.5))
