"""A trial's two arms, told apart by the label that the SDK gives each request, and how the trial stands."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from breakerboard._protocol.trials import ARM_LABEL, KEYS_LABEL, arm_name
from insights.impact import before_after, control_group, ramp, verdicts
from insights.impact.before_after import BeforeAndAfter, ComparedPeriod
from insights.impact.control_group import Arm, Arms
from insights.impact.ramp import RampStep
from insights.impact.verdicts import Measure
from model import formats
from model.changes.change import Change
from model.records import Origin
from model.rollups.tally import Tally
from model.times import Range
from queries.service import ServiceView

CANNOT_RUN = "its SDK is older than 0.2.0, or the app runs its paths itself"

STEPS = 60
_ENOUGH_KEYS = 20
# Requests that began in a trial end after it, and an instance's clock is not quite the server's.
_MARGIN = timedelta(seconds=30)
# More of these is more work for a backend that both arms use.
_LOADS_A_BACKEND = (
    "deadline_ms",
    "stage_deadline_ms",
    "budget_ms",
    "max_retries",
    "forced",
    "finish_rate",
    "shadow_rate",
)


@dataclass(frozen=True, slots=True)
class TrialProgress:
    share: float
    # If the figures stay as they are. None once there is an answer, and where there is no telling.
    answer_in_s: float | None
    # Instances that cannot run trials. They keep the old value, and their requests are in neither arm.
    left_out: list[str]
    # What to bear in mind, each in whole sentences.
    notes: list[str]
    # What a running ramp does next.
    ramp: RampStep | None


def span(view: ServiceView, trial: Change) -> Range:
    return Range(trial.time, max(trial.time + timedelta(milliseconds=1), min(view.state.end_of(trial), view.now)))


def arms(view: ServiceView, trial: Change) -> Arms:
    """Of this step alone."""
    ran = span(view, trial)
    range_ = Range(ran.start - _MARGIN, ran.end + _MARGIN)
    timelines = view.group_timelines(range_, ARM_LABEL, points=STEPS, origin=Origin.RECORDS)
    keys = view.groups(range_, Origin.RECORDS, [KEYS_LABEL])[KEYS_LABEL]

    def arm(name: str) -> Arm:
        steps = timelines[name].tallies if name in timelines else []
        return Arm(Tally.joined(steps), steps, [each for value, each in keys.items() if value.startswith(f"{name} ")])

    return Arms(*(arm(arm_name(trial.version, is_tried=is_tried)) for is_tried in (False, True)))


def measures(view: ServiceView, trial: Change, sides: Arms) -> list[Measure]:
    return verdicts.measures(sides, view.state.origin(trial).predicted, view.chain.primary, view.settings, trial.name)


def progress(
    view: ServiceView, trial: Change, sides: Arms, found: Sequence[Measure], before: ComparedPeriod
) -> TrialProgress:
    """`before` is the traffic before its first step."""
    assert trial.share is not None
    is_running, ran = view.state.status_of(trial, view.now) == "active", span(view, trial).length
    has_answer = control_group.result(found)[0] != "too_few"
    answer_in = control_group.time_to_answer(found, ran) if is_running and not has_answer else None
    worse = _control_worse(
        view, trial, BeforeAndAfter(before, ComparedPeriod(sides.control.tally, sides.control.steps))
    )
    step = (
        ramp.next_step(trial.share, found, sides.trial.tally.requests, ran, worse)
        if is_running and trial.ramp
        else None
    )
    notes = list(_notes(trial, sides, worse))
    return TrialProgress(
        trial.share,
        None if answer_in is None else answer_in.total_seconds(),
        left_out(view) if is_running else [],
        notes,
        step,
    )


def left_out(view: ServiceView) -> list[str]:
    return [each.name for each in view.instances if each.is_live(view.now) and not each.report.runs_trials]


def _control_worse(view: ServiceView, trial: Change, sides: BeforeAndAfter) -> str | None:
    found = verdicts.measures(sides, None, view.chain.primary, view.settings, trial.name)
    return before_after.moves([each for each in found if each.verdict == "worse"]) or None


def _notes(trial: Change, sides: Arms, control_worse: str | None) -> Iterator[str]:
    assert trial.share is not None
    if control_worse:
        yield (
            f"The control group is worse off than before the trial: {control_worse}. Either something else has "
            "happened, or the trial slows a queue that both arms share, and then it looks better than it is."
        )
    elif trial.name in _LOADS_A_BACKEND:
        yield (
            f"If both arms wait in one queue, {formats.exact_percent(trial.share)} of requests understate what all of "
            "them would do to it. A ramp checks each wider step."
        )
    if sides.control.met_open_breaker or sides.trial.met_open_breaker:
        yield "A breaker has opened. Each arm has its own, and the one with fewer requests is slower to open and close."
    if sides.control.keys and (buckets := len(sides.trial.keys)) < _ENOUGH_KEYS:
        some = f"only about {formats.counted(buckets, 'key')}" if buckets else "no key"
        yield f"Requests are drawn by their key, and the trial has {some}. An answer needs more of them."
