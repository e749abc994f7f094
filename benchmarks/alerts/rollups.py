"""What the store would give the rules at any instant of a simulation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from itertools import pairwise

import numpy as np

from insights.stats.drift_test import ScoreSeries
from model.records import Origin
from model.rollups.histogram import Histogram
from model.rollups.tally import Cell, Metric, Tally
from model.rollups.tiers import TIERS
from model.rollups.timeline import History, Step
from model.times import Range, to_ms
from store.rollups import history

MINUTE_MS, HOUR_MS, DAY_MS = 60_000, 3_600_000, 86_400_000
SCORE = "quality"
_KEPT_WHOLE = dict.fromkeys(TIERS, -30 * DAY_MS)
_MS = timedelta(milliseconds=1)


def edges_ms(now_ms: int, reach: timedelta) -> np.ndarray:
    """Those of the steps that the server reads."""
    spans = history.spans(now_ms - reach // _MS, now_ms, _KEPT_WHOLE)
    return np.concatenate([*(np.arange(s.start_ms, s.end_ms, s.tier * 1000) for s in spans), [spans[-1].end_ms]])


@dataclass
class Events:
    """What one cell counts, in time order: requests, with their waits or without, or scores."""

    metric: Metric
    path: str
    name: str
    times_ms: np.ndarray
    values: np.ndarray | None = None

    def between(self, start_ms: int, end_ms: int) -> int:
        return int(self.times_ms.searchsorted(end_ms) - self.times_ms.searchsorted(start_ms))

    def cell(self, start_ms: int, end_ms: int) -> Cell | None:
        first, last = self.times_ms.searchsorted((start_ms, end_ms)).tolist()
        if first == last:
            return None
        cell = Cell(self.metric, self.path, self.name, "", last - first)
        if self.values is not None:
            values = self.values[first:last]
            if self.metric is Metric.WAIT:
                cell.histogram = Histogram.of(values).compacted().blob
            else:
                cell.total, cell.squares = float(values.sum()), float(values @ values)
                cell.low, cell.high = float(values.min()), float(values.max())
        return cell

    def series(self, now_ms: int, reach: timedelta) -> ScoreSeries | None:
        """As the watch makes it from a history, but much sooner."""
        assert self.values is not None
        edges = edges_ms(now_ms, reach)
        places = self.times_ms.searchsorted(np.minimum(edges, now_ms))
        counts = np.diff(places)
        if not (used := counts > 0).any():
            return None
        totals, squares = (np.diff(each[places])[used] for each in self._running)
        values = self.values[places[0] : places[-1]]
        return ScoreSeries(
            edges[:-1][used], edges[1:][used], counts[used].astype(float), totals, squares, values.min(), values.max()
        )

    @cached_property
    def _running(self) -> list[np.ndarray]:
        assert self.values is not None
        return [np.concatenate([[0], np.cumsum(self.values**power)]) for power in (1, 2)]


@dataclass
class SimulatedRollups:
    events: list[Events]
    # The scores once more, by label and value.
    labelled: Mapping[str, Mapping[str, list[Events]]] = field(default_factory=dict)
    _closed: dict[tuple[int, int], Step | None] = field(default_factory=dict)

    @property
    def scores(self) -> list[Events]:
        return [each for each in self.events if each.metric is Metric.SCORE]

    def history(self, now_ms: int, reach: timedelta) -> History:
        *edges, end_ms = edges_ms(now_ms, reach).tolist()
        known = self._closed
        # Those that no look will ask for again are let go.
        self._closed = {span: known[span] if span in known else self._step(*span, now_ms) for span in pairwise(edges)}
        steps = *self._closed.values(), self._step(edges[-1], end_ms, now_ms)
        return History(Origin.RECORDS, [step for step in steps if step])

    def groups(self, range_: Range) -> dict[str, dict[str, Tally]]:
        span = to_ms(range_.start), to_ms(range_.end)
        return {
            label: {value: _tally(events, *span) for value, events in by_value.items()}
            for label, by_value in self.labelled.items()
        }

    def _step(self, start_ms: int, end_ms: int, now_ms: int) -> Step | None:
        tally = _tally(self.events, start_ms, min(end_ms, now_ms))
        return Step(start_ms, end_ms, tally) if tally else None


def _tally(events: list[Events], start_ms: int, end_ms: int) -> Tally:
    return Tally(cell for each in events if (cell := each.cell(start_ms, end_ms)))
