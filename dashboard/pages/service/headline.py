"""The first screen: the diagnosis, the key figures, and which path answered."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext

from markupsafe import Markup

from dashboard import diagnosis_notice, origin_notice
from dashboard.pages.service.page_data import PageData, PerGroup, less, side_by_side
from dashboard.pages.service.scores import scored_of
from dashboard.ui import colors, markup
from dashboard.ui.chart import Series
from insights.traffic.summary import Summary
from model import formats
from model.times import Range
from queries.diagnosis.headline import diagnosis
from queries.overview import per_second

_MOST_SCORES = 2


def diagnose(page: PageData) -> None:
    diagnosis_notice.draw(page.visit, page.view, diagnosis(page.view, page.range), offers_controls=True)
    origin_notice.draw(page.summary, page.view.settings)


def figures(page: PageData) -> None:
    def tile(label: str, write: Callable[[Summary], str], note: str = "") -> Markup:
        yesterday = f"yesterday {write(page.summary_yesterday)}" if page.summary_yesterday else ""
        return markup.tile(label, write(summary), note, yesterday)

    def rate(of: Summary) -> str:
        return formats.rate(per_second(of.requests, Range(of.start, of.end), page.view.now))

    def score(name: str) -> Markup:
        blend = summary.scores[name]
        scored = f"{scored_of(blend.count, summary.requests - summary.failed, blend.coverage)} scored"
        return tile(name, lambda of: formats.score(of.scores[name].mean if name in of.scores else None), scored)

    summary = page.summary
    about = "about " if summary.estimated and summary.total_ms.p95 is not None else ""
    no_primary = "no primary is known" if summary.requests and summary.primary is None else ""
    routed = f"and {formats.percent(summary.routed_share)} routed on purpose" if summary.routed_share else ""
    failed = formats.counted(summary.failed - summary.refused, "request")
    failed += f", and {summary.refused:,} refused on purpose" if summary.refused else ""
    tiles = [
        tile("Requests" if page.series.has_shares else "Attempts", rate, f"{summary.requests:,} in this range"),
        tile("On the primary", lambda of: formats.percent(of.primary_share), no_primary),
        tile("Fell back", lambda of: formats.percent(of.fell_back_share), no_primary or routed),
        tile("No answer", lambda of: formats.percent(of.no_answer_share), failed),
        tile(
            "p95 wait",
            lambda of: about + formats.latency(of.total_ms.p95),
            f"p50 {formats.latency(summary.total_ms.p50)}",
        ),
        *map(score, list(summary.scores)[:_MOST_SCORES]),
    ]
    markup.show(markup.tiles(tiles if page.series.has_shares else [tiles[0], *tiles[5:]]))


def share_chart(page: PageData) -> None:
    series = page.series
    if not series.has_shares:
        rates = {name: path.answered_per_minute for name, path in series.paths.items()}
        bars = [Series(name, values, page.color(name), "bar") for name, values in rates.items() if values]
        note = "These counters cannot tell which attempts belong to one request, so they give no fallback share."
        return page.chart("Answers by path", bars, "per minute", per_group=(), note=note, height=270)
    bars = [Series(name, path.share, page.color(name), "bar") for name, path in series.paths.items()]
    failed = less(series.failed_share, series.refused_share)
    bars.append(Series("No answer", failed, colors.FAILED, "bar", hatched=True))
    if any(series.refused_share):
        bars.append(Series("Refused on purpose", series.refused_share, colors.NEUTRAL, "bar", hatched=True))
    if series.primary is not None:
        bars += page.yesterday(series.primary, lambda then: then.primary_share)
    note = "Estimated from Prometheus" if series.estimated else ""
    per_group = (
        PerGroup("Fell back", lambda group: less(group.series.fallback_share, group.series.routed_share)),
        PerGroup("No answer", lambda group: less(group.series.failed_share, group.series.refused_share)),
    )
    with side_by_side() if page.split else nullcontext():
        return page.chart("Share of requests by path", bars, "%", per_group=per_group, note=note, height=270)


def paths_table(page: PageData) -> None:
    def row(name: str) -> list[str]:
        path = page.summary.paths[name]
        deadline_ms = page.view.number("deadline_ms", name)
        scores = (formats.score(path.scores[score].mean if score in path.scores else None) for score in score_names)
        took = (path.latency_ms.p50, path.latency_ms.p95, path.latency_ms.p99)
        latencies = map(formats.latency, took if is_timed else [page.means.whole_latency_ms.get(name)])
        cells = (
            formats.percent(path.share),
            page.linked(f"{path.answered:,}", path=name),
            *latencies,
            formats.latency(deadline_ms) if deadline_ms else "none" if page.view.chain.is_run else "not known",
            formats.percent(path.cut_off_share),
            formats.latency(path.total_ms.p95),
            *scores,
        )
        return [page.named(name), *map(markup.dimmed_if_missing, cells)]

    score_names = list(page.summary.scores)[:_MOST_SCORES]
    is_timed = page.summary_has_percentiles
    latency = ("p50", "p95", "p99") if is_timed else ("Mean latency",)
    headers = ("Path", "Share", "Answered", *latency, "Deadline", "Cut off", "p95 wait", *score_names)
    markup.show(markup.table(headers, map(row, page.summary.paths), numeric=range(1, len(headers))))
