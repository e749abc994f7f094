"""What users waited, each path against its deadline, and which stage spent the time."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from dashboard.pages.service.page_data import PageData, side_by_side
from dashboard.ui import colors, markup
from dashboard.ui.chart import Series
from insights.stats import percentiles
from insights.traffic import summary
from insights.traffic.series import Values
from model import formats
from model.causes import cause_label
from model.rollups.tally import Metric, Tally

_MOST_CHARTS = 8


def draw(scene: PageData) -> None:
    timed = [path for path in scene.paths if scene.summary.paths[path].latency_ms.p50 is not None]
    cut = [path for path in scene.paths if scene.summary.paths[path].cut_off_share]
    if not timed and not cut and scene.summary.total_ms.p50 is None:
        return
    markup.show(markup.heading("Latency"))
    with side_by_side():
        if scene.summary.total_ms.p50 is not None:
            _wait(scene)
        if cut:
            lines = [
                Series(path, scene.trends.each(partial(summary.cut_off_share, path=path)), scene.color(path))
                for path in cut
            ]
            scene.chart("Cut off at the deadline", lines, "%", note="Share of each path's attempts", cause="deadline")
        for path in timed[:_MOST_CHARTS]:
            _path(scene, path)
        _first_chunk(scene)


def stages(scene: PageData) -> None:
    tally = scene.details
    names = list(dict.fromkeys(cell.label for m in (Metric.STAGE, Metric.STAGE_MISS) for cell in tally.cells(m)))
    if not names:
        return
    declared = [stage for each in scene.view.chain.stages.values() for stage in each]
    names = [name for name in dict.fromkeys([*declared, *sorted(names)]) if name in names]
    markup.show(markup.heading("Stages"))
    with side_by_side():
        lines = [
            Series(name, scene.trends.each(partial(_p95, Metric.STAGE, None, name)), colors.other(at))
            for at, name in enumerate(names[:_MOST_CHARTS])
        ]
        scene.chart("p95 by stage", lines, "ms", note="A call that was cut off counts as far as it got")
        rows = (_stage_row(tally, name) for name in names)
        markup.show(markup.table(("Stage", "Calls", "p50", "p95", "Gave no result"), rows, numeric=(1, 2, 3)))


def _wait(scene: PageData) -> None:
    lines = _lines(scene.trends.percentiles(summary.wait), colors.NEUTRAL) + scene.setting("Budget", "budget_ms")
    lines += scene.yesterday("p95", lambda then: then.percentiles(summary.wait)["p95"])
    scene.chart("Total wait", lines, "ms", note="What callers waited, over all attempts")


def _path(scene: PageData, path: str) -> None:
    lines = _lines(scene.trends.percentiles(partial(summary.latency, path=path)), scene.color(path))
    cut_off = scene.summary.paths[path].cut_off_share
    note = f"{formats.percent(cut_off)} were cut off, and are not in these lines" if cut_off else ""
    scene.chart(
        f"Latency of {path}", lines + scene.setting("Deadline", "deadline_ms", path), "ms", note=note, path=path
    )


def _first_chunk(scene: PageData) -> None:
    lines = [
        Series(path, scene.trends.each(partial(_p95, Metric.FIRST_CHUNK, path, None)), scene.color(path))
        for path in scene.paths
        if scene.details.count(Metric.FIRST_CHUNK, path)
    ]
    if lines:
        scene.chart("p95 time to first chunk", lines, "ms")


def _lines(by_name: Mapping[str, Values], color: str) -> list[Series]:
    return [
        Series("p50", by_name["p50"], color, width=1),
        Series("p95", by_name["p95"], color, width=2.5),
        Series("p99", by_name["p99"], color, width=1.25, dash="dot"),
    ]


def _p95(metric: Metric, path: str | None, label: str | None, tally: Tally) -> float | None:
    return percentiles.measured(tally.stat(metric, path, label).histogram).p95


def _stage_row(tally: Tally, name: str) -> list[str]:
    calls = tally.stat(Metric.STAGE, label=name)
    took = percentiles.measured(calls.histogram)
    misses = sorted(tally.split(Metric.STAGE_MISS, "detail", label=name).items(), key=lambda item: -item[1].count)
    failures = (markup.line(f"{cause_label(cause)}: {stat.count:,.0f}") for cause, stat in misses)
    return [
        markup.name(name),
        f"{calls.count:,.0f}",
        formats.latency(took.p50),
        formats.latency(took.p95),
        markup.join(failures),
    ]
