"""Tells a path that answers other questions than before from one that answers worse.

When the primary takes on hard questions that used to fall back, its mean falls, and so may the fallback's, with
nobody worse off. That accounts for a fall only if the path's share moved when its mean did, if that much traffic
could move the mean that far, and if the blend has held. When more requests fall back, the blend loses what the
fallback always lacked, which is no news about either path.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import compress
from operator import not_
from typing import NamedTuple

from insights.stats import proportions
from insights.stats.means import ENOUGH_SCORES
from model.rollups.tally import Metric, Stat, Tally
from model.rollups.timeline import Step
from model.times import to_ms

# In standard errors.
_SURE, _LIKELY = 3.0, 2.0
# The fewest answers that show what a path's share was just before a fall.
_JUST_BEFORE = 200


@dataclass(frozen=True, slots=True)
class MixChange:
    """A path's mean has worsened since `since`, but only as its questions changed. The shares are of all answers."""

    since: datetime
    mean_before: float
    mean: float
    share_before: float
    share: float
    blend_before: float
    blend: float


class _Estimate(NamedTuple):
    mean: float
    variance: float


def mix_change(
    steps: Sequence[Step],
    score: str,
    path: str,
    since: datetime,
    min_drop: float,
    *,
    lower_is_better: bool = False,
    dispersion: float = 1,
) -> MixChange | None:
    """None if the fall at `since` is the path's own, or if that cannot be told, as when the others have no scores.

    `dispersion` is the factor by which a mean's variance is larger than for independent scores.
    """
    earlier = [step.tally for step in steps if step.start_ms < to_ms(since)]
    before, after = Tally.joined(earlier), Tally.joined(step.tally for step in steps[len(earlier) :])
    was, now = (_scores(tally, score) for tally in (before, after))
    if path not in was or path not in now:
        return None
    # A path with scores on one side only is taken to be the same on the other.
    was, now = now | was, was | now
    just_before = _just_before(earlier, after.requests)
    old, new, lately = (_answers(each, was) for each in (before, after, just_before))
    if not (old[path] and new[path]):
        return None

    def is_worse(first: _Estimate, second: _Estimate, by: float, z: float = _SURE) -> bool:
        fall = (first.mean - second.mean) * (-1 if lower_is_better else 1)
        return fall > by + z * math.sqrt(dispersion * (first.variance + second.variance))

    own_before, own, blend_before, blend = _mean(was[path]), _mean(now[path]), _blend(was, old), _blend(now, new)
    own_lately = _mean(_scores(just_before, score).get(path, was[path]))
    reach = _reach(was[path], _share(path, old), now[path], _share(path, new))
    share = new[path] / after.count(Metric.ANSWERED)
    if (
        _has_moved(path, old, new, _SURE)
        and not (is_worse(own_lately, own, min_drop / 2) and not _has_moved(path, lately, new, _LIKELY))
        and not is_worse(own_before, own, reach + min_drop, _LIKELY)
        and not all(is_worse(each, blend, min_drop / 2) for each in (blend_before, _blend(was, new)))
    ):
        share_before = old[path] / before.count(Metric.ANSWERED)
        return MixChange(since, own_before.mean, own.mean, share_before, share, blend_before.mean, blend.mean)

    # Hours of other questions, as under a forced breaker, may have raised the baseline itself.
    is_alike = [not _has_moved(path, _answers(each, was), new, _SURE) for each in earlier]
    alike = Tally.joined(compress(earlier, is_alike))
    unlike = Tally.joined(compress(earlier, map(not_, is_alike)))
    usual, raised = (_scores(each, score).get(path, Stat()) for each in (alike, unlike))
    if min(usual.count, raised.count) < ENOUGH_SCORES:
        return None
    # How far those hours took the baseline must matter, and nothing sure may be left of the fall without them.
    if (
        is_worse(_mean(raised), _mean(usual), 0)
        and is_worse(own_before, _mean(usual), min_drop / 2, 0)
        and not is_worse(_mean(usual), own, min_drop / 2)
    ):
        share_before, blend_before = _share(path, _answers(unlike, was)), _blend(was | _scores(alike, score), new)
        return MixChange(since, _mean(raised).mean, own.mean, share_before, share, blend_before.mean, blend.mean)
    return None


def _scores(tally: Tally, score: str) -> dict[str, Stat]:
    return {path: stat for path, stat in tally.split(Metric.SCORE, "path", name=score).items() if stat.count > 0}


def _answers(tally: Tally, scored: dict[str, Stat]) -> dict[str, float]:
    return {path: tally.count(Metric.ANSWERED, path) for path in scored}


def _just_before(earlier: Sequence[Tally], requests: float) -> Tally:
    """A share that moved days ago does not account for today's fall."""
    first, wanted = len(earlier), max(_JUST_BEFORE, requests)
    while first > 0 and wanted > 0:
        first -= 1
        wanted -= earlier[first].requests
    return Tally.joined(earlier[first:])


def _share(path: str, answers: dict[str, float]) -> float:
    return answers[path] and answers[path] / sum(answers.values())


def _has_moved(path: str, old: dict[str, float], new: dict[str, float], z: float) -> bool:
    if not sum(old.values()):
        return False
    low, high = proportions.difference(_share(path, new), sum(new.values()), _share(path, old), sum(old.values()), z)
    return low > 0 or high < 0


def _reach(was: Stat, share_before: float, now: Stat, share: float) -> float:
    """How far questions that came or went can have moved the mean.

    The smaller share's questions are then a part of the larger's. The mean of a part q of some values is at most
    sqrt((1 - q) / q) standard deviations from the mean of them all.
    """
    whole, part = (now, share_before / share) if share > share_before else (was, share / share_before)
    return math.sqrt((whole.variance or 0) * (1 - part) / part)


def _mean(scores: Stat) -> _Estimate:
    return _Estimate(scores.total / scores.count, (scores.variance or 0) / scores.count)


def _blend(scores: dict[str, Stat], answers: dict[str, float]) -> _Estimate:
    """Chance is both in the scores and in the shares."""
    parts = [(_share(path, answers), *_mean(stat)) for path, stat in scores.items()]
    blend, count = sum(share * mean for share, mean, _ in parts), sum(answers.values())
    variance = sum(share**2 * noise + share * (mean - blend) ** 2 / count for share, mean, noise in parts)
    return _Estimate(blend, variance)
