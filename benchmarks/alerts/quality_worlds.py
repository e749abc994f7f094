"""Scores that are not independent, on paths that answer no worse than before.

Each answer has a hidden hardness, which is normal. The hardest get the pool's worst scores, so the scores keep its
skew, and whatever moves hardness moves their mean.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from benchmarks.alerts.rollups import DAY_MS, HOUR_MS, SCORE, Events, SimulatedRollups
from benchmarks.support import worlds
from model.rollups.tally import Metric

SPOILED = 0.15
_TENANTS = ("acme", "birch", "cobalt")


@dataclass(frozen=True)
class ScoreWorld:
    name: str
    per_minute: float = 2
    # Scores in a conversation, and the part of the variance of their hardness that they share.
    turns: int = 1
    shared: float = 0
    # Standard deviation of a hardness that wanders, and the hours in which it forgets where it was.
    drift: float = 0
    memory_h: float = 3
    # How far hardness swings in a day. The rate then swings too.
    daily: float = 0
    # The share of the time spent in spells of some ten minutes in which questions are harder.
    runs: float = 0
    # The shares that fall back, usually and in a shift. The slowest requests do, and those are often the hardest.
    falling_back: tuple[float, float] | None = None
    # Whether those that usually fall back are any requests, as after errors, and only a shift sends the hard ones.
    usually_at_random: bool = False
    # The shares of the tenant whose questions are hard, usually and in a shift.
    hard_tenant: tuple[float, float] | None = None


SCORE_WORLDS = (
    ScoreWorld("independent"),
    ScoreWorld("conversations", turns=8, shared=0.6),
    ScoreWorld("conversations that score alike", turns=6, shared=0.95),
    ScoreWorld("runs", runs=0.1),
    ScoreWorld("drift over hours", drift=0.22),
    ScoreWorld("drift over a day", drift=0.2, memory_h=24),
    ScoreWorld("daily cycle", daily=0.35),
    ScoreWorld("drift, 60 scores a minute", per_minute=60, drift=0.22),
    ScoreWorld("conversations, drift and a daily cycle", turns=8, shared=0.5, drift=0.12, daily=0.2),
    ScoreWorld("fewer fall back", falling_back=(0.3, 0.03)),
    ScoreWorld("hard questions begin to fall back", falling_back=(0.1, 0.3), usually_at_random=True),
    ScoreWorld("a breaker is forced open", falling_back=(0.1, 0.999)),
    ScoreWorld("a hard tenant grows", hard_tenant=(0.05, 0.6)),
    ScoreWorld("a hard tenant arrives", hard_tenant=(0, 0.5)),
)


@dataclass(frozen=True)
class Answers:
    """Each of them is scored."""

    times_ms: np.ndarray
    scores: np.ndarray
    by_primary: np.ndarray
    tenants: np.ndarray | None

    def spoiled(self, start_ms: int, end_ms: int, worst: float, rng: np.random.Generator) -> Answers:
        """Some of the primary's scores turn to the worst."""
        within = self.by_primary & (self.times_ms >= start_ms) & (self.times_ms < end_ms)
        return replace(self, scores=np.where(within & (rng.random(len(within)) < SPOILED), worst, self.scores))

    def rollups(self) -> SimulatedRollups:
        paths = {"primary": self.by_primary, "fallback": ~self.by_primary}

        def scores(among: np.ndarray | bool) -> list[Events]:
            chosen = ((path, own & among) for path, own in paths.items() if own.any())
            return [Events(Metric.SCORE, path, SCORE, self.times_ms[own], self.scores[own]) for path, own in chosen]

        answered = [Events(Metric.ANSWERED, path, "", self.times_ms[own]) for path, own in paths.items()]
        if self.tenants is None:
            return SimulatedRollups([*scores(True), *answered])
        by_tenant = {name: scores(self.tenants == index) for index, name in enumerate(_TENANTS)}
        return SimulatedRollups([*scores(True), *answered], {"tenant": by_tenant})


def answers(world: ScoreWorld, pool: np.ndarray, days: float, rng: np.random.Generator) -> Answers:
    arriving = worlds.World(world.name, per_s=world.per_minute / 60, turns=world.turns, daily=0.5 * bool(world.daily))
    requests = worlds.draw(arriving, days * worlds.DAY_S, rng)
    at_s, count = requests.at_s, len(requests)
    of_key = rng.normal(size=requests.key.max() + 1)[requests.key]
    own = np.sqrt(world.shared) * of_key + np.sqrt(1 - world.shared) * rng.normal(size=count)
    hardness = own + world.drift * worlds.wander(at_s, 3600 * world.memory_h, rng)
    hardness += world.daily * np.sin(2 * np.pi * (at_s / worlds.DAY_S + rng.random()))
    times_ms = (1000 * at_s).astype(np.int64)
    if world.runs:
        hardness += 0.8 * _spells(times_ms, HOUR_MS / 6 * (1 / world.runs - 1), HOUR_MS / 6, rng)
    in_a_shift = _spells(times_ms, 3 * DAY_MS, 8 * HOUR_MS, rng)
    by_primary, tenants = np.ones(count, bool), None
    if world.falling_back:
        slowness = 0.9 * own + np.sqrt(1 - 0.9**2) * rng.normal(size=count)
        if world.usually_at_random:
            slowness = np.where(in_a_shift, slowness, rng.normal(size=count))
        usual, shifted = (NormalDist().inv_cdf(1 - share) for share in world.falling_back)
        by_primary = slowness < np.where(in_a_shift, shifted, usual)
        hardness += 0.2 * ~by_primary
    if world.hard_tenant:
        is_hard = rng.random(count) < np.where(in_a_shift, *world.hard_tenant[::-1])
        tenants = np.where(is_hard, 2, rng.integers(2, size=count))
        hardness += 1.1 * is_hard
    cuts = [NormalDist().inv_cdf(rank / len(pool)) for rank in range(1, len(pool))]
    return Answers(times_ms, np.sort(pool)[::-1][np.searchsorted(cuts, hardness)], by_primary, tenants)


def _spells(times_ms: np.ndarray, gap_ms: float, length_ms: float, rng: np.random.Generator) -> np.ndarray:
    ends_ms = (rng.exponential(size=(int(2 * times_ms[-1] / gap_ms) + 20, 2)) * (gap_ms, length_ms)).cumsum()
    return ends_ms.searchsorted(times_ms) % 2 == 1
