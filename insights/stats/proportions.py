"""How sure a share is."""

import math
from statistics import NormalDist

Z_95 = 1.96
NORMAL = NormalDist()


def probit(share: float) -> float:
    """How many standard deviations from the mean this share of a normal distribution ends."""
    return NORMAL.inv_cdf(min(max(share, 1e-6), 1 - 1e-6))


def wilson(share: float, count: float, z: float = Z_95) -> tuple[float, float]:
    """The score interval, which stays honest at none, at all, and with few."""
    if count <= 0:
        return 0, 1
    share, pull = min(1, max(0, share)), z * z / count
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull * pull / 4) / (1 + pull)
    return max(0, centre - half), min(1, centre + half)


def margin(share: float, count: float) -> float:
    """The longer side of the 95% interval."""
    low, high = wilson(share, count)
    return max(share - low, high - share)


def difference(share: float, count: float, other: float, other_count: float, z: float = Z_95) -> tuple[float, float]:
    """The interval of `share - other`, by Newcombe's way of joining two score intervals."""
    (low, high), (other_low, other_high) = wilson(share, count, z), wilson(other, other_count, z)
    gap = share - other
    return gap - math.hypot(share - low, other_high - other), gap + math.hypot(high - share, other - other_low)


def divergence(seen: float, true: float) -> float:
    """The evidence in each request against the share `true`, where `seen` was found. Kullback and Leibler's."""
    pairs = (seen, true), (1 - seen, 1 - true)
    return sum(p * math.log(p / q) if q > 0 else math.inf for p, q in pairs if p > 0)
