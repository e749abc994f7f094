"""Traffic and tokens against their limits, and what load made the service do."""

from __future__ import annotations

from datetime import timedelta

from dashboard.pages.service.page_data import PageData, side_by_side
from dashboard.ui import colors, markup
from dashboard.ui.chart import Series
from insights.traffic.series import refused, shed
from model import formats
from model.causes import error_label
from model.rollups.tally import Metric
from model.times import Range

_LEVELS = {"normal": colors.NEUTRAL, "high": colors.PALETTE[1], "critical": colors.FAILED}
_SHED = {"Started further down": colors.PALETTE[1], "Queued": colors.PALETTE[4], "Turned away": colors.FAILED}


def draw(scene: PageData) -> None:
    markup.show(markup.heading("Traffic, limits and load"))
    with side_by_side():
        _requests(scene)
        _tokens(scene)
        _refusals(scene)
        _levels(scene)
        _shed(scene)


def _requests(scene: PageData) -> None:
    admitted = scene.trends.per_minute(lambda tally: tally.requests - refused(tally))
    series = [Series("Admitted", admitted, colors.NEUTRAL, "bar")]
    if refused(scene.details):
        series.append(Series("Refused", scene.trends.per_minute(refused), colors.FAILED, "bar", hatched=True))
    series += scene.setting("Limit", "requests_per_minute")
    series += scene.yesterday("Requests", lambda then: then.per_minute(lambda tally: tally.requests))
    scene.chart("Requests" if scene.has_shares else "Attempts", series, "per minute")


def _tokens(scene: PageData) -> None:
    rates = scene.trends.per_minute_by(Metric.TOKENS, lambda cell: cell.path, total=True)
    if not rates:
        return
    note = f"{scene.details.stat(Metric.TOKENS).total:,.0f} in this range"
    if cap := scene.view.number("tokens_per_hour"):
        last_hour = scene.view.totals(Range.last(timedelta(hours=1), scene.view.now), detail=True)
        note += (
            f"; {formats.percent(last_hour.tally.stat(Metric.TOKENS).total / cap)} of the hourly cap in the last hour"
        )
    series = [Series(path, rates[path], scene.color(path), "bar") for path in scene.paths if path in rates]
    scene.chart("Tokens by path", series + scene.setting("Limit", "tokens_per_minute"), "per minute", note=note)


def _refusals(scene: PageData) -> None:
    rates = scene.trends.per_minute_by(Metric.MISS, lambda cell: cell.detail if cell.label == "rate_limited" else None)
    series = [
        Series(error_label("rate_limited", limit) or "A limit", values, colors.other(at), "bar")
        for at, (limit, values) in enumerate(rates.items())
    ]
    if series:
        scene.chart("Refused by a limit", series, "per minute", cause="rate_limited")


def _levels(scene: PageData) -> None:
    def level(name: str) -> Series:
        shares = scene.trends.share(lambda tally: tally.count(Metric.LEVEL, label=name))
        return Series(name.capitalize(), shares, _LEVELS[name], "bar", hatched=name == "critical")

    if scene.details.count(Metric.LEVEL):
        scene.chart("Load level", [level(name) for name in _LEVELS], "%", note="Share of requests that met each level")


def _shed(scene: PageData) -> None:
    def fate(index: int, name: str) -> Series:
        values = scene.trends.per_minute(lambda tally: shed(tally, scene.summary.primary)[index])
        return Series(name, values, _SHED[name], "bar", hatched=_SHED[name] == colors.FAILED)

    if scene.details.count(Metric.MISS, label="shed"):
        scene.chart("Shed under load", [fate(*each) for each in enumerate(_SHED)], "per minute", cause="shed")
