"""The leader's looks at one simulated service: its rules, and what `lifecycle` makes of their results.

A month has half a million looks. So a rule is not run while it has no alert and a quick sum shows that it can find
nothing. tests/benchmarks checks that this changes no alert.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache

import numpy as np

from benchmarks.alerts.rollups import DAY_MS, HOUR_MS, MINUTE_MS, SimulatedRollups
from insights.alerts import burn_rate, lifecycle, quality, traffic
from insights.alerts.rule_results import Fired, RuleResult
from insights.quality.score_watch import BASELINE, watch
from insights.slo.objectives import Objective, applying, counts
from insights.traffic.bad_requests import BadCount, BadRequests
from model.alerts import Alert
from model.config.services import ServiceSettings
from model.rollups.tally import Metric, Tally
from model.rollups.timeline import History
from model.times import from_ms, to_ms

LOOK_MS = 5000
_DAY = timedelta(days=1)
_ON_SCORES = ("quality_drop", "quality_floor", "scores_stopped")


@dataclass
class Looks:
    rollups: SimulatedRollups
    settings: ServiceSettings = field(default_factory=ServiceSettings)
    skips: bool = True
    # Each alert when it fired as critical, or turned so.
    critical: list[Alert] = field(default_factory=list)
    # When a receiver of critical alerts was paged: those of them that came while no other was firing.
    pages: list[Alert] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    _counted: dict[str, dict[Tally, BadCount]] = field(default_factory=dict)

    def at_scores(self, times_ms: Iterable[int]) -> None:
        """Runs the rules on scores."""
        for now_ms in times_ms:
            if self._is_worth_watching(now_ms):
                self._advance([*self._on_scores(now_ms)], now_ms)

    def at_everything(self, start_ms: int, end_ms: int, scores_every_ms: int, every_ms: int = LOOK_MS) -> Iterator[int]:
        """Runs every rule that traffic can make page, and gives the time of each look that it made.

        A rule on traffic runs only once in `every_ms` while its share stays high and nothing fires.
        """
        times_ms = np.arange(start_ms, end_ms, LOOK_MS)
        objectives = applying(self.settings, "primary", None)
        possible = self._may_fire(objectives, times_ms)
        is_due = times_ms % scores_every_ms == 0
        high = np.array([*possible.values()])
        is_same = np.append(False, (high[:, 1:] == high[:, :-1]).all(axis=0))
        can_wait = is_same & (times_ms % every_ms > 0)
        for index, is_wanted in enumerate((is_due | np.any([*possible.values()], axis=0)).tolist()):
            unended = {each.rule for each in self.alerts if not each.ended_at}
            if not (is_wanted or unended):
                continue
            if can_wait[index] and not any(each.is_firing for each in self.alerts):
                continue
            now_ms = start_ms + index * LOOK_MS
            rules = {rule for rule, may in possible.items() if may[index] or rule in unended}
            results = [*filter(None, self._on_traffic(objectives, rules, now_ms))] if rules else []
            is_watched = is_due[index] and self._is_worth_watching(now_ms)
            if rules or is_watched:
                results += self._on_scores(now_ms) if is_watched else ()
                self._advance(results, now_ms, unread=() if is_watched else _ON_SCORES)
                yield now_ms

    @property
    def _fired(self) -> Fired:
        return {each.key: each for each in self.alerts if each.fired_at}

    def _advance(self, results: list[RuleResult], now_ms: int, unread: tuple[str, ...] = ()) -> None:
        now = from_ms(now_ms)
        kept = [each for each in self.alerts if not each.ended_at or now - each.ended_at < BASELINE]
        aside = [each for each in kept if each.rule in unread]
        before = _critical(kept)
        moved = lifecycle.advance("rag", [each for each in kept if each.rule not in unread], results, (), now)
        self.alerts = sorted((*aside, *moved), key=lambda each: each.noticed_at)
        new = [each for key, each in _critical(self.alerts).items() if key not in before]
        self.critical += new
        self.pages += [] if before else new[:1]

    def _is_worth_watching(self, now_ms: int) -> bool:
        if not self.skips or any(each.rule in _ON_SCORES and not each.ended_at for each in self.alerts):
            return True
        for scores in self.rollups.scores:
            score, series = self.settings.score(scores.name), scores.series(now_ms, BASELINE)
            floor = score.floor_of(scores.path)
            starts = {None, *(each.clear_since for each in self._fired.values() if each.path == scores.path)}
            for start in starts if series else ():
                if series.drop(score.min_drop, start) or (floor is not None and series.under(floor, start)):
                    return True
        return False

    def _on_scores(self, now_ms: int) -> Iterator[RuleResult]:
        now, past = from_ms(now_ms), self.rollups.history(now_ms, BASELINE)
        watches = watch(past, self.settings, self.alerts, now, self.rollups.groups)
        return quality.watched(watches, self.settings, (), self._fired, now)

    def _on_traffic(self, objectives: list[Objective], rules: set[str], now_ms: int) -> Iterator[RuleResult | None]:
        now, past = from_ms(now_ms), self.rollups.history(now_ms, _DAY)
        settings, fired = self.settings.alerts, self._fired
        for objective in objectives:
            has_share = objective.path is not None and "fallback_share" in rules
            if objective.name in rules or has_share:
                shares = self._shares(objective, past, now)
                if objective.name in rules:
                    yield burn_rate.burning(objective, shares, settings, fired, self.alerts)
                if has_share:
                    yield traffic.fallback_share("primary", shares, settings, fired, self.alerts)
        if "service_silent" in rules:
            yield traffic.service_silent(past, (), settings, fired, now)

    def _shares(self, objective: Objective, past: History, now: datetime) -> BadRequests:
        tallies = [step.tally for step in past.steps]
        if objective.name == "above_floor":  # a step's count depends on its neighbours
            return BadRequests(past.steps, counts(objective, tallies, past.origin, self.settings), now)
        known = self._counted.get(objective.name, {})
        self._counted[objective.name] = found = {
            each: known.get(each) or counts(objective, [each], past.origin, self.settings)[0] for each in tallies
        }
        return BadRequests(past.steps, [*found.values()], now)

    def _may_fire(self, objectives: list[Objective], times_ms: np.ndarray) -> dict[str, np.ndarray]:
        """By rule, the looks that may lead to an alert. For that a share has to stay over a threshold for 20 s."""
        events, settings = self.rollups.events, self.settings.alerts
        failed = [each.times_ms for each in events if each.metric is Metric.FAILED]
        answers = {each.path: each.times_ms for each in events if each.metric is Metric.ANSWERED}
        ticks_ms = np.arange(0, times_ms[-1] + LOOK_MS, LOOK_MS)

        def running(parts: list[np.ndarray]) -> np.ndarray:
            return np.sum([each.searchsorted(ticks_ms) for each in parts], axis=0)

        requests, looks = running([*failed, *answers.values()]), times_ms // LOOK_MS

        def step_of(instants_ms: np.ndarray) -> np.ndarray:
            """The tick at which the step that holds each instant begins."""
            starts_ms = instants_ms // HOUR_MS * HOUR_MS
            for width_ms, coarser_ms, reach_ms in _LADDER:
                is_within = instants_ms >= (times_ms - reach_ms) // coarser_ms * coarser_ms
                starts_ms = np.where(is_within, instants_ms // width_ms * width_ms, starts_ms)
            return starts_ms.clip(0) // LOOK_MS

        @cache
        def first(window: timedelta, at_least: int = 0) -> np.ndarray:
            instants_ms = times_ms - window // timedelta(milliseconds=1)
            enough_ms = (requests.searchsorted(requests[looks] - at_least, "right") - 1) * LOOK_MS
            return step_of(np.minimum(instants_ms, enough_ms))

        def is_over(bad: np.ndarray, since: np.ndarray, limit: float, deviations: float = 0) -> np.ndarray:
            count = requests[looks] - requests[since]
            noise = deviations * np.sqrt(count * limit * (1 - limit))
            return np.asarray(bad[looks] - bad[since] >= limit * count + noise - 1e-6)

        off_primary, limit = running([*failed, answers["fallback"]]), settings.fallback_share
        is_high = is_over(off_primary, first(timedelta(minutes=1), settings.min_requests), limit, 2)
        possible = {"fallback_share": is_high & is_over(off_primary, first(timedelta(seconds=10)), limit, -2)}
        for objective in objectives:
            bad = running(failed) if objective.name == "answered" else off_primary
            if objective.wait_ms:
                waits = (each for each in events if each.metric is Metric.WAIT)
                bad = running([*failed, *(each.times_ms[each.values > 0.98 * objective.wait_ms] for each in waits)])
            rows = [
                is_over(bad, first(row.long), limit, 2) & is_over(bad, first(_NEWEST, settings.min_requests), limit)
                for row, limit in burn_rate.thresholds(objective)
            ]
            possible[objective.name] = np.any(rows, axis=0)
        # With no requests a pending alert waits on.
        is_idle = requests[looks] == requests[first(_NEWEST)]
        possible = {rule: _lasting(may | is_idle) & may & ~is_idle for rule, may in possible.items()}
        possible["service_silent"] = requests[looks] == requests[first(settings.silent_after - timedelta(minutes=1))]
        return {rule: may | (not self.skips) for rule, may in possible.items()}


def _lasting(holds: np.ndarray) -> np.ndarray:
    """The looks that are among five in a row at which it holds."""
    five = np.ones(5, int)
    return np.convolve(np.convolve(holds, five, "valid") == len(five), five) > 0


_NEWEST = timedelta(minutes=2)
# As in `store.rollups.history`: the width of a step, that of the next wider one, and how far back it is used.
_LADDER = (
    (10 * MINUTE_MS, HOUR_MS, 6 * HOUR_MS),
    (MINUTE_MS, 10 * MINUTE_MS, HOUR_MS),
    (10_000, MINUTE_MS, 5 * MINUTE_MS),
)


def _critical(alerts: list[Alert]) -> dict[object, Alert]:
    return {each.key: each for each in alerts if each.is_firing and each.severity == "critical"}


def day_of(alert: Alert) -> float:
    assert alert.fired_at
    return to_ms(alert.fired_at) / DAY_MS
