"""What a rollup holds: for each metric, path, name and detail, a count with its sums and perhaps a histogram."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain
from typing import Literal

from msgspec import Struct

from model.rollups.histogram import Histogram


class Metric(IntEnum):
    """The numbers are part of the store's format. Those from 20 up are kept apart, and read only when asked for."""

    # Requests that a path answered, with that attempt's latency. From counters there is no histogram.
    ANSWERED = 1
    # The same requests, with what the caller waited.
    WAIT = 2
    # Requests with no answer, with what the caller waited. Path and name are the last attempt's path and cause.
    # The detail is the first path, if the request skipped it on purpose.
    FAILED = 3
    # Attempts with no answer, with the time they took. The name is the cause, and the detail the error.
    MISS = 4
    # The name is the score's name.
    SCORE = 5
    # Latency known only as a count in an outside system's bucket. The name is "LOW_MS:HIGH_MS"; the top may be inf.
    COARSE_LATENCY = 6
    # Of the answered and failed requests, those whose first path the app chose, which is the detail. Path and name
    # are the last attempt's path and cause.
    CHOSEN = 7
    # The misses that lost a hedge again, by the name "overtaken" if a later path won. If an earlier one did, the
    # name is "unused" for a call that had its answer by then, and "cut" for one that had not.
    CANCELLED = 8
    # Model calls with their nano-dollars, their tokens, and the attempts whose cost can be told. See model/cost/cells.
    COST = 15
    USAGE = 16
    ACCOUNTED = 17

    # Stages that really ran, however they ended, with their latency. The name is the stage.
    STAGE = 20
    # Stages that failed or were skipped. The name is the stage, and the detail the cause.
    STAGE_MISS = 21
    # Tries that were followed by another. The name is their attempt's cause, "" if it answered, and the detail the
    # error. `total` counts the attempts, each under its first error. Release 0.1.0 wrote neither name nor total.
    RETRY = 22
    # Attempts that used tokens; `total` is how many.
    TOKENS = 23
    FIRST_CHUNK = 24
    # Requests by load level, which is the name.
    LEVEL = 25
    # Cut-off calls left to finish, and shadow calls, with their latency. The name is the cause, "" for an answer.
    LATE = 26
    SHADOW = 27
    SHADOW_SCORE = 28
    # Health check results, with their latency. The name is the check, and the detail its status.
    CHECK = 29
    # Stages that ended in an error. The name is the stage, and the detail the error.
    STAGE_ERROR = 30

    @property
    def is_detail(self) -> bool:
        return self >= Metric.STAGE


# What callers waited. Of all histograms, only these are kept for each value of a label.
WAITS = (Metric.WAIT, Metric.FAILED)

# Each request is in one cell of these.
REQUESTS = frozenset({Metric.ANSWERED, Metric.FAILED})

SeriesKey = tuple[int, str, str, str]  # metric, path, name, detail


class Cell(Struct, array_like=True, gc=False):
    """The stored form of one series in one time bucket. New fields go at the end, with a default."""

    metric: int
    path: str
    name: str
    detail: str
    count: float
    total: float = 0
    squares: float = 0
    low: float | None = None
    high: float | None = None
    histogram: bytes = b""
    # What an import adds is never merged with other numbers, so that it can be dropped again.
    import_id: int = 0


@dataclass(frozen=True, slots=True)
class Stat:
    """Cells added up. A replaced score leaves the sums exact, but may leave `low` and `high` wider than they are."""

    count: float = 0
    total: float = 0
    squares: float = 0
    low: float | None = None
    high: float | None = None
    histogram: Histogram = Histogram()  # noqa: RUF009 - immutable

    @classmethod
    def of(cls, cells: Iterable[Cell]) -> Stat:
        count = total = squares = 0.0
        ends: list[float] = []
        blobs = []
        for cell in cells:
            count += cell.count
            total += cell.total
            squares += cell.squares
            blobs.append(cell.histogram)
            if cell.low is not None and cell.high is not None:
                ends += cell.low, cell.high
        return cls(count, total, squares, min(ends, default=None), max(ends, default=None), Histogram(b"".join(blobs)))

    @property
    def mean(self) -> float | None:
        return self.total / self.count if self.count > 0 else None

    @property
    def variance(self) -> float | None:
        """The sample variance."""
        return max(0, self.squares - self.total**2 / self.count) / (self.count - 1) if self.count > 1 else None


class Tally:
    """The cells of some span of time. A filter that is left out matches everything."""

    def __init__(self, cells: Iterable[Cell] = ()) -> None:
        self._cells: dict[int, list[Cell]] = defaultdict(list)
        for cell in cells:
            self._cells[cell.metric].append(cell)

    @classmethod
    def joined(cls, tallies: Iterable[Tally]) -> Tally:
        whole = cls()
        for tally in tallies:
            for metric, cells in tally._cells.items():
                whole._cells[metric] += cells
        return whole

    def __bool__(self) -> bool:
        return bool(self._cells)

    def __len__(self) -> int:
        return sum(map(len, self._cells.values()))

    def __iter__(self) -> Iterator[Cell]:
        return chain.from_iterable(self._cells.values())

    def cells(self, metric: Metric, path: str | None = None, name: str | None = None) -> list[Cell]:
        if metric not in self._cells or (path is None and name is None):
            return [*self._cells.get(metric, ())]
        return [
            cell
            for cell in self._cells.get(metric, ())
            if (path is None or cell.path == path) and (name is None or cell.name == name)
        ]

    def stat(self, metric: Metric, path: str | None = None, name: str | None = None) -> Stat:
        return Stat.of(self.cells(metric, path, name))

    def count(self, metric: Metric, path: str | None = None, name: str | None = None) -> float:
        count = 0.0
        for cell in self._cells.get(metric, ()):
            if (path is None or cell.path == path) and (name is None or cell.name == name):
                count += cell.count
        return count

    def split(
        self, metric: Metric, by: Literal["path", "name", "detail"], path: str | None = None, name: str | None = None
    ) -> dict[str, Stat]:
        groups: dict[str, list[Cell]] = defaultdict(list)
        for cell in self.cells(metric, path, name):
            groups[getattr(cell, by)].append(cell)
        return {name: Stat.of(cells) for name, cells in groups.items()}

    @property
    def paths(self) -> set[str]:
        """Those that requests have tried."""
        return {cell.path for metric in (Metric.ANSWERED, Metric.MISS, Metric.FAILED) for cell in self.cells(metric)}

    @property
    def requests(self) -> float:
        return self.count(Metric.ANSWERED) + self.count(Metric.FAILED)
