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
