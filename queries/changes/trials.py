"""A trial's two arms, told apart by the label that the SDK gives each request, and how the trial stands."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from breakerboard._protocol.trials import ARM_LABEL, KEYS_LABEL, arm_name
from insights.impact import control_group, ramp, spillover, verdicts
from insights.impact.before_after import ComparedPeriod
from insights.impact.control_group import Arm, Arms
from insights.impact.ramp import RampStep
from insights.impact.verdicts import Measure
from model import formats
from model.changes.change import Change
from model.records import Origin
from model.rollups.tally import Tally
from model.times import Range
from queries.service import ServiceView

CANNOT_RUN = "its SDK is older than 0.2.0, or the app or LiteLLM runs its paths"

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
    # Why the trial arm's gain may be the control group's loss.
    doubt: str | None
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


def shares_queue(view: ServiceView, trial: Change) -> bool:
    return any(step.shares_queue for step in view.state.steps_of(trial))


def progress(
    view: ServiceView, trial: Change, sides: Arms, found: Sequence[Measure], before: ComparedPeriod
) -> TrialProgress:
    """`before` is the traffic before its first step."""
    assert trial.share is not None
    is_running, ran = view.state.status_of(trial, view.now) == "active", span(view, trial).length
    is_open = is_running and control_group.result(found)[0] == "too_few" and not _has_few_keys(sides)
    answer_in = control_group.time_to_answer(found, ran) if is_open else None
    doubt = spillover.doubt(before, sides, view.chain.primary, view.settings, is_queued=shares_queue(view, trial))
    step = ramp.next_step(trial.share, found, sides.trial.tally.requests, ran, doubt) if trial.ramp else None
    return TrialProgress(
        share=trial.share,
        answer_in_s=None if answer_in is None else answer_in.total_seconds(),
        left_out=left_out(view) if is_running else [],
        doubt=doubt.why if doubt else None,
        notes=list(_notes(trial, sides, is_doubted=doubt is not None)),
        ramp=step if is_running else None,
    )


def can_run(view: ServiceView) -> bool:
    """Not if there are live instances, and none of them runs trials."""
    live = [each for each in view.instances if each.is_live(view.now)]
    return not live or any(each.report.runs_trials for each in live)


def left_out(view: ServiceView) -> list[str]:
    return [each.name for each in view.instances if each.is_live(view.now) and not each.report.runs_trials]


def _has_few_keys(sides: Arms) -> bool:
    """Unless its requests have been as few."""
    keyed = sum(each.requests for each in (*sides.control.keys, *sides.trial.keys))
    return keyed > 10 * (len(sides.control.keys) + len(sides.trial.keys)) and len(sides.trial.keys) < _ENOUGH_KEYS


def _notes(trial: Change, sides: Arms, *, is_doubted: bool) -> Iterator[str]:
    assert trial.share is not None
    if trial.name in _LOADS_A_BACKEND and not is_doubted:
        yield (
            f"If both arms wait in one queue, {formats.exact_percent(trial.share)} of requests understate what all of "
            "them would do to it. A ramp checks each wider step."
        )
    if sides.control.open_share or sides.trial.open_share:
        yield "A breaker has opened. Each arm has its own, and the one with fewer requests is slower to open and close."
    if _has_few_keys(sides):
        buckets = len(sides.trial.keys)
        some = f"only about {formats.counted(buckets, 'key')}" if buckets else "no key"
        yield f"Requests are drawn by their key, and the trial has {some}. An answer needs more of them."
