"""Why attempts gave no answer, and the retries that hid some of it."""

from __future__ import annotations

from collections import Counter

from dashboard.pages.service.page_data import PageData, side_by_side
from dashboard.ui import colors, markup
from dashboard.ui.chart import Series
from model.causes import cause_label, error_label
from model.rollups.tally import Metric

_MOST_ROWS, _MOST_SERIES = 10, 8


def draw(scene: PageData) -> None:
    misses: Counter[tuple[str, str, str]] = Counter()
    for cell in scene.details.cells(Metric.MISS):
        misses[cell.path, cell.label, cell.detail] += round(cell.count)
    retries = scene.trends.per_minute_by(Metric.RETRY, lambda cell: f"{cell.detail} on {cell.path}")
    if not misses and not retries:
        return
    markup.show(markup.heading("Causes"))
    with side_by_side():
        if misses:
            rates = scene.trends.per_minute_by(Metric.MISS, lambda cell: cell.label)
            series = [Series(cause_label(c), values, colors.cause_color(c), "bar") for c, values in rates.items()]
            scene.chart("Attempts with no answer", series, "per minute")
            _table(scene, misses)
        if retries:
            largest = list(retries.items())[:_MOST_SERIES]
            series = [Series(name, values, colors.other(at), "bar") for at, (name, values) in enumerate(largest)]
            note = f"{scene.details.count(Metric.RETRY):,.0f} tries failed and were made again"
            scene.chart("Retries", series, "per minute", note=note)


def _table(scene: PageData, misses: Counter[tuple[str, str, str]]) -> None:
    rows = (
        (
            scene.named(path),
            cause_label(cause),
            markup.name(error_label(cause, error)) if error else "",
            scene.linked(f"{count:,}", cause=cause),
        )
        for (path, cause, error), count in misses.most_common(_MOST_ROWS)
    )
    rest = len(misses) - _MOST_ROWS
    markup.show(
        markup.table(("Path", "Cause", "Error", "Attempts"), rows, numeric=[3]),
        markup.quiet(f"and {rest:,} rarer ones") if rest > 0 else "",
    )
