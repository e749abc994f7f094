"""A prediction as tiles. Where the data gives only bounds, so do these."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from markupsafe import Markup

from dashboard.ui import markup
from insights.cost.bill import Bill
from insights.whatif.deadline_preview import WhatIf
from model import formats
from model.changes.forecasts import Estimate, Forecast

_MOST_SCORES = 2


@dataclass(frozen=True, slots=True)
class _Figure:
    label: str
    value: Estimate
    write: Callable[[float | None], str]

    @property
    def bounds(self) -> str:
        low, high = self.value.low, self.value.high
        if low is None:
            return formats.NO_DATA if high is None else f"at most {self.write(high)}"
        return (
            f"at least {self.write(low)}"
            if high is None
            else f"{self.write(low).removesuffix(' ms')} to {self.write(high)}"
        )

    @property
    def text(self) -> str:
        return self.bounds if self.value.estimate is None else self.write(self.value.estimate)


def tiles(title: str, then: Forecast, now: Forecast | None = None) -> Markup:
    """The extra calls are shown where either has a hedge."""

    def tile(key: tuple[str, str], figure: _Figure) -> Markup:
        note = figure.bounds if figure.value.estimate is not None else "" if figure.value.low is None else "bounds only"
        was = f"now {present[key].text}" if key in present else ""
        return markup.tile(figure.label, figure.text, markup.line(note) + markup.line(was))

    is_hedged = any(isinstance(each, WhatIf) and each.hedge for each in (then, now))
    present = _figures(now, is_hedged) if now else {}
    return markup.tag(
        "div",
        "bb-what-if",
        markup.quiet(title),
        markup.tiles(tile(*each) for each in _figures(then, is_hedged).items()),
    )


def with_bounds(value: Estimate, write: Callable[[float | None], str]) -> str:
    figure = _Figure("", value, write)
    return figure.text if value.estimate is None else f"{figure.text} ({figure.bounds})"


def bill_line(bill: Bill) -> Markup:
    told = markup.quiet(bill.summary) if bill.usd_per_request.low is None else bill.summary
    return markup.tag("div", "bb-bill", told)


def _figures(of: Forecast, is_hedged: bool) -> dict[tuple[str, str], _Figure]:
    traffic = (
        _Figure("Fall back", of.fallback_share, formats.percent),
        _Figure("No answer", of.failed_share, formats.percent),
        _Figure("p95 wait", of.total_ms_p95, formats.latency),
        *([_Figure("Extra calls", of.extra_calls, formats.percent)] if is_hedged and isinstance(of, WhatIf) else []),
    )
    scores = [_Figure(name, value, formats.score) for name, value in of.scores.items()][:_MOST_SCORES]
    return {("traffic", each.label): each for each in traffic} | {("score", each.label): each for each in scores}
