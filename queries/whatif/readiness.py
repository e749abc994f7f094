"""Before a breaker is forced open: where the traffic will go, and whether that path is ready for it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import timedelta

from insights.cost.bill import Bill
from insights.fleet.chain import RUN_HAS_NONE
from insights.whatif.cost_forecast import CostForecast
from insights.whatif.fallback_readiness import FRESH, PathReadiness, path_readiness
from insights.whatif.predictor import Predictor
from model import formats
from model.changes.forecasts import Forecast
from model.errors import Refused
from model.rollups.tally import Tally
from model.times import Range
from queries.quality import watches
from queries.service import ServiceView, usable_paths
from queries.whatif import predictions
from store import catalog

# Each window, with the points to cut it into. A path that has no answer in one is looked for in the next.
_LOOK_BACK = ((FRESH, 90), (timedelta(hours=2), 120), (timedelta(days=7), 168))


@dataclass(frozen=True, slots=True)
class Readiness:
    breaker: str
    # The paths that requests would be kept off. For a stage, all that need it.
    closes: list[str]
    # The path that would take their traffic. None if none is left, or if the breaker belongs to no path.
    goes_to: str | None
    # The paths that the traffic could then reach, in order, with those that an open breaker would have it pass.
    paths: list[PathReadiness]
    # The shares, wait and scores that would follow. Its parts are None where nothing is known.
    predicted: Forecast
    # Plain sentences: the path is failing, empty, untried, stale or scoring worse, or none is left. Empty if ready.
    warnings: list[str]
    bill: Bill


def readiness(view: ServiceView, breaker: str, current: Range | None = None) -> Readiness:
    """Raises `Refused` for an unknown breaker. `current` is `evidence.current_range`, if it is at hand."""
    if (chain := view.chain).is_run:
        raise Refused("invalid", f"{view.name} {RUN_HAS_NONE}")
    closes = [path for path in chain.paths if breaker in chain.breakers_of(path)]
    if not closes:
        _require_known(view, breaker)
    later = [path for path in chain.paths[chain.paths.index(closes[0]) :] if path not in closes] if closes else []
    later = [path for path in later if path not in chain.conditional]
    usable = usable_paths(view, {breaker: "open"})
    checked = [each if each.path in usable else _passed_over(each) for each in _check_paths(view, later)]
    taker = next((each for each in checked if each.path in usable), None)
    model = Predictor(predictions.gather(view, view.totals(current or predictions.current_range(view), detail=True)))
    warnings = [] if taker is None else _doubts(view, taker)
    if closes and taker is None:
        warnings.append(f"No path is left after {closes[0]}, so the requests that reach it would get no answer.")
    predicted = model.without([*closes, *(path for path in later if path not in usable)])
    costs = CostForecast(model.evidence)
    bill = costs.with_no_path() if closes and not usable else costs.of(predicted)
    if closes and taker is None and (bill.added_usd_per_day.low or 0) < 0:
        bill = replace(bill, summary=f"{bill.summary} What is saved is the cost of answers that would not be given.")
    return Readiness(breaker, closes, taker.path if taker else None, checked, predicted.forecast, warnings, bill)


def _require_known(view: ServiceView, breaker: str) -> None:
    known = [name for path in view.chain.paths for name in view.chain.breakers_of(path)]
    known += [*catalog.names(view.session, view.name, "breaker"), *catalog.names(view.session, view.name, "stage")]
    if breaker not in known and ("forced", breaker) not in view.config:
        names = ", ".join(dict.fromkeys(known)) or "none yet"
        raise Refused("not_found", f"No breaker is named {breaker!r}. Known: {names}")


def _check_paths(view: ServiceView, paths: list[str]) -> list[PathReadiness]:
    found: dict[str, PathReadiness] = {}
    usual = view.totals(Range.last(predictions.EARLIER, view.now)).tally if paths else Tally()
    for window, points in _LOOK_BACK:
        if wanting := [path for path in paths if path not in found or found[path].answered_at is None]:
            timeline = view.timeline(Range.last(window, view.now), points=points, detail=True)
            for path in wanting:
                further = path_readiness(timeline, view.chain.paths, path, view.now, usual)
                # That it answered once does not make up for failing now.
                is_failing = path in found and found[path].standing != "untried"
                found[path] = replace(found[path], answered_at=further.answered_at) if is_failing else further
    return [found[path] for path in paths]


def _passed_over(each: PathReadiness) -> PathReadiness:
    return replace(
        each,
        standing="open",
        summary=f"{each.path} would be skipped, since its breaker or that of one of its stages is open.",
    )


def _doubts(view: ServiceView, taker: PathReadiness) -> list[str]:
    doubts = []
    if taker.standing in ("untried", "stale") and view.offers("shadow_rate", taker.path):
        doubts.append(f"{taker.summary} Set shadow_rate to keep testing a fallback while it is idle.")
    elif taker.standing != "ready":
        doubts.append(taker.summary)
    for (name, path), watch in watches(view).items() if taker.scores else ():
        if path == taker.path and (fall := watch.drop or watch.under_floor):
            against = "its usual" if watch.drop else "the floor of"
            doubts.append(
                f"On {path}, {name} is {formats.score(fall.mean)} against {against} {formats.score(fall.reference)}."
            )
    return doubts
