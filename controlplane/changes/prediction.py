"""What is known of a change before it is made: its baseline, what it should do, and what to warn of."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from datetime import datetime

from insights.impact import regression
from insights.whatif.predictor import NOTHING_KNOWN, Predictor
from model.changes.change import GuardBounds
from model.changes.forecasts import Forecast
from model.errors import Refused
from model.times import Range
from queries.service import ServiceView
from queries.whatif import predictions
from queries.whatif.readiness import readiness

log = logging.getLogger("breakerboard.changes")


@dataclass(frozen=True, slots=True)
class ChangePrediction:
    baseline_from: datetime | None = None
    predicted: Forecast | None = None
    warnings: tuple[str, ...] = ()


def predict(
    view: ServiceView, name: str, target: str, value: float | str | None, guard: GuardBounds | None
) -> ChangePrediction:
    """It never fails: a breaker must open at 3 a.m. even if its prediction cannot be made."""
    try:
        current = predictions.current_range(view)
        predicted, warnings = _expected(view, name, target, value, current)
        if guard:
            warnings += regression.blind_spots(view.totals(current).tally, guard)
    except Refused:
        return ChangePrediction()
    except Exception:
        log.exception("a change to %s is made without its prediction", view.name)
        return ChangePrediction()
    return ChangePrediction(current.start, None if predicted == NOTHING_KNOWN else predicted, tuple(warnings))


def _expected(
    view: ServiceView, name: str, target: str, value: float | str | None, current: Range
) -> tuple[Forecast | None, list[str]]:
    if name == "forced" and value == "open":
        ready = readiness(view, target, current)
        # With no path left at all, the change's own check has the word.
        warnings = ready.warnings if ready.goes_to else []
        return ready.predicted if ready.closes else None, [warning.removesuffix(".") for warning in warnings]
    setting = view.config.get((name, target))
    deadline_ms = setting.code_value if setting and value is None else value
    if name == "deadline_ms" and isinstance(deadline_ms, int | float):
        model = Predictor(predictions.gather(view, view.totals(current, detail=True), target), target)
        return model.at_deadline(deadline_ms).forecast, []
    return None, []
