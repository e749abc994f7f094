"""Autopilot's own rules at the controls of a simulated service, beside a fixed deadline and the best in hindsight."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.support import worlds
from benchmarks.support.worlds import Requests, World
from benchmarks.trials.traffic import Traffic, assigned
from insights.autopilot import moves
from insights.autopilot.goal import FALLBACK_WORTH, Goal
from insights.autopilot.moves import AutopilotMove
from insights.impact.before_after import ComparedPeriod
from insights.impact.control_group import Arms
from model.changes.change import AUTOPILOT, AutopilotSettings, Change
from model.changes.config_state import ConfigState
from model.times import Range, from_ms, to_ms

SHORT_MS, MIN_MS, MAX_MS = 800, 600, 1500
# What a caller may wait. A deadline over 1,000 ms saves some calls, and makes the fallback late for the rest.
LIMIT_MS = 1300
# In these a longer deadline always helps the requests that have it, at the cost of all others.
WORLDS = (*worlds.WORLDS, World("overloaded queue", slots=3), World("daily cycle at a queue", slots=4, daily=0.6))
HINDSIGHT_MS = range(MIN_MS, MAX_MS + 1, 50)
# The server looks every 30 s. Fewer looks make autopilot a little slower, and the simulation much quicker.
_LOOK_S = 300
# Each stretch is served from a little before its start, so that a queue does not begin empty.
_WARM_UP_S = 20


@dataclass(frozen=True)
class Week:
    """Each share is of good answers in time."""

    fixed_ms: float
    autopilot: float
    fixed: float
    hindsight: float
    promotions: int
    trials: int


@dataclass
class _Service:
    goal: Goal
    log: list[Change]
    code_ms: float
    live_ms: float
    stretches: list[Traffic] = field(default_factory=list)
    now_s: float = 0
    longest_ms: float = MAX_MS

    def outage(self) -> str | None:
        return "requests fail" if (failed := self.stretches[-1].failed).sum() >= 0.1 * len(failed) > 2 else None

    def requests(self, range_: Range) -> float:
        first, last = (max(0, int(_seconds(at) // _LOOK_S)) for at in (range_.start, range_.end))
        return sum(len(each.at_s) for each in self.stretches[first:last])

    def periods(self, *ranges: Range) -> list[ComparedPeriod]:
        spans_s = [(_seconds(each.start), _seconds(each.end)) for each in ranges]
        parts = {at for start, end in spans_s for at in range(max(0, int(start // _LOOK_S)), int(end // _LOOK_S))}
        return Traffic.joined([self.stretches[at] for at in sorted(parts)]).periods(*spans_s, latencies=True)

    def arms(self, trial: Change) -> Arms:
        return self._since(_seconds(trial.time)).arms(_seconds(trial.time), self.now_s)

    def _since(self, start_s: float) -> Traffic:
        return Traffic.joined(self.stretches[max(0, int(start_s // _LOOK_S)) :])

    def make(self, move: AutopilotMove) -> None:
        fields: dict[str, Any] = {"kind": "deadline", "value": move.deadline_ms, "share": moves.TRIAL_SHARE}
        if move.version is None:
            fields["expires_at"] = from_ms(round(1000 * self.now_s)) + 2 * moves.LONGEST_TRIAL
        elif move.action == "promote":
            fields = {"kind": "promote", "value": self.log[move.version - 1].value, "promotes": move.version}
        else:
            fields = {"kind": "undo", "undoes": move.version, "share": self.log[move.version - 1].share}
        self.log.append(_entry(len(self.log) + 1, self.now_s, name="deadline_ms", by_autopilot=True, **fields))


def run(world: World, rng: np.random.Generator, data: Path | None, hours: int = 168) -> list[Week]:
    """Once from a deadline that is too short, and once from the best fixed one, which leaves little to gain."""
    requests = worlds.draw(world, hours * 3600, rng, data)
    by_hour = {ms: _by_hour(world, requests, ms) / len(requests) for ms in HINDSIGHT_MS}
    hindsight, weeks = np.max([*by_hour.values()], axis=0).sum(), []
    for fixed_ms in (SHORT_MS, max(by_hour, key=lambda ms: by_hour[ms].sum())):
        share, log = _on_autopilot(world, requests, fixed_ms, hours, rng)
        promotions, trials = sum(each.promotes is not None for each in log), sum(each.is_trial for each in log)
        weeks.append(Week(fixed_ms, share, by_hour[fixed_ms].sum(), hindsight, promotions, trials))
    return weeks


def _on_autopilot(
    world: World, requests: Requests, fixed_ms: float, hours: int, rng: np.random.Generator
) -> tuple[float, list[Change]]:
    armed = _entry(1, 0, kind="autopilot", name=AUTOPILOT, autopilot=AutopilotSettings("apply", MIN_MS, MAX_MS))
    service, good = _Service(Goal("primary", ["fallback"], LIMIT_MS), [armed], fixed_ms, fixed_ms), 0.0
    state = ConfigState(service.log)
    for start_s in range(0, hours * 3600, _LOOK_S):
        part, trial = requests.between(start_s - _WARM_UP_S, start_s + _LOOK_S), state.trial(from_ms(1000 * start_s))
        arms = assigned(part, moves.TRIAL_SHARE if trial else 0, rng, by_key=world.turns > 1)
        served = worlds.serve(world, part, np.where(arms["is_tried"], trial.value if trial else 0, service.live_ms))
        service.now_s, now = start_s + _LOOK_S, from_ms(1000 * (start_s + _LOOK_S))
        service.stretches.append(stretch := Traffic.of(part, served, rng, **arms).between(start_s, service.now_s))
        good += _worth(stretch).sum()
        if (move := moves.next_move(state, service, now)).action != "wait":
            service.make(move)
            state = ConfigState(service.log)
            service.live_ms = float(state.value("deadline_ms", "primary", now) or fixed_ms)
    return good / len(requests), service.log


def _by_hour(world: World, requests: Requests, deadline_ms: float) -> np.ndarray:
    return np.bincount((requests.at_s // 3600).astype(int), _worth(worlds.serve(world, requests, deadline_ms)))


def _worth(served: worlds.Served | Traffic) -> np.ndarray:
    return (~served.failed & (served.waits_ms <= LIMIT_MS)) * np.where(served.by_primary, 1, FALLBACK_WORTH)


def _entry(version: int, at_s: float, **fields: Any) -> Change:
    time = from_ms(round(1000 * at_s))
    return Change(
        service="", version=version, fingerprint="", target="primary", actor="", reason="", time=time, **fields
    )


def _seconds(instant: datetime) -> float:
    return to_ms(instant) / 1000
