"""Simulated traffic that is not independent from one request to the next: it drifts, comes in runs, and queues.

A primary needs about 700 ms and a fallback about 300 ms. `draw` gives each request its luck, and `serve` what becomes
of it under a deadline, so that two deadlines can be held against the same requests.
"""

from __future__ import annotations

import heapq
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from benchmarks.support import recorded

PRIMARY_MS = 700
FALLBACK_MS = 300
SCORES = {"primary": 0.91, "fallback": 0.78}
DAY_S = 86_400


@dataclass(frozen=True)
class World:
    name: str
    per_s: float = 5
    # Standard deviation of the logarithm of a pace that wanders over some ten minutes. Errors and scores wander too.
    drift: float = 0
    # The share of the time spent in spells of some 20 s in which calls are slower and fail more.
    runs: float = 0
    # Requests in a conversation. They share a key, a difficulty and a slowness.
    turns: int = 1
    # How far the rate swings in a day, and with it the pace, by a third as much.
    daily: float = 0
    # The primary's backend serves this many calls at once, and drops a call that is cut off. 0 is no limit.
    slots: int = 0
    # The name of an llmperf run, whose latencies come in their recorded order, scaled to the primary's.
    llmperf: str | None = None
    azure_arrivals: bool = False
    # The share of requests that no path answers.
    failures: float = 0.01


WORLDS = (
    World("steady"),
    World("drift", drift=0.12),
    World("runs", runs=0.15),
    World("conversations", turns=8),
    World("daily cycle", daily=0.6, drift=0.05),
    World("queue", slots=4, drift=0.05),
    World("llmperf in order", llmperf="anyscale_70b"),
    World("Azure arrivals at a queue", azure_arrivals=True, slots=16, llmperf="fireworks_70b"),
)


@dataclass(frozen=True)
class Requests:
    """One item for each request, in the order of `at_s`."""

    at_s: np.ndarray
    key: np.ndarray
    needs_ms: np.ndarray
    fallback_ms: np.ndarray
    fails: np.ndarray
    # Added to the mean score of the path that answers.
    score_luck: np.ndarray

    def __len__(self) -> int:
        return len(self.at_s)

    def between(self, start_s: float, end_s: float) -> Requests:
        part = slice(*np.searchsorted(self.at_s, (start_s, end_s)))
        return Requests(*(getattr(self, field.name)[part] for field in fields(self)))


@dataclass(frozen=True)
class Served:
    # What the primary took or would have taken, with its time in the queue.
    primary_ms: np.ndarray
    by_primary: np.ndarray
    failed: np.ndarray
    waits_ms: np.ndarray
    scores: np.ndarray

    @property
    def fell_back(self) -> np.ndarray:
        return ~self.by_primary & ~self.failed


def draw(world: World, seconds: float, rng: np.random.Generator, data: Path | None = None) -> Requests:
    """`data` is needed only by a world that replays a recording."""
    hour = rng.uniform(0, DAY_S)
    at_s, key = _arrivals(world, seconds, hour, rng, data)
    count = len(at_s)
    in_a_run = spells(at_s, world.runs, rng)
    of_key = rng.normal(size=(2, key.max(initial=0) + 1))[:, key] * (world.turns > 1)
    pace = np.exp(world.drift * wander(at_s, 600, rng) + 0.2 * of_key[0]) * np.where(in_a_run, 1.4, 1)
    pace *= 1 + world.daily / 3 * np.sin(2 * np.pi * (at_s + hour) / DAY_S)
    if world.llmperf and data:
        run = recorded.llmperf_ms(data)[world.llmperf]
        usual = np.resize(np.roll(run, rng.integers(len(run))), count) / np.median(run)
    else:
        usual = rng.lognormal(0, 0.25, count)
    failing = world.failures * np.exp(4 * world.drift * wander(at_s, 600, rng)) * np.where(in_a_run, 3, 1)
    luck = world.drift / 6 * wander(at_s, 600, rng) + 0.06 * of_key[1] + rng.normal(0, 0.06, count)
    fallback_ms = FALLBACK_MS * rng.lognormal(0, 0.2, count)
    return Requests(at_s, key, PRIMARY_MS * pace * usual, fallback_ms, rng.random(count) < failing, luck)


