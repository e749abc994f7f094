"""Services on which nothing happens, and the incidents that are laid over them.

A world is quiet if the share that it expects to fall back is under the threshold at every time of day. Its deadline is
chosen for that. Drift, runs and bursts still take the share over the threshold for minutes.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.alerts.rollups import SCORE, Events, SimulatedRollups
from benchmarks.support import worlds
from benchmarks.support.worlds import DAY_S, Served, World
from model.config.services import ServiceSettings
from model.rollups.tally import Metric

# Of the requests, those that the primary does not answer. The threshold is 20%.
USUAL, HOVERING = 0.05, 0.18
SCORED = 0.05
_FLOOR = 0.75
_LATE = 0.03


@dataclass(frozen=True)
class QuietWorld:
    world: World
    share: float
    # Whether a conversation that fails does so in all its turns.
    fails_together: bool = False

    @property
    def name(self) -> str:
        rate = "" if self.world.azure_arrivals or self.world.per_s < 1 else f", {self.world.per_s:g}/s"
        return f"{self.world.name}{rate}, {self.share:.0%}"


def _slow(world: World) -> World:
    return replace(world, per_s=1, slots=world.slots and 1)


_NAMED = {world.name: world for world in worlds.WORLDS}
AT_ONE_A_SECOND = tuple(QuietWorld(_slow(each), USUAL) for each in worlds.WORLDS if not each.azure_arrivals)
QUIET_WORLDS = (
    *(QuietWorld(each, share) for share in (USUAL, HOVERING) for each in worlds.WORLDS),
    *(QuietWorld(_slow(_NAMED[name]), HOVERING) for name in ("steady", "drift", "conversations")),
    QuietWorld(World("conversations that fail whole", per_s=1, turns=8, failures=0.005), USUAL, fails_together=True),
    QuietWorld(World("a request a minute", per_s=1 / 60), USUAL),
    QuietWorld(World("a request in 10 s", per_s=0.1, drift=0.12), USUAL),
)


@dataclass(frozen=True)
class Incident:
    """From its start, so many more of the requests fail or fall back that these shares do."""

    name: str
    failing: float = 0
    falling_back: float = 0
    lasts_s: float = np.inf


@dataclass(frozen=True)
class Traffic:
    at_ms: np.ndarray
    served: Served
    is_scored: np.ndarray
    settings: ServiceSettings

    def struck(self, incident: Incident, start_ms: int, rng: np.random.Generator) -> Traffic:
        served, luck = self.served, rng.random(len(self.at_ms))
        luck[(self.at_ms < start_ms) | (self.at_ms >= start_ms + 1000 * incident.lasts_s)] = np.inf

        def more(share: float, usual: np.ndarray) -> np.ndarray:
            return usual | (luck < (share - usual.mean()) / (1 - usual.mean()))

        failed = more(incident.failing, served.failed)
        by_primary = ~more(incident.falling_back, ~served.by_primary) & ~failed
        gap = worlds.SCORES["primary"] - worlds.SCORES["fallback"]
        scores = served.scores - gap * (served.by_primary & ~by_primary)
        return replace(self, served=replace(served, failed=failed, by_primary=by_primary, scores=scores))

    def rollups(self) -> SimulatedRollups:
        served, at_ms = self.served, self.at_ms
        events = [Events(Metric.FAILED, "primary", "error", at_ms[served.failed])]
        for path, chosen in (("primary", served.by_primary), ("fallback", served.fell_back)):
            times_ms, scored = at_ms[chosen], chosen & self.is_scored
            events += (
                Events(Metric.ANSWERED, path, "", times_ms),
                Events(Metric.WAIT, path, "", times_ms, served.waits_ms[chosen]),
                Events(Metric.SCORE, path, SCORE, at_ms[scored], served.scores[scored]),
            )
        return SimulatedRollups(events)


def traffic(quiet: QuietWorld, days: float, rng: np.random.Generator, data: Path | None) -> Traffic:
    deadline_ms, wait_ms = _limits(quiet, data)
    requests = worlds.draw(quiet.world, days * DAY_S, rng, data)
    if quiet.fails_together:
        requests = replace(requests, fails=(rng.random(requests.key.max() + 1) < quiet.world.failures)[requests.key])
    settings = ServiceSettings.model_validate(
        {"objectives": {"wait_ms": wait_ms}, "scores": {SCORE: {"floor": _FLOOR}}}
    )
    served = worlds.serve(quiet.world, requests, deadline_ms)
    return Traffic((1000 * requests.at_s).astype(np.int64), served, rng.random(len(requests)) < SCORED, settings)


@cache
def _limits(quiet: QuietWorld, data: Path | None) -> tuple[float, float]:
    """The deadline that gives the world its share, and the wait that 3% of answers pass, both in its slowest hour."""
    world = quiet.world
    days = 0.25 if world.slots else 4
    requests = worlds.draw(replace(world, daily=0), days * DAY_S, np.random.default_rng(0), data)
    requests = replace(requests, needs_ms=requests.needs_ms * (1 + world.daily / 3))
    low_ms, high_ms = 300.0, 60_000.0
    for _ in range(14):
        middle_ms = (low_ms * high_ms) ** 0.5
        is_short = 1 - worlds.serve(world, requests, middle_ms).by_primary.mean() > quiet.share
        low_ms, high_ms = (middle_ms, high_ms) if is_short else (low_ms, middle_ms)
    return high_ms, float(np.quantile(worlds.serve(world, requests, high_ms).waits_ms, 1 - _LATE))
