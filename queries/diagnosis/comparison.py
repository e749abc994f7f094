"""Reads what a service is compared with: its own baseline, the same time on earlier days, and its labels' values."""

from __future__ import annotations

from datetime import datetime, timedelta

import numpy as np

from insights.diagnosis.cell_table import CellTable
from insights.diagnosis.moves import Move, RecentPast
from insights.diagnosis.places import Groups, LabelComparisons
from insights.diagnosis.root_cause import IncidentData
from insights.quality.score_watch import BASELINE
from model.cached import cached_property
from model.changes.change import Change
from model.labels import OF_TRIALS
from model.rollups.tiers import floor_to
from model.rollups.timeline import History
from model.times import Range, from_ms, to_ms
from queries.service import ServiceView

REACH = timedelta(hours=24)
_EARLIER_DAYS = (1, 2, 3, 7)
# Labels are searched over each of these times up to now, against the time before both.
SEARCHED, SEARCH_BASELINE = (timedelta(minutes=5), timedelta(minutes=30)), timedelta(hours=3)
# With this many requests for most values, a longer time would find little more.
_ENOUGH_FOR_A_VALUE = 200
_FLEET_SLICE = timedelta(minutes=5)


class Comparer:
    """Each thing is read when first needed, and once. `view.now` is the instant that is judged."""

    def __init__(self, view: ServiceView, history: History) -> None:
        self.view = view
        self.history = history
        self._groups: dict[Range, Groups] = {}
        self._labels: dict[Move, LabelComparisons] = {}
        self._search_baseline: Range | None = None
        # The shortest of the `searches`, once they have been made.
        self.searched = LabelComparisons()
        self._days: dict[Range, CellTable] = {}

    @classmethod
    def of(cls, view: ServiceView) -> Comparer:
        return cls(view, view.history(BASELINE, detail=True))

    @cached_property
    def past(self) -> RecentPast | None:
        return recent_past(self.history, self.view)

    def changes(self, range_: Range) -> list[Change]:
        """Those in force. One that caused trouble is gone by the end of its last step, so the middle counts too."""
        view, end = self.view, min(range_.end, self.view.now)
        instants = end, range_.start + (end - range_.start) / 2
        states = [(view.state.at(at), at) for at in instants]
        tried = [trial for state, at in states if (trial := state.trial(at))]
        return [*tried, *(stack[0] for state, at in states for stack in state.stacks(at).values())]

    def data(self, move: Move) -> IncidentData:
        assert self.past is not None
        view, range_ = self.view, move.during
        changes = self.changes(range_)
        near = (each for each in changes if -timedelta(minutes=10) <= each.time - range_.start <= timedelta(minutes=2))
        before = {each.version: self._value_before(each.name, each.target, each.time) for each in near}
        return IncidentData(self.past.tally(move.settled), view.chain, changes, self.past.tally(move.baseline), before)

    def labels(self, move: Move) -> LabelComparisons:
        """Symptoms of one fault seldom begin in quite the same step, and can share one reading."""
        near = (each for each in self._labels if abs(each.settled.start - move.settled.start) <= move.during.length / 8)
        move = next(near, move)
        if move not in self._labels:
            baseline, searched = move.baseline, self._search_baseline
            during = self._groups_in(move.settled)
            if baseline and searched and baseline.start + baseline.length / 3 <= searched.end <= baseline.end:
                # That one has been read already. But a new release is judged by how it did just before.
                known = self._groups_in(searched)
                is_settled = all({*during.get(each, ())} == {*known.get(each, ())} for each in ("release", "model"))
                baseline = searched if is_settled else baseline
            self._labels[move] = LabelComparisons.of(during, self._groups_in(baseline))
        return self._labels[move]

    def one_fleet(self, move: Move) -> LabelComparisons:
        """Against instances that ran side by side: over a whole baseline, a redeploy counts each under two names."""
        assert move.baseline is not None
        end = _floored(move.baseline.end, 1)
        # A redeploy can double the names in only one of two slices.
        slices = [self._groups_in(Range.last(_FLEET_SLICE, end - ago * _FLEET_SLICE)) for ago in range(2)]
        before = min(slices, key=lambda groups: len(groups.get("instance", ())))
        return LabelComparisons.of(self._groups_in(move.settled), before)

    def searches(self, past: RecentPast) -> list[LabelComparisons]:
        now = past.end
        before = past.move_at(max(_floored(now - SEARCHED[-1], 10), past.start + (now - past.start) / 2)).during.start
        start = max(past.start, _floored(before - SEARCH_BASELINE, 60))
        self._search_baseline = Range(start, before) if before > start else None
        baseline, found = self._groups_in(self._search_baseline), []
        for length, minutes in zip(SEARCHED, (1, 10), strict=True):
            during = Range(max(before, _floored(now - length, minutes)), now)
            found.append(labels := LabelComparisons.of(self._groups_in(during), baseline))
            if all(np.median(each.during.requests) >= _ENOUGH_FOR_A_VALUE for each in labels.values()):
                break
        self.searched = found[0]
        return found

    def earlier_days(self, range_: Range) -> CellTable:
        days = same_time(range_)
        if days[0] not in self._days:
            known = [day for day in days if self.history.steps[0].start_ms <= to_ms(day.start)]
            self._days[days[0]] = CellTable([self.view.totals(day, detail=True).tally for day in known])
        return self._days[days[0]]

    def _groups_in(self, range_: Range | None) -> Groups:
        """Counters have no labels, and rollups hold one label at a time."""
        origin = self.history.origin
        if range_ is None or origin is None or origin.is_estimated or self.view.where:
            return {}
        range_ = next((each for each in self._groups if _is_near(each, range_)), range_)
        if range_ not in self._groups:
            groups = self.view.groups(range_, origin, waits=False)
            self._groups[range_] = {name: values for name, values in groups.items() if name not in OF_TRIALS}
        return self._groups[range_]

    def _value_before(self, name: str, target: str, instant: datetime) -> float | str | None:
        then = instant - timedelta(milliseconds=1)
        value, setting = self.view.state.at(then).value(name, target, then), self.view.config.get((name, target))
        return setting.code_value if value is None and setting else value


def recent_past(history: History, view: ServiceView) -> RecentPast | None:
    steps = [step for step in history.steps if step.end_ms > to_ms(view.now - REACH) and step.tally.requests]
    return RecentPast(steps, view.now, view.chain.primary) if steps else None


def _is_near(one: Range, other: Range) -> bool:
    """Whether one can stand for the other: it is most of it, and has its end, where a release may have come."""
    return other.start <= one.start and one.end == other.end and one.length >= 0.6 * other.length


def same_time(range_: Range) -> list[Range]:
    """On earlier days, in whole minutes: ten at least, and an hour at most."""
    end = range_.end.replace(second=0, microsecond=0) + timedelta(minutes=1)
    length = min(max(range_.length // timedelta(minutes=1) + 1, 10), 60) * timedelta(minutes=1)
    start = min(range_.start.replace(second=0, microsecond=0), end - timedelta(minutes=1))
    start = max(start, end - length)
    return [Range(start - timedelta(days=days), start + length - timedelta(days=days)) for days in _EARLIER_DAYS]


def _floored(instant: datetime, minutes: int) -> datetime:
    """Round edges take the fewest rollups."""
    return from_ms(floor_to(to_ms(instant), 60 * minutes))
