"""Lays out a chart for the report's template to write as SVG.

The report holds no script, so it shows in a ticket's preview and in print, and is small enough to mail.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from itertools import groupby

from model.times import Range

WIDTH, HEIGHT = 920, 220
LEFT, RIGHT, TOP, BOTTOM = 72, 896, 22, 194
_TICKS_S = (10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200, 86_400, 172_800, 604_800, 2_419_200)


@dataclass(frozen=True, slots=True)
class PlotSeries:
    name: str
    color: str
    # One for each step. None is a gap.
    values: Sequence[float | None]


@dataclass(frozen=True, slots=True)
class Shape:
    name: str
    color: str
    outline: str


@dataclass(frozen=True, slots=True)
class Plot:
    title: str
    is_stacked: bool
    shapes: list[Shape]
    # Each is a position and its label.
    y_ticks: list[tuple[float, str]]
    x_ticks: list[tuple[float, str]]
    marks: list[tuple[float, str]]


@dataclass(frozen=True, slots=True)
class Frame:
    """The time axis that all of a report's charts share."""

    range: Range
    zone: tzinfo
    marks: Sequence[tuple[datetime, str]]

    def plot(
        self, title: str, series: Sequence[PlotSeries], write: Callable[[float], str], *, stacked: bool
    ) -> Plot | None:
        """None if there is nothing to draw."""
        series = [each for each in series if any(v if stacked else v is not None for v in each.values)]
        if not series:
            return None
        columns = [
            [value for value in column if value is not None] for column in zip(*(s.values for s in series), strict=True)
        ]
        values = [sum(column) for column in columns] if stacked else [value for column in columns for value in column]
        ticks = _round_ticks(min(0, *values), max(0, *values))

        def y(value: float) -> float:
            return round(BOTTOM - (BOTTOM - TOP) * (value - ticks[0]) / (ticks[-1] - ticks[0]), 1)

        shapes = _bars(series, y) if stacked else [Shape(s.name, s.color, _line(s.values, y)) for s in series]
        marks = [(self._x(at), label) for at, label in self.marks]
        # Labels that would run into the one before are left to the table of changes.
        marks = [(x, label if not i or x - marks[i - 1][0] > 24 else "") for i, (x, label) in enumerate(marks)]
        return Plot(title, stacked, shapes, [(y(tick), write(tick)) for tick in ticks], self._x_ticks(), marks)

    def _x(self, at: datetime) -> float:
        return round(LEFT + (RIGHT - LEFT) * ((at - self.range.start) / self.range.length), 1)

    def _x_ticks(self) -> list[tuple[float, str]]:
        length_s = self.range.length.total_seconds()
        step_s = next((step for step in _TICKS_S if length_s / step <= 8), length_s / 6)
        start = self.range.start.astimezone(self.zone)
        first_s = -(start.timestamp() + (start.utcoffset() or timedelta()).total_seconds()) % step_s
        pattern = "%H:%M:%S" if step_s < 60 else "%H:%M" if length_s <= 86_400 else "%d %b %H:%M"
        pattern = "%d %b %Y" if step_s >= 86_400 else pattern
        times = (self.range.start + timedelta(seconds=first_s + step_s * i) for i in range(9))
        return [(self._x(at), f"{at.astimezone(self.zone):{pattern}}") for at in times if at <= self.range.end]


def _round_ticks(low: float, high: float) -> list[float]:
    span = high - low or 1
    unit = 10 ** math.floor(math.log10(span / 4))
    step = next(unit * factor for factor in (1, 2, 2.5, 5, 10) if span / (unit * factor) <= 4.001)
    first = math.floor(low / step)
    return [step * i for i in range(first, max(first + 1, math.ceil(high / step - 0.001)) + 1)]


def _bars(series: Sequence[PlotSeries], y: Callable[[float], float]) -> list[Shape]:
    below = [0.0] * len(series[0].values)
    edges = [round(LEFT + (RIGHT - LEFT) * step / len(below), 1) for step in range(len(below) + 1)]
    shapes = []
    for each in series:
        bars = []
        for step, value in enumerate(each.values):
            if value:
                bars.append(
                    f"M{edges[step]} {y(below[step])}V{y(below[step] + value)}H{edges[step + 1]}V{y(below[step])}Z"
                )
                below[step] += value
        shapes.append(Shape(each.name, each.color, "".join(bars)))
    return shapes


def _line(values: Sequence[float | None], y: Callable[[float], float]) -> str:
    width, runs = (RIGHT - LEFT) / len(values), []
    for _, run in groupby(enumerate(values), key=lambda pair: pair[1] is None):
        points = [f"{LEFT + width * (step + 0.5):.1f} {y(value)}" for step, value in run if value is not None]
        # With round ends, the last hair's breadth makes a lone point a dot.
        runs += [f"M{'L'.join(points)}h0.01"] if points else []
    return "".join(runs)
