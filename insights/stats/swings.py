"""How far a share of requests swings by itself, from one block of time to another.

Swings are measured in probits. A share that misses a deadline is the tail of the latencies, so as their pace wanders
it moves about evenly on that scale, whether it stands at 2% or at 40%.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from insights.stats.dispersion import FEWEST_BLOCKS, Blocks, StepSums
from insights.stats.proportions import NORMAL, probit

LENGTHS_S = (60, 600, 3600)
_LATELY_MS = 2 * 3_600_000
# How many times the usual share an incident has, and the requests that keep a small step from seeming one.
_APART, _STEADYING = 8, 10
# Among few requests, chance hides the swings. So they are taken to be at least the first of these over the root of the
# requests in ten minutes, up to the second.
_HIDDEN, _MOST_HIDDEN = 1.7, 0.25


@dataclass(frozen=True)
class Swings:
    # That of the whole time, or of its last hours if that is higher, as at the peak of the day.
    usual: float
    # By the length of a block in seconds, the standard deviation between blocks beyond what chance gives.
    by_length: dict[int, float]

    @classmethod
    def of(cls, sums: StepSums) -> Swings | None:
        """None if there is too little time to tell."""
        if len(sums.counts) and sums.ends_ms[-1] - sums.starts_ms[0] < _LATELY_MS:
            sums = _without_an_incident(sums)
        levels = {each: sums.blocks(each) for each in LENGTHS_S}
        seen = {each: _swing(blocks, each) for each, blocks in levels.items() if len(blocks.counts) >= FEWEST_BLOCKS}
        if not seen:
            return None
        if (middle := LENGTHS_S[1]) in seen:
            hidden = _HIDDEN / math.sqrt(levels[middle].usual_count)
            seen[middle] = max(seen[middle], min(hidden, _MOST_HIDDEN))
        # Each length is known from few blocks, so the others check it: a block swings no less than a longer one, and
        # at best averages out the shorter ones in it.
        checked = {each: max(sd * min(1, other / each) ** 0.5 for other, sd in seen.items()) for each in seen}
        # A short past has shown less than there is.
        margin = 1 + _LATELY_MS / (_LATELY_MS + float(sums.ends_ms[-1] - sums.starts_ms[0]))
        lately = sums.only(sums.ends_ms > sums.ends_ms[-1] - _LATELY_MS)
        return cls(
            max(_share(sums), float(lately.totals.sum() / (lately.counts.sum() + 1))),
            {each: margin * sd for each, sd in checked.items()},
        )

    def over(self, window_s: float) -> float:
        return float(np.interp(math.log(window_s), np.log([*self.by_length]), [*self.by_length.values()]))


def _share(sums: StepSums | Blocks) -> float:
    return float((sums.totals.sum() + 0.5) / (sums.counts.sum() + 1))


def _without_an_incident(sums: StepSums) -> StepSums:
    """In a short past, one spell that stands far apart from the rest would pass for the service's habit."""
    shares = sums.totals / (sums.counts + _STEADYING)
    usual, worst = max(0.01, float(np.median(sums.totals / sums.counts))), int(shares.argmax())
    if shares[worst] < _APART * usual:
        return sums
    spells = (shares < _APART / 2 * usual).cumsum()
    return sums.only((spells != spells[worst]) | (shares < _APART / 2 * usual))


def _swing(blocks: Blocks, length_s: int) -> float:
    """Without the worst block, which may hold a blip that raised no alert."""
    kept = np.arange(len(blocks.counts)) != blocks.residuals(_share(blocks)).argmax()
    blocks = Blocks(blocks.counts[kept], blocks.totals[kept])
    share, degrees = _share(blocks), len(blocks.counts) - 1
    residuals, apart = blocks.residuals(share), LENGTHS_S[-1] // length_s
    variance = float(residuals @ residuals) / degrees
    if degrees >= 2 * apart and length_s > LENGTHS_S[0]:
        # Blocks an hour apart differ by the swings, and hardly by the time of day.
        variance = float(np.mean((residuals[apart:] - residuals[:-apart]) ** 2)) / 2
    # Less what chance adds to such an estimate, so that independent requests mostly give 0.
    excess = max(0, variance - share * (1 - share) * (1 + math.sqrt(2 / degrees))) / float(blocks.counts.mean())
    depth = max(0.1, abs(probit(share)))
    return math.sqrt(math.log1p(excess * (depth / NORMAL.pdf(depth)) ** 2)) / depth
