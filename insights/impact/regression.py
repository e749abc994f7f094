"""Whether a guarded change has surely made things worse, past its bounds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from insights.impact import figures
from insights.impact.figures import ENOUGH_REQUESTS, FORMATS, LEAST_WAIT_MS, JudgedFigure, WaitFigure
from insights.impact.verdicts import Sides
from insights.stats.means import ENOUGH_SCORES
from model.changes.change import GuardBounds
from model.config.services import ServiceSettings
from model.rollups.tally import Metric, Tally

# Only answered requests count, since an outage that fails at once has a very short wait.
_WAIT = WaitFigure(label="p95 wait for an answer", of=(Metric.WAIT,), trusts_longest=True)


def find_regression(
    sides: Sides,
    bounds: GuardBounds,
    primary: str | None,
    settings: ServiceSettings,
    setting: str = "",
    *,
    surely: bool = True,
) -> str | None:
    """What got worse, as a sentence with no full stop, or None. `setting` is the name of what was changed.

    Without `surely`, it goes by the figures as they were seen.
    """
    for figure, bound in _watched(sides, bounds, primary, settings, setting):
        gap = sides.gap_for_guard(figure)
        if gap.before is None or gap.after is None or gap.bounds is None:
            continue
        judged = gap if surely else replace(gap, bounds=(gap.after - gap.before,) * 2)
        allowed = bound if figure.unit == "share" else bound * abs(gap.before)
        if judged.worse_by(figure) > max(allowed, LEAST_WAIT_MS if figure is _WAIT else 0) + 1e-9:
            was, now = map(FORMATS[figure.unit], (gap.before, gap.after))
            if figure.unit == "score":
                return f"{figure.label} went from {was} to {now}"
            return f"the {figure.label.lower()} rose from {was} to {now}"
    return None


def blind_spots(before: Tally, bounds: GuardBounds) -> list[str]:
    """Warnings for the bounds that have nothing to be held against."""
    blind = []
    if bounds.wait_rise is not None and before.count(Metric.WAIT) < ENOUGH_REQUESTS:
        blind.append("the wait")
    scored = tuple(before.split(Metric.SCORE, "name").values())
    if bounds.score_drop is not None and all(stat.count < ENOUGH_SCORES for stat in scored):
        blind.append("quality")
    return (
        [f"There is too little data from before this change for the guard to watch {' or '.join(blind)}"]
        if blind
        else []
    )


def _watched(
    sides: Sides, bounds: GuardBounds, primary: str | None, settings: ServiceSettings, setting: str
) -> Iterator[tuple[JudgedFigure, float]]:
    if bounds.failed_rise is not None:
        yield figures.failed_share(setting), bounds.failed_rise
    if bounds.fallback_rise is not None and primary is not None:
        yield figures.fallback_share(primary), bounds.fallback_rise
    if bounds.wait_rise is not None:
        yield _WAIT, bounds.wait_rise
    if bounds.score_drop is not None:
        yield from ((score, bounds.score_drop) for score in figures.scores(sides.tallies, settings))
