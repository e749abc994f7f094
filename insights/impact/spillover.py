"""Whether a trial arm's gain may be its control group's loss, as when both wait in one queue.

The arms cannot show that, since the gap between them only grows by it. The traffic before the trial can.
"""

from __future__ import annotations

from dataclasses import dataclass

from insights.impact import figures
from insights.impact.before_after import BeforeAndAfter, ComparedPeriod
from insights.impact.control_group import Arms
from insights.impact.figures import ENOUGH_REQUESTS, FORMATS, JudgedFigure
from insights.impact.verdicts import RISK, Gap
from model.config.services import ServiceSettings
from model.rollups.tally import Tally


@dataclass(frozen=True, slots=True)
class Spillover:
    # Whole sentences.
    why: str
    is_control_worse: bool


def doubt(
    before: ComparedPeriod, arms: Arms, primary: str | None, settings: ServiceSettings, *, is_queued: bool
) -> Spillover | None:
    """None if the control group is as it was, and no queue is known."""
    shares: list[JudgedFigure] = [*([figures.fallback_share(primary)] if primary else []), figures.failed_share("")]
    control = BeforeAndAfter(before, ComparedPeriod(arms.control.tally, arms.control.steps))
    for figure in (*shares, figures.WaitFigure(), *figures.scores(control.tallies, settings)):
        gap = control.gap_for_guard(figure)
        if before.tally.requests >= ENOUGH_REQUESTS and gap.worse_by(figure) > figure.matters(gap.before or 0) / 2:
            other = "" if is_queued else " Or else something has happened to both arms."
            told = f"The control group is worse off than before the trial: {_moved(figure, gap)}."
            return Spillover(f"{told} The trial may be gaining at its cost, in a queue that they share.{other}", True)
    if not is_queued:
        return None
    steps = [Tally.joined(both) for both in zip(arms.control.steps, arms.trial.steps, strict=False)]
    whole = BeforeAndAfter(before, ComparedPeriod(Tally.joined(arms.tallies), steps)).gap(shares[0], RISK)
    # Even a gain over all requests may be gone once none is cut off sooner than the rest.
    told = f" Over all requests, {_moved(shares[0], whole)}." if whole.bounds else ""
    return Spillover(f"Both arms wait in one queue, so the trial's gain may be the control group's loss.{told}", False)


def _moved(figure: JudgedFigure, gap: Gap) -> str:
    was, now = map(FORMATS[figure.unit], (gap.before, gap.after))
    return f"{figure.label if figure.unit == 'score' else f'the {figure.label.lower()}'} went from {was} to {now}"
