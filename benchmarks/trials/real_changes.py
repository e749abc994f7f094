"""How soon a change that does something is found out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.support import worlds
from benchmarks.support.worlds import World
from benchmarks.trials.null_changes import DEADLINE_MS, GUARD, SETTINGS, SHARE, measures
from benchmarks.trials.traffic import Traffic, assigned
from insights.impact import before_after
from insights.impact.before_after import BeforeAndAfter
from insights.impact.regression import find_regression
from server.jobs.guards import INTERVAL_S

HARMFUL_FAILURES = 0.2
TIGHT_MS = 700
_CHANGE_S = 900
# For records to reach the server, and for the undo to reach the instances.
_DELAY_S = 2


@dataclass(frozen=True)
class Harm:
    """Until the change was gone. Each is infinite if the guard let it be."""

    requests: float
    # Those with no answer that would have had one.
    harmed: float
    seconds: float


def harm(world: World, rng: np.random.Generator, data: Path | None, *, as_trial: bool) -> Harm:
    requests = worlds.draw(world, _CHANGE_S + 3600, rng, data)
    arms = assigned(requests, SHARE if as_trial else 1, rng, by_key=world.turns > 1)
    runs_it = arms["is_tried"] & (requests.at_s >= _CHANGE_S)
    extra = (HARMFUL_FAILURES - world.failures) / (1 - world.failures)
    is_harmed = runs_it & ~requests.fails & (rng.random(len(requests)) < extra)
    requests = replace(requests, fails=requests.fails | is_harmed)
    traffic = Traffic.of(requests, worlds.serve(world, requests, DEADLINE_MS), rng, **arms)
    for now_s in range(_CHANGE_S + INTERVAL_S, _CHANGE_S + (3600 if as_trial else int(GUARD.watch_s)), INTERVAL_S):
        # Steps of time only ever widen the bounds, so most looks can do without them.
        if as_trial:
            sides = (traffic.arms(_CHANGE_S, now_s, blocks=blocks) for blocks in (False, True))
        else:
            sides = (_around(traffic, now_s, steps=steps) for steps in (False, True))
        if all(find_regression(each, GUARD, "primary", SETTINGS) for each in sides):
            until = requests.at_s < now_s + _DELAY_S
            return Harm((runs_it & until).sum(), (is_harmed & until).sum(), now_s + _DELAY_S - _CHANGE_S)
    return Harm(np.inf, np.inf, np.inf)


def requests_to_verdict(world: World, rng: np.random.Generator, data: Path | None, *, as_trial: bool) -> float:
    """A deadline goes from 700 to 900 ms. How many requests ran it before the fallback share was called better."""
    requests = worlds.draw(world, _CHANGE_S + 900, rng, data)
    arms = assigned(requests, SHARE if as_trial else 1, rng, by_key=world.turns > 1)
    runs_it = arms["is_tried"] & (requests.at_s >= _CHANGE_S)
    traffic = Traffic.of(requests, worlds.serve(world, requests, np.where(runs_it, DEADLINE_MS, TIGHT_MS)), rng, **arms)
    for now_s in range(_CHANGE_S + 30, _CHANGE_S + 901, 30):
        if measures(traffic.arms(_CHANGE_S, now_s) if as_trial else _around(traffic, now_s))[0].verdict == "better":
            return (runs_it & (requests.at_s < now_s)).sum()
    return np.inf


def _around(traffic: Traffic, now_s: int, *, steps: bool = True) -> BeforeAndAfter:
    spans_s = (0, _CHANGE_S), (_CHANGE_S, now_s)
    if steps:
        return BeforeAndAfter(*traffic.periods(*spans_s))
    return BeforeAndAfter(*(before_after.ComparedPeriod(traffic.between(*span).tally()) for span in spans_s))
