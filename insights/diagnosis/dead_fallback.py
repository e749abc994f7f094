"""Finds a fallback that has stopped answering, which shows in no share until it is needed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from insights.traffic.correlated_errors import shared_errors
from model.causes import FAULTS
from model.rollups.tally import Metric, Tally
from model.rollups.timeline import Timeline

_LEAST_CALLS = 5
# How likely a run of misses may be at the path's earlier rate. A cache misses often, and is not broken for that.
_BY_CHANCE = 0.001


@dataclass(frozen=True, slots=True)
class MissStreak:
    calls: int
    cause: str
    # None if it has not answered in the whole timeline.
    since: datetime | None


def own_calls(tally: Tally, paths: Sequence[str], path: str) -> tuple[float, dict[str, float]]:
    """The path's answers and its faults by cause: with shadow calls, and without the errors that came with requests."""
    faults = {
        cause: tally.count(Metric.MISS, path, cause) + tally.count(Metric.SHADOW, path, cause) for cause in FAULTS
    }
    faults["error"] -= shared_errors(tally, paths)[path]
    return answers(tally, path), faults


def answers(tally: Tally, path: str) -> float:
    return tally.count(Metric.ANSWERED, path) + tally.count(Metric.SHADOW, path, "")


def miss_streak(timeline: Timeline, paths: Sequence[str], path: str) -> MissStreak | None:
    """The path's misses since its last answer, if they are too many for chance. The timeline must have its detail."""
    tallies = timeline.tallies
    first = next((step + 1 for step in reversed(range(len(tallies))) if answers(tallies[step], path)), 0)
    _, faults = own_calls(Tally.joined(tallies[first:]), paths, path)
    calls = sum(faults.values())
    if calls < _LEAST_CALLS:
        return None
    answered, missed = own_calls(Tally.joined(tallies[:first]), paths, path)
    usual = (sum(missed.values()) + 1) / (sum(missed.values()) + answered + 2)
    if usual**calls > _BY_CHANCE:
        return None
    return MissStreak(
        round(calls), max(faults, key=lambda cause: faults[cause]), timeline.times[first] if first else None
    )
