"""What a trial that ramps does next. Each step is judged on its own requests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from insights.impact import control_group
from insights.impact.spillover import Spillover
from insights.impact.verdicts import Measure
from model import formats

SHARES = (0.1, 0.25, 0.5)
# A queue takes a while to build up.
LEAST_TIME = timedelta(minutes=1)
LEAST_REQUESTS = 200
# A trial with no answer yet is widened to get one, once failures have surely not risen by this much.
_SAFE_RISE = 0.02


@dataclass(frozen=True, slots=True)
class RampStep:
    action: Literal["wait", "widen", "promote", "stop"]
    # Whole sentences.
    why: str
    share: float | None = None


def wider_than(share: float) -> float | None:
    return next((each for each in SHARES if each >= 1.25 * share), None)


def next_step(
    share: float, found: Sequence[Measure], requests: float, running: timedelta, doubt: Spillover | None
) -> RampStep:
    result, summary = control_group.result(found)
    wider = wider_than(share)
    if result == "harmed":
        return RampStep("stop", summary)
    if result == "mixed":
        return RampStep("wait", "The ramp holds, since only a person can weigh one figure against another.")
    if doubt and doubt.is_control_worse:
        return RampStep("wait", "The ramp holds while the control group is worse off than before the trial.")
    if running < LEAST_TIME or requests < LEAST_REQUESTS:
        needs = f"{formats.duration(LEAST_TIME)} and {LEAST_REQUESTS} requests of its own"
        return RampStep("wait", f"Each step of the ramp takes at least {needs}.")
    if doubt and not wider:
        return RampStep("wait", "The ramp holds, since no share can show what all requests would do to the queue.")
    if result != "too_few":
        return RampStep("widen" if wider else "promote", summary, wider)
    rise = next(each.difference.high for each in found if each.name == "failed_share")
    if wider and rise is not None and rise < _SAFE_RISE:
        return RampStep("widen", f"{summary} Failures have not risen, so it gets more requests.", wider)
    return RampStep("wait", "The ramp goes on once the trial helps, or is shown to do no harm.")
