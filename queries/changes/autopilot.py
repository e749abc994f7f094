"""What autopilot reads of a path, and what it would do now."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import timedelta
from itertools import takewhile

from insights.autopilot import moves
from insights.autopilot.goal import Goal
from insights.autopilot.moves import AutopilotMove
from insights.impact.before_after import ComparedPeriod
from insights.impact.control_group import Arms
from insights.impact.figures import ENOUGH_REQUESTS
from insights.traffic.outcomes import classify
from model import formats
from model.changes.change import Change
from model.rollups.tally import Metric
from model.times import Range
from queries.changes import samples, trials
from queries.changes.samples import TrafficSample
from queries.service import ServiceView

_OF_THE_BUDGET = 0.9
_JUST_NOW = timedelta(minutes=2)
# The shares of requests with no answer, and with an error on the path, that make an outage.
_FAILING, _ERRING = 0.1, 0.2


@dataclass(frozen=True, slots=True)
class StoredPath:
    view: ServiceView
    path: str

    @property
    def goal(self) -> Goal:
        paths = self.view.chain.paths
        limit_ms = self.view.settings.objectives.wait_ms or self.view.number("budget_ms") or math.inf
        return Goal(self.path, paths[paths.index(self.path) + 1 :] if self.path in paths else (), limit_ms)

    @property
    def live_ms(self) -> float | None:
        return self.view.number("deadline_ms", self.path) if self.view.offers("deadline_ms", self.path) else None

    @property
    def code_ms(self) -> float | None:
        return self.view.number_in_code("deadline_ms", self.path)

    @property
    def longest_ms(self) -> float:
        earlier = takewhile(self.path.__ne__, self.view.chain.paths)
        spent_ms = sum(self.view.number("deadline_ms", path) or 0 for path in earlier)
        return _OF_THE_BUDGET * ((self.view.number("budget_ms") or math.inf) - spent_ms)

    def outage(self) -> str | None:
        view = self.view
        if not any(each.is_live(view.now) for each in view.instances):
            return "no instance is connected"
        if opened := [each.name for each in view.breakers if each.live and each.state != "closed"]:
            return f"the breaker {opened[0]} is open"
        if view.health.status == "down":
            return "a health check is down"
        tally = view.totals(Range.last(_JUST_NOW, view.now)).tally
        if (requests := tally.requests) < ENOUGH_REQUESTS:
            return None
        if (failed := classify(tally).failed / requests) >= _FAILING:
            return f"{formats.percent(failed)} of requests get no answer"
        if (erred := tally.count(Metric.MISS, self.path, "error") / requests) >= _ERRING:
            return f"{self.path} fails with an error for {formats.percent(erred)} of requests"
        return None

    def requests(self, range_: Range) -> float:
        return self.view.totals(range_).tally.requests

    def periods(self, *ranges: Range) -> list[ComparedPeriod]:
        sides = (TrafficSample(each, self.view.totals(each, detail=True).tally, by_version=False) for each in ranges)
        return samples.in_steps(self.view, *sides)

    def arms(self, trial: Change) -> Arms:
        return trials.arms(self.view, trial)


def next_move(view: ServiceView, path: str) -> AutopilotMove:
    """For a path whose autopilot has been set."""
    return moves.next_move(view.state, StoredPath(view, path), view.now)