def serve(world: World, requests: Requests, deadline_ms: float | np.ndarray) -> Served:
    """`deadline_ms` is one for all requests, or one for each. The queue starts empty."""
    deadlines = np.broadcast_to(deadline_ms, len(requests))
    primary_ms = _queued(requests, deadlines, world.slots) if world.slots else requests.needs_ms
    in_time = primary_ms <= deadlines
    by_primary = in_time & ~requests.fails
    waits_ms = np.minimum(primary_ms, deadlines) + np.where(by_primary, 0, requests.fallback_ms)
    scores = np.where(by_primary, SCORES["primary"], SCORES["fallback"]) + requests.score_luck
    return Served(primary_ms, by_primary, requests.fails, waits_ms, scores.clip(0, 1))


def wander(at_s: np.ndarray, memory_s: float, rng: np.random.Generator) -> np.ndarray:
    """A walk with mean 0 and standard deviation 1 that forgets where it was in about `memory_s`."""
    step_s, kept = memory_s / 20, np.exp(-1 / 20)
    walk = rng.normal(size=int(at_s.max(initial=0) / step_s) + 2)
    for i in range(1, len(walk)):
        walk[i] = kept * walk[i - 1] + np.sqrt(1 - kept**2) * walk[i]
    return np.interp(at_s, step_s * np.arange(len(walk)), walk)


def _arrivals(
    world: World, seconds: float, hour: float, rng: np.random.Generator, data: Path | None
) -> tuple[np.ndarray, np.ndarray]:
    if world.azure_arrivals and data:
        gaps = recorded.azure_gaps_s(data)
        at_s = np.resize(np.roll(gaps, rng.integers(len(gaps))), int((seconds / gaps.sum() + 1) * len(gaps))).cumsum()
        return (at_s := at_s[at_s < seconds]), np.arange(len(at_s))
    # Conversations that began before the start are under way at it.
    early_s = 20 * (world.turns - 1)
    peak = world.per_s / world.turns * (1 + world.daily)
    starts = np.sort(rng.uniform(-early_s, seconds, rng.poisson(peak * (seconds + early_s))))
    rate = (1 + world.daily * np.sin(2 * np.pi * (starts + hour) / DAY_S)) / (1 + world.daily)
    starts = starts[rng.random(len(starts)) < rate]
    pauses = rng.exponential(10, (len(starts), world.turns)) * (np.arange(world.turns) > 0)
    at_s = (starts[:, None] + pauses.cumsum(axis=1)).ravel()
    order = np.argsort(at_s, kind="stable")
    order = order[(at_s[order] >= 0) & (at_s[order] < seconds)]
    return at_s[order], order // world.turns


def spells(at_s: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    if not share:
        return np.zeros(len(at_s), bool)
    pairs = int(at_s.max(initial=0) * share / 10) + 20
    ends = (rng.exponential(20, (pairs, 2)) * ((1 - share) / share, 1)).cumsum()
    return np.searchsorted(ends, at_s) % 2 == 1


def _queued(requests: Requests, deadlines_ms: np.ndarray, slots: int) -> np.ndarray:
    free_ms, took = [0.0] * slots, []
    for at_ms, needs_ms, deadline_ms in zip(
        (1000 * requests.at_s).tolist(), requests.needs_ms.tolist(), deadlines_ms.tolist(), strict=True
    ):
        begins = max(at_ms, free_ms[0])
        took.append(begins + needs_ms - at_ms)
        if begins < at_ms + deadline_ms:
            heapq.heapreplace(free_ms, min(begins + needs_ms, at_ms + deadline_ms))
    return np.array(took)
