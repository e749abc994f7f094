"""Tells a path whose askers have changed from one that answers worse.

When a tenant with hard questions sends more of them, the mean falls although each tenant is answered as before. So the
fall is split in two: what each value of a label has lost against its own past, and the rest, which is the mix.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime

from insights.stats.drift_test import ScoreDrop
from model.labels import format_pair
from model.rollups.tally import Metric, Stat, Tally
from model.times import Range

# By label and value.
ByQuestion = Mapping[str, Mapping[str, Tally]]
# Gives a range's traffic by the labels that say what is asked.
QuestionGroups = Callable[[Range], ByQuestion]

# In standard errors. It is high since the fall was picked for being the worst.
_SURE = 4.0
# A value with fewer scores before the fall has no past to be held to.
_KNOWN = 10
# Of the scores since the fall, those of values with a past must be this part, or nothing shows that the path is sound.
_WITNESSES = 0.1


@dataclass(frozen=True, slots=True)
class LabelMix:
    """A path's mean has worsened since `since`, but only as a label's mix changed. The shares are of its scores."""

    since: datetime
    mean_before: float
    mean: float
    # The value that accounts for most of that, as NAME:VALUE.
    where: str
    share_before: float
    share: float


def label_mix(
    before: ByQuestion,
    during: ByQuestion,
    score: str,
    path: str,
    fall: ScoreDrop,
    min_drop: float,
    *,
    lower_is_better: bool = False,
    dispersion: float = 1,
) -> LabelMix | None:
    """None if no label accounts for the fall. `dispersion` is as for `mix_change`."""
    sign = -1 if lower_is_better else 1
    for label in sorted(before.keys() & during.keys()):
        was, now = (_scores(groups[label], score, path) for groups in (before, during))
        known = {value for value in now if value in was and was[value].count >= _KNOWN}
        count, witnesses = (sum(now[value].count for value in values) for values in (now, known))
        if not known or witnesses < _WITNESSES * count:
            continue
        lost = sign * sum(now[value].count * _mean(was[value]) - now[value].total for value in known)
        noise = math.sqrt(dispersion * sum(_variance_of_loss(was[value], now[value]) for value in known))
        earlier = sum(each.count for each in was.values())
        usual = sum(each.total for each in was.values()) / earlier
        shares = {
            value: (was.get(value, Stat()).count / earlier, now.get(value, Stat()).count / count) for value in was | now
        }
        # A newcomer is taken at its own mean.
        means = {value: _mean(each) for value, each in (was | now | {value: was[value] for value in known}).items()}
        parts = {value: sign * (new - old) * (usual - means[value]) for value, (old, new) in shares.items()}
        is_own = lost > min_drop * witnesses and lost > _SURE * noise
        if not is_own and sum(parts.values()) >= max(min_drop / 2, sign * (fall.reference - fall.mean) / 3):
            value = max(parts, key=lambda each: parts[each])
            return LabelMix(fall.since, fall.reference, fall.mean, format_pair(label, value), *shares[value])
    return None


def _scores(groups: Mapping[str, Tally], score: str, path: str) -> dict[str, Stat]:
    found = {value: tally.stat(Metric.SCORE, path, score) for value, tally in groups.items()}
    return {value: each for value, each in found.items() if each.count > 0}


def _mean(scores: Stat) -> float:
    return scores.total / scores.count


def _variance_of_loss(was: Stat, now: Stat) -> float:
    return max(was.variance or 0, now.variance or 0) * now.count * (1 + now.count / was.count)
