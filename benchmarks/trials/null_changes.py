"""How often a change that does nothing is said to have done something."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.support import worlds
from benchmarks.support.worlds import Requests, Served, World
from benchmarks.trials.traffic import Traffic, assigned
from breakerboard._concurrency.clock import SYSTEM
from breakerboard._policies.breaker import Breaker, BreakerSettings
from breakerboard._settings import LiveSettings
from insights.impact import before_after, control_group, verdicts
from insights.impact.before_after import BeforeAndAfter
from insights.impact.regression import find_regression
from insights.impact.verdicts import Impact, Measure, Sides
from model.changes.change import GuardBounds
from model.config.services import ServiceSettings

DEADLINE_MS = 900
SHARE = 0.1
GUARD = GuardBounds(900, 0.02, 0.25, 0.05)
SETTINGS = ServiceSettings()
MOVED = ("helped", "harmed", "mixed")
# Requests come from a few keys that differ, or the primary has outages that trip each arm's breaker.
TENANTS, OUTAGES = World("30 tenants", drift=0.05), World("outages with breakers")
WORLDS = (*worlds.WORLDS, TENANTS, OUTAGES)


def measures(sides: Sides) -> list[Measure]:
    return verdicts.measures(sides, None, "primary", SETTINGS)


def trial_verdict(world: World, rng: np.random.Generator, data: Path | None, seconds: int = 3600) -> Impact:
    """The first that says it did something, in a look every 10 s, or else the last."""
    requests = worlds.draw(world, seconds, rng, data)
    if world is TENANTS:
        key = rng.choice(30, len(requests), p=(sizes := 1 / np.arange(1, 31)) / sizes.sum())
        requests = replace(requests, key=key, needs_ms=requests.needs_ms * rng.lognormal(0, 0.2, 30)[key])
    arms = assigned(requests, SHARE, rng, by_key=world.turns > 1 or world is TENANTS)
    served = worlds.serve(world, requests, DEADLINE_MS)
    if world is OUTAGES:
        served, arms["found_open"] = _through_breakers(requests, served, arms["is_tried"], rng)
    traffic = Traffic.of(requests, served, rng, **arms)
    for now_s in range(10, seconds + 1, 10):
        # Blocks only ever widen the bounds, so most looks can do without them.
        if now_s == seconds or control_group.result(measures(traffic.arms(0, now_s, blocks=False)))[0] in MOVED:
            result = control_group.result(measures(traffic.arms(0, now_s)))[0]
            if result in MOVED:
                break
    return result


def before_and_after(world: World, rng: np.random.Generator, data: Path | None) -> tuple[bool, bool]:
    """Whether it was said to have done something, and whether its guard undid it, in a look every minute for 15."""
    requests = worlds.draw(world, 1800, rng, data)
    traffic = Traffic.of(requests, worlds.serve(world, requests, DEADLINE_MS), rng)
    looks = [BeforeAndAfter(*traffic.periods((0, 900), (900, now_s))) for now_s in range(960, 1801, 60)]
    return (
        any(before_after.result(measures(sides))[0] in MOVED for sides in looks),
        any(find_regression(sides, GUARD, "primary", SETTINGS) for sides in looks),
    )


def _through_breakers(
    requests: Requests, served: Served, is_tried: np.ndarray, rng: np.random.Generator
) -> tuple[Served, np.ndarray]:
    """The primary fails at once in spells of some 20 s, for a twentieth of the time. The breakers are the SDK's."""
    is_down, found_open = worlds.spells(requests.at_s, 0.05, rng), np.zeros(len(requests), bool)
    breakers = [Breaker("primary", BreakerSettings(), LiveSettings(SYSTEM), lambda *_: None) for _ in range(2)]
    for at, (now, arm) in enumerate(zip(requests.at_s.tolist(), is_tried.tolist(), strict=True)):
        if isinstance(permit := breakers[arm].admit(now, now + 1), str):
            found_open[at] = True
        else:
            breakers[arm].record(permit, "error" if is_down[at] else None if served.by_primary[at] else "deadline", now)
    is_lost = is_down | found_open
    by_primary = served.by_primary & ~is_lost
    scores = np.where(by_primary, worlds.SCORES["primary"], worlds.SCORES["fallback"]) + requests.score_luck
    waits_ms = np.where(is_lost, requests.fallback_ms, served.waits_ms)
    return replace(served, by_primary=by_primary, waits_ms=waits_ms, scores=scores.clip(0, 1)), found_open
