"""Numbers and identifiers as a reader wants them. A missing number is "no data", never 0."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from breakerboard._protocol.tunables import TUNABLES
from model import formats
from model.times import spell_duration

NO_DATA = "no data"

cause = formats.cause
counted = formats.counted


def detail(cause: str, error: str) -> str:
    """An attempt's error. With `rate_limited` that is the name of a limit."""
    return TUNABLES[error].label if cause == "rate_limited" and error in TUNABLES else error


def share(value: float | None) -> str:
    """Never rounds a little to none, or nearly all to all."""
    if value is None:
        return NO_DATA
    if 0 < value < 0.001:
        return "<0.1%"
    if 0.999 < value < 1:
        return ">99.9%"
    return f"{value:.1%}" if 0 < value < 0.0995 or 0.99 < value < 1 else f"{value:.0%}"


def ms(value: float | None) -> str:
    if value is None:
        return NO_DATA
    return f"{value / 1000:,.1f} s" if value >= 10_000 else f"{number(value)} ms"


def number(value: float | None) -> str:
    if value is None:
        return NO_DATA
    return f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2g}"


def score(value: float | None, *, like: float | None = None) -> str:
    """A gap between scores is given as many places as the score that it is `like`."""
    if value is None:
        return NO_DATA
    size = abs(like or value)
    return f"{value:,.0f}" if size >= 1000 else f"{value:.2g}" if 0 < size < 0.1 else f"{value:.2f}"


def rate(per_second: float | None) -> str:
    if per_second is None:
        return NO_DATA
    unit, value = next((pair for pair in (("s", per_second), ("min", per_second * 60)) if pair[1] >= 1), ("h", None))
    return f"{number(per_second * 3600 if value is None else value)}/{unit}"


def ago(instant: datetime, now: datetime) -> str:
    return f"{spell_duration(now - instant)} ago"


def left(until: datetime | None, now: datetime) -> str:
    return "until cleared" if until is None else f"{spell_duration(until - now)} left"


def some(names: Sequence[str], most: int = 3) -> str:
    """`a, b, c and 4 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
