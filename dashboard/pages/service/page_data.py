"""What the sections of the Service page share: one reading of the store, and how to chart it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import timedelta

import streamlit as st
from markupsafe import Markup
from streamlit.delta_generator import DeltaGenerator

from dashboard.ui import chart, colors, markup
from dashboard.ui.chart import Mark, Series
from dashboard.visit import Visit
from insights.traffic.series import Trends, Values
from insights.traffic.summary import Summary
from model.cached import cached_property
from model.records import Origin
from model.rollups.tally import Tally
from model.times import Range
from queries import events
from queries.service import ServiceView

_DAY = timedelta(days=1)


class PageData:
    def __init__(self, visit: Visit, view: ServiceView) -> None:
        self.visit = visit
        self.view = view
        self.range = visit.selection.range(view.now)
        self.summary = view.summary(self.range)
        self.trends = Trends(view.timeline(self.range, detail=True), view.now)
        # Counters of calls to each backend cannot tell which calls belong to one request.
        self.has_shares = self.trends.timeline.origin is not Origin.ATTEMPT_COUNTERS
        self.paths = list(self.summary.paths)

    @cached_property
    def details(self) -> Tally:
        return self.view.totals(self.range, detail=True).tally

    @cached_property
    def summary_yesterday(self) -> Summary | None:
        return self.view.summary(self._yesterday) if self.visit.selection.compare else None

    @cached_property
    def _trends_yesterday(self) -> Trends:
        return Trends(self.view.timeline(self._yesterday), self.view.now)

    @property
    def _yesterday(self) -> Range:
        return Range(self.range.start - _DAY, self.range.end - _DAY)

    @cached_property
    def marks(self) -> list[Mark]:
        found = events.events(self.view, self.trends.timeline.range)
        return [Mark(event.kind, event.text, event.start, event.end) for event in found]

    def color(self, path: str) -> str:
        return colors.path_color(self.view.chain.paths, path)

    def named(self, path: str) -> Markup:
        return markup.swatch(self.color(path), path)

    def requests_url(self, **filters: str) -> str | None:
        """None where the traffic comes from counters, which have no requests behind them."""
        return None if self.summary.estimated else self.visit.link("requests", filters)

    def linked(self, text: str, **filters: str) -> str:
        url = self.requests_url(**filters)
        return markup.link(url, text) if url else text

    def yesterday(self, name: str, measure: Callable[[Trends], Values]) -> list[Series]:
        """One dotted line while comparing, and else none."""
        if not self.visit.selection.compare:
            return []
        values = self.trends.laid_over(self._trends_yesterday, measure(self._trends_yesterday), _DAY)
        return [Series(f"{name} yesterday", values, chart.INK, dash="dot")]

    def setting(self, label: str, name: str, target: str = "") -> list[Series]:
        """One dashed line if the setting had a value, and else none."""
        timeline = self.trends.timeline
        ends = [min(start + timeline.step, self.view.now) for start in timeline.times]
        values = events.setting_over_time(self.view, name, target, ends)
        line = Series(label, values, chart.INK, dash="dash", width=1.25, stepped=True)
        return [line] if any(value is not None for value in values) else []

    def chart(
        self,
        title: str,
        series: Sequence[Series],
        unit: str,
        *,
        note: str = "",
        height: int = 180,
        from_zero: bool = True,
        **filters: str,
    ) -> None:
        """`filters` narrow the requests that a click on the chart leads to."""
        timeline = self.trends.timeline
        steps = chart.Steps(timeline.range, timeline.step, self.visit.zone, self.requests_url(**filters))
        chart.over_time(
            title, steps, series, unit=unit, note=note, marks=self.marks, height=height, from_zero=from_zero
        )


def side_by_side() -> DeltaGenerator:
    return st.grid(2, min_column_width=420)
