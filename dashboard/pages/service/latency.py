"""What users waited, each path against its deadline, and which stage spent the time."""

from __future__ import annotations

from dashboard.pages.service.page_data import PageData, setting_line, side_by_side
from dashboard.ui import colors, markup
from dashboard.ui.chart import Series
from insights.traffic.breakdown import StageTotals
from insights.traffic.time_steps import PercentileSeries
from model import formats
from model.causes import cause_label


def draw(page: PageData) -> None:
    summary, paths = page.summary, page.series.paths
    timed = {name: path.latency_ms for name, path in paths.items() if path.latency_ms}
    cut = [name for name, path in summary.paths.items() if path.cut_off_share and name in paths]
    if not timed and not cut and summary.total_ms.p50 is None:
        return
    markup.show(markup.heading("Latency"))
    with side_by_side():
        if summary.total_ms.p50 is not None:
            _wait(page)
        if cut:
            lines = [Series(name, paths[name].cut_off_share, page.color(name)) for name in cut]
            page.chart("Cut off at the deadline", lines, "%", note="Share of each path's attempts", cause="deadline")
        for name, latency_ms in timed.items():
            _path(page, name, latency_ms)
        _first_chunk(page)


def stages(page: PageData) -> None:
    if not page.breakdown.stages:
        return
    markup.show(markup.heading("Stages"))
    with side_by_side():
        p95s = page.series.stages_ms_p95
        lines = [Series(name, values, colors.other(at)) for at, (name, values) in enumerate(p95s.items())]
        page.chart("p95 by stage", lines, "ms", note="A call that was cut off counts with the time it had run")
        rows = (_stage_row(*each) for each in page.breakdown.stages.items())
        markup.show(markup.table(("Stage", "Calls", "p50", "p95", "Failed or skipped"), rows, numeric=(1, 2, 3)))


def _wait(page: PageData) -> None:
    lines = _lines(page.series.total_ms, colors.NEUTRAL) + setting_line("Budget", page.series.settings.get("budget_ms"))
    lines += page.yesterday("p95", lambda then: then.total_ms.p95)
    page.chart("Total wait", lines, "ms", note="What callers waited, over all attempts")


def _path(page: PageData, name: str, latency_ms: PercentileSeries) -> None:
    lines = _lines(latency_ms, page.color(name)) + setting_line("Deadline", page.series.paths[name].deadline_ms)
    cut_off = page.summary.paths[name].cut_off_share if name in page.summary.paths else None
    note = f"{formats.percent(cut_off)} were cut off, and are not in these lines" if cut_off else ""
    page.chart(f"Latency of {name}", lines, "ms", note=note, path=name)


def _first_chunk(page: PageData) -> None:
    p95s = {name: path.first_chunk_ms_p95 for name, path in page.series.paths.items()}
    if lines := [Series(name, values, page.color(name)) for name, values in p95s.items() if values]:
        page.chart("p95 time to first chunk", lines, "ms")


def _lines(percentiles: PercentileSeries, color: str) -> list[Series]:
    return [
        Series("p50", percentiles.p50, color, width=1),
        Series("p95", percentiles.p95, color, width=2.5),
        Series("p99", percentiles.p99, color, width=1.25, dash="dot"),
    ]


def _stage_row(name: str, stage: StageTotals) -> list[str]:
    took = map(formats.latency, (stage.latency_ms.p50, stage.latency_ms.p95))
    failures = (markup.line(f"{cause_label(cause)}: {count:,}") for cause, count in stage.causes.items())
    return [markup.name(name), f"{stage.calls:,}", *took, markup.join(failures)]
