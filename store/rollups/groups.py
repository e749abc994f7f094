"""A range's traffic, split by the values of labels. Raises `RawRowsNeeded` as `Slicer` does."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from sqlmodel import Session

from breakerboard._protocol.trials import KEYS_LABEL
from model.labels import OTHER, LabelValues, Where
from model.records import Origin
from model.rollups import tiers
from model.rollups.tally import Tally
from model.rollups.timeline import Timeline, Totals
from model.times import Range, to_ms
from store.engine import key_values
from store.labels.reading import CellsByStep
from store.rollups import ranges
from store.rollups.slices import Slicer, requests_in


@dataclass(frozen=True, slots=True)
class GroupReader:
    session: Session
    service: str
    prefer: str | None
    where: Where

    def tallies(
        self, range_: Range, origin: Origin, names: Collection[str] | None, *, waits: bool
    ) -> dict[str, dict[str, Tally]]:
        _, _, slicer = self._as_one_step(range_, origin)
        found = replace(slicer, detail=True, waits=waits).groups(self.where, names)
        return {name: {value: _tally(steps) for value, steps in groups.items()} for name, groups in found.items()}

    def totals(self, range_: Range, name: str) -> dict[str, Totals]:
        used, origin, slicer = self._as_one_step(range_)
        groups = replace(slicer, latencies=True).groups(self.where, [name])[name]
        return {value: Totals(used, origin, _tally(groups[value])) for value in _busiest_first(groups)}

    def timelines(
        self,
        range_: Range,
        name: str,
        points: int,
        only: Collection[str] | None,
        origin: Origin | None,
        *,
        latencies: bool,
    ) -> dict[str, Timeline]:
        horizons = key_values.horizons(self.session)
        used = tiers.snapped(range_, horizons)
        step_s = tiers.round_step(used, horizons, points)
        spans, starts_ms = tiers.cover(used, step_s), tiers.step_starts(used, step_s)
        origin, slicer = ranges.slicer(self.session, self.service, spans, starts_ms, self.prefer, origin=origin)
        groups = replace(slicer, detail=True, latencies=latencies).groups(self.where, [name], only)[name]
        return {each: ranges.in_steps(used, origin, step_s, [*groups[each].items()]) for each in _busiest_first(groups)}

    def labels(self, range_: Range) -> dict[str, LabelValues]:
        _, _, slicer = self._as_one_step(range_)
        found = {}
        for name, groups in sorted(replace(slicer, waits=False).groups(self.where, None).items()):
            values = {value: count for value, count in _busiest_first(groups).items() if count}
            if values and name != KEYS_LABEL:
                # An app may itself send that value.
                census = slicer.rollups.census([name])[name] if OTHER in values else None
                found[name] = LabelValues(values, census is not None and (census.has_overflow or census.is_crowded))
        return found

    def may_miscount(self, range_: Range, name: str, value: str) -> bool:
        return self._as_one_step(range_)[2].rollups.may_miscount(name, value)

    def has_counted(self, range_: Range, name: str, value: str | None) -> bool:
        return self._as_one_step(range_)[2].rollups.has_counted(name, value)

    def _as_one_step(self, range_: Range, origin: Origin | None = None) -> tuple[Range, Origin | None, Slicer]:
        used = ranges.snapped(self.session, range_)
        spans, starts_ms = tiers.cover(used), [to_ms(used.start)]
        return used, *ranges.slicer(self.session, self.service, spans, starts_ms, self.prefer, origin=origin)


def _tally(steps: CellsByStep) -> Tally:
    return Tally(cell for cells in steps.values() for cell in cells)


def _busiest_first(groups: dict[str, CellsByStep]) -> dict[str, int]:
    requests = {value: round(requests_in(steps)) for value, steps in groups.items()}
    return dict(sorted(requests.items(), key=lambda each: (-each[1], each[0])))
