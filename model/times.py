"""Instants, ranges and durations. The store keeps instants as whole milliseconds since 1970, in UTC."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_UNIT_S = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PART = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*(ms|[smhdw])\s*", re.ASCII)
_LONGEST_S = 3650 * 86_400


def utc_now() -> datetime:
    return datetime.now(UTC)


def to_ms(instant: datetime) -> int:
    return (instant - _EPOCH) // _MILLISECOND


def from_ms(ms: int) -> datetime:
    return _EPOCH + ms * _MILLISECOND


@dataclass(frozen=True, slots=True)
class Range:
    """From `start`, up to but without `end`."""

    start: datetime
    end: datetime

    @classmethod
    def last(cls, window: timedelta, now: datetime) -> Range:
        return cls(now - window, now)

    @property
    def length(self) -> timedelta:
        return self.end - self.start


def parse_duration(text: str) -> timedelta:
    """Reads `90s`, `15m`, `1h30m` or `7d`."""
    typed = text.strip().lower()
    seconds = sum(float(number) * _UNIT_S[unit] for number, unit in _PART.findall(typed))
    if not typed or _PART.sub("", typed):
        raise ValueError(f"{text[:40]!r} is not a duration; write it like 30s, 15m, 1h30m or 7d")
    if seconds > _LONGEST_S:
        raise ValueError(f"{text[:40]!r} is longer than ten years")
    return timedelta(seconds=seconds)


def spell_duration(length: timedelta) -> str:
    """A duration to read at a glance, in its two largest units: `45 s`, `12 min`, `1 h 30 min`, `7 d`."""
    seconds = max(0, round(length.total_seconds()))
    if seconds < 60:
        return f"{seconds} s"
    minutes = round(seconds / 60)
    if minutes < 60:
        return f"{minutes} min"
    if minutes < 48 * 60:
        return f"{minutes // 60} h" + (f" {minutes % 60} min" if minutes % 60 else "")
    days, hours = divmod(round(minutes / 60), 24)
    return f"{days} d" + (f" {hours} h" if hours else "")
