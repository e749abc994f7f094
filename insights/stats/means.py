"""How sure a mean score is, and whether two means really differ."""

from __future__ import annotations

import math
from typing import Literal

from model.rollups.tally import Stat

Comparison = Literal["worse", "better", "unclear", "too_few"]

ENOUGH_SCORES = 20
_Z = 1.959964
_EXACT_T = (12.706, 4.303, 3.182, 2.776)


def _t(degrees: float) -> float:
    """Student's two-sided 95% point. From five degrees of freedom on, the series is within 0.1%."""
    if degrees < 5:
        return _EXACT_T[max(1, int(degrees)) - 1]
    return _Z + 2.37227 / degrees + 2.82250 / degrees**2 + 2.55585 / degrees**3


def interval(scores: Stat) -> tuple[float, float] | None:
    """The mean's 95% interval, or None from fewer than two scores."""
    if scores.mean is None or scores.variance is None:
        return None
    margin = _t(scores.count - 1) * math.sqrt(scores.variance / scores.count)
    return scores.mean - margin, scores.mean + margin


def compare(scores: Stat, reference: Stat, *, lower_is_better: bool = False) -> Comparison:
    """Welch's test at 95% confidence."""
    if min(scores.count, reference.count) < ENOUGH_SCORES:
        return "too_few"
    gap = scores.total / scores.count - reference.total / reference.count
    own, other = (scores.variance or 0) / scores.count, (reference.variance or 0) / reference.count
    spread = own**2 / (scores.count - 1) + other**2 / (reference.count - 1)
    margin = _t((own + other) ** 2 / spread) * math.sqrt(own + other) if spread else 0
    # Sums of equal scores differ in their last digits.
    if abs(gap) <= max(margin, 1e-9 * abs(reference.total / reference.count)):
        return "unclear"
    return "better" if (gap < 0) == lower_is_better else "worse"
