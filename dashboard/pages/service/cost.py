"""What the traffic cost, by path and model, and what could not be priced."""

from __future__ import annotations

import json
from collections.abc import Iterator

from markupsafe import Markup

from dashboard.pages.service.page_data import PageData, PerGroup, side_by_side
from dashboard.ui import chart, markup
from dashboard.ui.chart import Series
from insights.cost.spending import ModelSpending, Spending
from insights.traffic.series import TimeSeries
from insights.traffic.time_steps import Values
from model import formats, limits
from model.labels import OTHER

_MOST_ROWS = 12
_MINUTES_A_DAY = 24 * 60
_PRICED_BY = {"given": "as reported", "config": "config file", "listed": "list price"}


def draw(page: PageData) -> None:
    if page.summary.estimated:
        return None
    spent = page.breakdown.cost
    markup.show(markup.heading("Cost"))
    if page.view.chain.is_run:
        return markup.show(markup.notice("quiet", "A run's cost stays with the services that it calls."))
    if not spent.models:
        told = "Unknown, since no request in this range has its usage. To report it, call "
        return markup.show(markup.notice("quiet", told, _code("bb.report_usage(response)"), " inside each path."))
    is_priced = page.summary.cost.usd is not None
    markup.show(_tiles(page, spent) if is_priced else "", *_gaps(spent), _late_calls(page))
    if is_priced:
        with side_by_side():
            _charts(page)
    return markup.show(_table(page, spent.models))


def _tiles(page: PageData, spent: Spending) -> Markup:
    cost, yesterday = page.summary.cost, page.summary_yesterday
    is_whole = cost.priced_share in (None, 1)
    shadow = f"{formats.dollars(spent.shadow_usd)} on shadow calls" if spent.shadow_usd else ""
    wasted = f"{formats.percent(cost.wasted_usd / cost.usd)} of it, " if cost.usd and cost.wasted_usd else ""
    tiles = [
        markup.tile(
            "Spent",
            formats.dollars(cost.usd),
            "in this range" if is_whole else "or more, in this range",
            shadow,
            f"yesterday {formats.dollars(yesterday.cost.usd)}" if yesterday else "",
        ),
        markup.tile("Per request", formats.dollars(spent.usd_per_request), "" if is_whole else "or more"),
        markup.tile(
            "Per day", formats.dollars(spent.usd_per_day), f"{'' if is_whole else 'or more, '}at this range's rate"
        ),
        markup.tile(
            "Wasted",
            formats.dollars(cost.wasted_usd or (None if spent.unknown_cut_offs else 0)),
            f"{'or more, ' if cost.wasted_usd and spent.unknown_cut_offs else ''}{wasted}on attempts with no answer",
        ),
        markup.tile("Priced", formats.percent(cost.priced_share), "of the attempts that may be billed"),
    ]
    return markup.tiles(tiles)


def _gaps(spent: Spending) -> Iterator[Markup]:
    unpriced = list(dict.fromkeys(each.model for each in spent.models if each.unpriced_calls and each.model))
    if named := [model for model in unpriced if model != OTHER]:
        entry = f"[prices.{json.dumps(named[0], ensure_ascii=False)}]"
        yield markup.notice(
            "warn",
            markup.strong("No price is known for ", markup.name(formats.some(named, 8)), ". "),
            "Add ",
            _code(entry),
            " to the config file, with ",
            _code("input"),
            " and ",
            _code("output"),
            " in US dollars for a million tokens. Past requests are then priced too.",
        )
    if OTHER in unpriced:
        most = limits.NAMES["model"]
        yield markup.notice("warn", f"Models past the limit of {most} count as {OTHER}, and have no list price.")
    if paths := [each.path for each in spent.models if each.model is None and (each.unpriced_calls or not each.calls)]:
        yield markup.notice(
            "quiet",
            "Tokens on ",
            markup.name(formats.some(paths)),
            " came without a model, or only as a total, so they have no price. ",
            _code("bb.report_usage(response)"),
            " reports all that is needed.",
        )
    if spent.unknown_cut_offs:
        calls = formats.counted(spent.unknown_cut_offs, "attempt")
        yield markup.notice(
            "quiet", f"The cost of {calls} cut off at a deadline or by a hedge is unknown. It may be on the bill."
        )


def _late_calls(page: PageData) -> Markup | str:
    if "model" not in dict(page.view.where):
        return ""
    told = "A call that was cut off and left to finish counts under its own model, whichever answered its request."
    return markup.notice("quiet", told)


def _charts(page: PageData) -> None:
    series = page.series
    rates = {name: path.usd_per_minute for name, path in series.paths.items()}
    bars = [Series(name, _per_day(values), page.color(name), "bar") for name, values in rates.items() if values]
    if any(series.wasted_usd_per_minute):
        bars.append(Series("Of that, wasted", _per_day(series.wasted_usd_per_minute), chart.INK, dash="dash"))
    in_all = PerGroup("Spending", lambda group: _per_day(group.series.usd_per_minute))
    page.chart("Spending by path", bars, "dollars a day", per_group=[in_all])
    lines = [Series("Cost", _per_thousand(series), chart.INK), *page.yesterday("Cost", _per_thousand)]
    each = PerGroup("Cost of 1,000 requests", lambda group: _per_thousand(group.series))
    page.chart("Cost of 1,000 requests", lines, "dollars", per_group=[each])


def _per_day(per_minute: Values) -> Values:
    return [None if usd is None else usd * _MINUTES_A_DAY for usd in per_minute]


def _per_thousand(series: TimeSeries) -> Values:
    """The axis would write a fraction of a cent with an SI prefix."""
    return [None if usd is None else usd * 1000 for usd in series.usd_per_request]


def _table(page: PageData, models: list[ModelSpending]) -> Markup:
    def row(each: ModelSpending) -> list[str]:
        split = each.input_tokens, each.cached_tokens, each.output_tokens
        unpriced = [f"{each.unpriced_calls:,} unpriced"] if each.unpriced_calls and each.priced_by else []
        return [
            page.named(each.path),
            markup.name(each.model) if each.model else markup.quiet("not named"),
            f"{each.calls:,}" if each.calls else "",
            f"{each.tokens:,}",
            *(f"{count:,}" if any(split) else "" for count in split),
            formats.dollars(each.usd),
            formats.dollars(each.wasted_usd) if each.wasted_usd else "",
            markup.quiet(", ".join([*(_PRICED_BY[source] for source in each.priced_by), *unpriced])),
        ]

    headers = "Path", "Model", "Calls", "Tokens", "In", "Of them cached", "Out", "Cost", "Wasted", "Price"
    rest = len(models) - _MOST_ROWS
    table = markup.table(headers, map(row, models[:_MOST_ROWS]), numeric=range(2, 9))
    return markup.join([table, markup.quiet(f"and {rest:,} more") if rest > 0 else ""])


def _code(text: str) -> Markup:
    return markup.tag("code", "", text)
