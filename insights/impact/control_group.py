"""Holds a trial's requests against those of its control group, which ran at the same time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from insights.impact import verdicts
from insights.impact.figures import ENOUGH_REQUESTS, JudgedFigure, gap_between
from insights.impact.verdicts import Gap, Impact, Measure
from insights.stats import sequential
from model import formats
from model.rollups.tally import Metric, Tally

# An open breaker decides for all of its arm's requests at once, so these count only once several steps have passed.
_STEPS_WITH_A_BREAKER_OPEN = 6
_OPEN_BY_CHANCE = 0.1
_FEWEST_TO_STOP = 5


@dataclass(frozen=True, slots=True)
class Arm:
    tally: Tally
    # The same requests in steps of time, which both arms share, and those with a key by the bucket of their key.
    steps: Sequence[Tally] = ()
    keys: Sequence[Tally] = ()

    @property
    def open_share(self) -> float:
        """Of its requests, about those that found a breaker open."""
        return min(1, self.tally.count(Metric.MISS, name="breaker_open") / max(1, self.tally.requests))


@dataclass(frozen=True, slots=True)
class Arms:
    control: Arm
    trial: Arm

    @property
    def tallies(self) -> tuple[Tally, Tally]:
        return self.control.tally, self.trial.tally

    def gap(self, figure: JudgedFigure, risk: float) -> Gap:
        is_early = (self.control.open_share or self.trial.open_share) and (
            0 < sum(map(bool, self.control.steps)) < _STEPS_WITH_A_BREAKER_OPEN
        )
        gap = self._gap(figure, risk, math.inf if is_early else ENOUGH_REQUESTS, if_alike=True)
        if gap.bounds is None or gap.before is None or gap.after is None:
            return gap
        # The arm with fewer requests rides out outages that trip the other's breaker, whatever is being tried.
        less, more = sorted(arm.open_share for arm in (self.control, self.trial))
        excused = min(more - less, less + _OPEN_BY_CHANCE)
        if figure.unit != "share":
            excused = abs(gap.after - gap.before) * excused / max(more - less, _OPEN_BY_CHANCE)
        return replace(gap, bounds=(gap.bounds[0] - excused, gap.bounds[1] + excused))

    def gap_for_guard(self, figure: JudgedFigure) -> Gap:
        fewest = _FEWEST_TO_STOP if figure.unit == "share" else ENOUGH_REQUESTS
        return self._gap(figure, verdicts.RISK, fewest, if_alike=False)

    def _gap(self, figure: JudgedFigure, risk: float, fewest: float, *, if_alike: bool) -> Gap:
        control, trial = map(figure.read, self.tallies)
        if control is None or trial is None or min(control.count, trial.count) < fewest:
            return Gap.unbounded(control, trial)
        near = (control.value * control.count + trial.value * trial.count) / (control.count + trial.count)
        inflation = self._inflation(figure, near, if_alike=if_alike)
        z = sequential.boundary(min(control.count, trial.count) / inflation, risk) * math.sqrt(inflation)
        low, high = gap_between(control, trial, z, z)
        return Gap(control.value, trial.value, (low, high), max(-low, high) < figure.matters(control.value))

    def _inflation(self, figure: JudgedFigure, near: float, *, if_alike: bool) -> float:
        found, arms = 1.0, (self.control, self.trial)
        in_time = [figure.blocks(arm.steps, near) for arm in arms]
        if all(each[:, 0].sum() > 0 for each in in_time):
            found = sequential.inflation_in_time(*in_time)
        if any(arm.keys for arm in arms):
            sides = [(figure.blocks([arm.tally], near), figure.blocks(arm.keys, near)) for arm in arms]
            found = max(found, sequential.inflation_by_key(sides, if_alike=if_alike))
        return found


def result(found: Sequence[Measure]) -> tuple[Impact, str]:
    """With sentences that say it."""
    impact = verdicts.result_of(found, needs_all=True)
    if impact == "no_effect":
        return impact, "It makes no difference that matters: the bounds of every figure rule one out."
    moved = verdicts.moved(found)
    undecided = verdicts.named([m for m in found if m not in moved and not m.is_negligible and not m.note])
    if impact == "too_few":
        return impact, f"Cannot tell: the requests so far neither show nor rule out a difference in {undecided}."
    moves = formats.listed([f"{m.subject} is {m.formatted(m.after)} against {m.formatted(m.before)}" for m in moved])
    opening = {"helped": "It helps", "harmed": "It does harm", "mixed": "Some figures are better and others worse"}
    return impact, f"{opening[impact]}: {moves} in the control group." + (
        f" Cannot tell about {undecided}." if undecided else ""
    )


def time_to_answer(found: Sequence[Measure], running: timedelta) -> timedelta | None:
    """How much longer it takes if the figures stay as they are. Bounds narrow with the root of the requests."""
    shown, ruled_out = [], []
    for measure in found:
        gap, low, high = measure.difference.estimate, measure.difference.low, measure.difference.high
        if gap is None or low is None or high is None or measure.matters is None:
            ruled_out.append(math.inf)
            continue
        towards_none, away = (gap - low, high - gap) if gap > 0 else (high - gap, gap - low)
        shown.append((towards_none / gap) ** 2 if gap else math.inf)
        ruled_out.append((away / (measure.matters - abs(gap))) ** 2 if abs(gap) < measure.matters else math.inf)
    times_as_long = min([*shown, max(ruled_out, default=math.inf)])
    return running * min(max(0, times_as_long - 1), 1e5) if math.isfinite(times_as_long) else None
