"""Worlds that are hard on a what-if: queues that never drain, work that is not dropped, and other breakers."""

from __future__ import annotations

import heapq
from dataclasses import dataclass

import numpy as np

from benchmarks.support import worlds
from benchmarks.support.worlds import Requests, Served, World
from breakerboard import BreakerSettings
from breakerboard._policies.breaker import Breaker
from breakerboard._settings import LiveSettings
from breakerboard.testing import FakeClock

# As the SDK does, a call that is left to finish is given up after this many deadlines.
GIVES_UP = 10


@dataclass(frozen=True)
class Setup:
    world: World
    # If set, the world's slots are served here, where a call that is left to finish keeps its slot.
    drops_cancelled: bool | None = None
    breaker: BreakerSettings | None = None
    reports_window: bool = True
    # The share of requests that had twice the deadline: all for two minutes until it was undone, or some in a trial.
    doubled: float = 0
    # Requests come at even intervals, as from a load generator.
    is_paced: bool = False
    # Where nothing in the traffic can show the queue. Such a world is measured, and not held to the target.
    is_blind_spot: bool = False

    @property
    def name(self) -> str:
        return self.world.name


_SHORT = BreakerSettings(window=10, min_calls=5, failure_rate=0.6)
SETUPS = (
    *map(Setup, worlds.WORLDS),
    Setup(World("steady, a request in 2 s", per_s=0.5)),
    Setup(World("steady, at an even pace"), is_paced=True),
    Setup(World("saturated queue", slots=3, drift=0.03), drops_cancelled=True),
    Setup(World("twice the capacity", per_s=5.5, slots=2), drops_cancelled=True),
    Setup(World("saturated, with a breaker", slots=3, drift=0.03), drops_cancelled=True, breaker=BreakerSettings()),
    Setup(World("saturated, at an even pace", slots=3), drops_cancelled=True, is_paced=True),
    Setup(
        World("twice the capacity, at an even pace", per_s=5.5, slots=2),
        drops_cancelled=True,
        is_paced=True,
        is_blind_spot=True,
    ),
    Setup(World("saturated, after an undo", slots=3, drift=0.03), drops_cancelled=True, doubled=1),
    Setup(World("steady, after an undo"), doubled=1),
    Setup(World("queue, in a 10% trial", slots=4, drift=0.05), drops_cancelled=True, doubled=0.1),
    Setup(World("steady, in a 10% trial"), doubled=0.1),
    Setup(World("queue, no work dropped", slots=5, drift=0.03), drops_cancelled=False),
    Setup(World("saturated, no work dropped", slots=3), drops_cancelled=False),
    Setup(World("runs, with a breaker", runs=0.15), breaker=BreakerSettings()),
    Setup(World("breaker with a window of 10"), breaker=_SHORT),
    Setup(World("that breaker in an older SDK"), breaker=_SHORT, reports_window=False),
)


def serve(setup: Setup, requests: Requests, deadlines_ms: np.ndarray, finishes: np.ndarray) -> Served:
    """`finishes` marks the calls that run on if they are cut off. One that a breaker turns away takes NaN."""
    if setup.drops_cancelled is None and setup.breaker is None:
        return worlds.serve(setup.world, requests, deadlines_ms)
    primary_ms = _primary_ms(setup, requests, deadlines_ms, finishes)
    by_primary = (primary_ms <= deadlines_ms) & ~requests.fails
    waits_ms = np.nan_to_num(np.minimum(primary_ms, deadlines_ms)) + np.where(by_primary, 0, requests.fallback_ms)
    scores = np.where(by_primary, worlds.SCORES["primary"], worlds.SCORES["fallback"]) + requests.score_luck
    return Served(primary_ms, by_primary, requests.fails, waits_ms, scores.clip(0, 1))


def _primary_ms(setup: Setup, requests: Requests, deadlines_ms: np.ndarray, finishes: np.ndarray) -> np.ndarray:
    breaker = setup.breaker and Breaker("primary", setup.breaker, LiveSettings(FakeClock()), lambda *_: None)
    free_ms, in_flight, took = [0.0] * setup.world.slots, [], np.full(len(requests), np.nan)
    columns = 1000 * requests.at_s, requests.needs_ms, requests.fails, deadlines_ms, finishes
    for i, (at_ms, needs_ms, fails, deadline_ms, runs_on) in enumerate(
        zip(*(c.tolist() for c in columns), strict=True)
    ):
        while in_flight and in_flight[0][0] <= at_ms:
            end_ms, _, permit, cause = heapq.heappop(in_flight)
            breaker.record(permit, cause, end_ms / 1000)
        permit = breaker and breaker.admit(at_ms / 1000, (at_ms + deadline_ms) / 1000)
        if isinstance(permit, str):
            continue
        begins = max(at_ms, free_ms[0]) if free_ms else at_ms
        took[i] = ms = begins + needs_ms - at_ms
        dropped_at = at_ms + deadline_ms * (GIVES_UP if runs_on else 1) if setup.drops_cancelled else np.inf
        if free_ms and begins < dropped_at:
            heapq.heapreplace(free_ms, min(begins + needs_ms, dropped_at))
        if breaker:
            cause = "deadline" if ms > deadline_ms else "error" if fails else None
            heapq.heappush(in_flight, (at_ms + min(ms, deadline_ms), i, permit, cause))
    return took
