"""What the deadline on the slider would do: the figures, their curves, the recommendation, and the track record."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any, TypeVar

import streamlit as st

from dashboard.change_dialogs import forecast
from dashboard.ui import chart, colors, markup
from insights.whatif.deadline_preview import DeadlinePreview
from insights.whatif.track_record import CheckedFigure
from model import formats
from model.changes.forecasts import Estimate
from queries.service import ServiceView
from queries.whatif.predictions import deadline_preview
from queries.whatif.track_record import track_record

# Gathering the evidence is the slow part, so one gathering serves many moves of the slider.
_KEPT = timedelta(seconds=15)
_T = TypeVar("_T")


def preview(view: ServiceView, path: str) -> DeadlinePreview:
    return _kept(view, f"preview-{view.name}/{path}", lambda: deadline_preview(view, path))


def _kept(view: ServiceView, key: str, load: Callable[[], _T]) -> _T:
    kept: tuple[datetime, int, _T] | None = st.session_state.get(key)
    if kept is None or view.now - kept[0] > _KEPT or kept[1] != view.state.version:
        kept = st.session_state[key] = view.now, view.state.version, load()
    return kept[2]


def draw(view: ServiceView, path: str, deadline_ms: float, move: Callable[[float], None]) -> None:
    known = preview(view, path)
    figures(known, deadline_ms)
    if known.curve:
        _curves(known, deadline_ms)
        _recommendation(known, deadline_ms, move)
    _track_record(view, path)


def _recommendation(known: DeadlinePreview, deadline_ms: float, move: Callable[[float], None]) -> None:
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", wrap=False):
        best, advice = known.recommended, ""
        if best:
            # Where the figures have only bounds, their warning has said this.
            sign = (
                f"{known.queue.why} " if best.is_queued and known.queue and not known.at(deadline_ms).is_queued else ""
            )
            keep = "keep " if best.is_queued or best.trial_ms else ""
            title = f"Recommended: {keep}{formats.latency(best.deadline_ms)}. "
            advice = markup.line(markup.strong(title), sign, best.why)
        rests_on = (
            f"From {formats.counted(known.requests, 'request')} in {formats.duration(known.range.length)}. "
            f"{known.cut_off:,} were cut off, and {known.finished:,} of those were left to finish."
        )
        markup.show(advice, markup.aside(rests_on))
        if best and round(to_ms := best.trial_ms or best.deadline_ms) != deadline_ms:
            label = f"Show {formats.latency(to_ms)}"
            st.button(label, key=f"recommended-{known.path}", size="small", on_click=move, args=(to_ms,))


def _track_record(view: ServiceView, path: str) -> None:
    record = _kept(view, f"track-record-{view.name}/{path}", lambda: track_record(view, path))
    if not record.changes:
        return

    def cell(figure: CheckedFigure, write: Callable[[float | None], str]) -> str:
        actual = (
            markup.badge("warn", f"{write(figure.actual)}, missed") if figure.held is False else write(figure.actual)
        )
        return markup.join((actual, markup.aside(f"predicted {forecast.with_bounds(figure.predicted, write)}")))

    rows = [
        (
            markup.join(
                (
                    formats.latency(each.deadline_ms) if each.deadline_ms else "The code's value",
                    markup.aside(f"v{each.version}, {formats.ago(each.time, view.now)}"),
                )
            ),
            f"{each.requests:,}",
            cell(each.fallback_share, formats.percent),
            cell(each.failed_share, formats.percent),
            cell(each.total_ms_p95, formats.latency),
        )
        for each in record.changes
    ]
    markup.show(markup.line(markup.strong("Track record. "), record.summary))
    with st.expander("Predicted against actual", key=f"track-record-{path}", type="compact"):
        markup.show(markup.table(("Deadline", "Requests", "Fell back", "No answer", "p95 wait"), rows))


def figures(known: DeadlinePreview, deadline_ms: float) -> None:
    if not known.curve:
        told = "No call to this path has been timed lately, so there is nothing to predict from."
        return markup.show(markup.quiet(told))
    then = known.at(deadline_ms)
    now = known.at(known.live_ms) if known.live_ms and known.live_ms != deadline_ms else None
    warnings = (markup.notice("warn", warning) for warning in then.warnings)
    tiles = forecast.tiles(f"Predicted at {formats.latency(deadline_ms)}", then, now)
    return markup.show(tiles, forecast.bill_line(then.bill) if known.live_ms != deadline_ms else "", *warnings)


def _curves(known: DeadlinePreview, deadline_ms: float) -> None:
    def curve(slot: str, title: str, values: list[Estimate], y_axis: dict[str, Any]) -> None:
        x_axis = {"title": {"text": "Deadline (ms)"}, "hoverformat": ",.0f", "showgrid": False, "nticks": 4}
        layout = {
            "title": {"text": chart.plain(title), "font": {"size": 13}, "x": 0, "xref": "paper"},
            "xaxis": x_axis | {"fixedrange": True},
            "yaxis": y_axis | {"fixedrange": True, "nticks": 5},
            "shapes": [_upright(deadline_ms, "solid"), *([_upright(known.live_ms, "dot")] if known.live_ms else [])],
            "margin": {"l": 40, "r": 6, "t": 24, "b": 36},
            "hovermode": "x",
            "showlegend": False,
        }
        data = _banded([each.deadline_ms for each in known.curve], values)
        chart.figure("", {"data": data, "layout": layout}, height=165, key=f"what-if-{slot}-{known.path}")

    shares = {"tickformat": ".0%", "hoverformat": ".1%", "rangemode": "tozero"}
    with st.grid(3, min_column_width=150, gap="xsmall"):
        curve("share", "Fall back", [each.fallback_share for each in known.curve], shares)
        curve("wait", "p95 wait (ms)", [each.total_ms_p95 for each in known.curve], {"rangemode": "tozero"})
        for name in list(known.curve[0].scores)[:1]:
            curve("score", name, [each.scores.get(name, Estimate()) for each in known.curve], {"hoverformat": ".3~g"})


def _upright(at_ms: float, dash: str) -> dict[str, Any]:
    line = {"color": colors.NEUTRAL, "width": 1.5, "dash": dash}
    return {"type": "line", "x0": at_ms, "x1": at_ms, "yref": "paper", "y0": 0, "y1": 1, "line": line}


def _banded(deadlines_ms: Sequence[float], values: Sequence[Estimate]) -> list[dict[str, Any]]:
    """The estimate as a line inside its bounds. Where there are only bounds, the line stops."""
    pairs = zip(deadlines_ms, values, strict=True)
    bounded = [(at, value) for at, value in pairs if None not in (value.low, value.high)]
    outline = [*((at, value.low) for at, value in bounded), *((at, value.high) for at, value in reversed(bounded))]
    band = {"x": [at for at, _ in outline], "y": [y for _, y in outline], "fill": "toself", "opacity": 0.3}
    line = {"x": deadlines_ms, "y": [value.estimate for value in values], "hoverinfo": "x+y"}
    return [
        {"mode": "lines", "line": {"width": 0}, "fillcolor": colors.NEUTRAL, "hoverinfo": "skip", **band},
        {"mode": "lines", "line": {"color": chart.INK, "width": 2}, **line},
    ]
