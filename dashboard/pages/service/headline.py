"""The first screen: the diagnosis, the key figures, and which path answered."""

from __future__ import annotations

from collections.abc import Callable

from markupsafe import Markup

from dashboard import diagnosis_notice
from dashboard.pages.service.page_data import PageData
from dashboard.ui import colors, markup
from dashboard.ui.chart import Series
from insights.traffic.summary import Summary
from model import formats
from model.rollups.tally import Metric
from model.times import Range
from queries.diagnosis.headline import diagnosis
from queries.overview import per_second

_MOST_SCORES = 2


def diagnose(scene: PageData) -> None:
    markup.show(diagnosis_notice.notice(scene.visit, diagnosis(scene.view, scene.range), offers_controls=True))


def figures(scene: PageData) -> None:
    def tile(label: str, spell: Callable[[Summary], str], note: str = "") -> Markup:
        if scene.summary_yesterday:
            note = f"yesterday {spell(scene.summary_yesterday)}"
        return markup.tile(label, spell(summary), note)

    def rate(of: Summary) -> str:
        return formats.rate(per_second(of.requests, Range(of.start, of.end), scene.view.now))

    def score(name: str) -> Markup:
        blend = summary.scores[name]
        scored = f"{blend.count:,} of {summary.requests - summary.failed:,} scored"
        return tile(name, lambda of: formats.score(of.scores[name].mean if name in of.scores else None), scored)

    summary = scene.summary
    about = "about " if summary.estimated and summary.total_ms.p95 is not None else ""
    no_primary = "no primary is known" if summary.requests and summary.primary is None else ""
    tiles = [
        tile("Requests" if scene.has_shares else "Attempts", rate, f"{summary.requests:,} in this range"),
        tile("On the primary", lambda of: formats.percent(of.primary_share), no_primary),
        tile("Fell back", lambda of: formats.percent(of.fallback_share), no_primary),
        tile("No answer", lambda of: formats.percent(of.failed_share), formats.counted(summary.failed, "request")),
        tile(
            "p95 wait",
            lambda of: about + formats.latency(of.total_ms.p95),
            f"p50 {formats.latency(summary.total_ms.p50)}",
        ),
        *map(score, list(summary.scores)[:_MOST_SCORES]),
    ]
    markup.show(markup.tiles(tiles if scene.has_shares else [tiles[0], *tiles[5:]]))


def share_chart(scene: PageData) -> None:
    trends, primary = scene.trends, scene.summary.primary
    if not scene.has_shares:
        rates = trends.per_minute_by(Metric.ANSWERED, lambda cell: cell.path)
        series = [Series(path, values, scene.color(path), "bar") for path, values in rates.items()]
        note = "These counters cannot tell which attempts belong to one request, so they give no fallback share."
        return scene.chart("Answers by path", series, "per minute", note=note, height=270)
    series = [Series(path, trends.answered_share(path), scene.color(path), "bar") for path in scene.paths]
    series.append(Series("No answer", trends.failed_share(), colors.FAILED, "bar", hatched=True))
    if primary is not None:
        series += scene.yesterday(primary, lambda then: then.answered_share(primary))
    note = "Estimated from Prometheus" if scene.summary.estimated else ""
    return scene.chart("Share of requests by path", series, "%", note=note, height=270)


def paths_table(scene: PageData) -> None:
    def row(name: str) -> list[str]:
        path = scene.summary.paths[name]
        deadline_ms = scene.view.number("deadline_ms", name)
        scores = (formats.score(path.scores[score].mean if score in path.scores else None) for score in score_names)
        latencies = map(formats.latency, (path.latency_ms.p50, path.latency_ms.p95, path.latency_ms.p99))
        cells = (
            formats.percent(path.share),
            scene.linked(f"{path.answered:,}", path=name),
            *latencies,
            "not known" if deadline_ms is None else formats.latency(deadline_ms),
            formats.percent(path.cut_off_share),
            formats.latency(path.total_ms.p95),
            *scores,
        )
        return [scene.named(name), *map(markup.dimmed_if_missing, cells)]

    score_names = list(scene.summary.scores)[:_MOST_SCORES]
    headers = ("Path", "Share", "Answered", "p50", "p95", "p99", "Deadline", "Cut off", "p95 wait", *score_names)
    markup.show(markup.table(headers, map(row, scene.paths), numeric=range(1, len(headers))))
