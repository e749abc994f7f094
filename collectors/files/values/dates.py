"""Instants as programs and spreadsheets write them."""

from __future__ import annotations

import re
import unicodedata
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo

from dateutil import parser

from collectors.files.errors import BadRow, shown
from collectors.files.values.ambiguity import Convention
from collectors.files.values.text import is_nothing

# Seconds since 1970 have had ten digits since 2001. Three, six or nine more make them ms, µs or ns.
_EPOCH = re.compile(r"(\d{10})((?:\d{3}){0,3})(?:[.,](\d+))?")
# A spreadsheet's date that has lost its format is a count of days.
_SERIAL = re.compile(r"[45]\d{4}(?:[.,]\d+)?")
_DAY_ZERO = datetime(1899, 12, 30)  # noqa: DTZ001
_YEAR_LAST = re.compile(r"(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?!\d),?(.*)")
_RESPELLED = (
    (re.compile(r"(?<=/\d{4}):"), " "),  # the access log's 25/Dec/2026:10:00:00
    (re.compile(r"(?:GMT|UTC)(?=[+-]\d)"), ""),  # dateutil would turn the sign around, as POSIX does
    (re.compile(r"\([^()]*\)$"), ""),  # JavaScript adds the zone's name
    (re.compile(r"(\d{4})[年년] ?(\d+)[月월] ?(\d+)[日일]"), r"\1-\2-\3 "),
)
_CLOCK = re.compile(
    r"T?(?:\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?|\d{1,2}(?=\s?[AaPp]))\s?[A-Za-z. ]{0,10}(?:[+-][\d:]{1,5})?"
)
_MIDNIGHT = re.compile(r"[ T](?:0?0:00(?::00(?:\.0+)?)?Z?|12:00(?::00)? AM)$")
_SHARE_OF_A_DAY = re.compile(r"0(?:[.,]\d+)?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d[\d:.+Z-]*)?")
_DEFAULTS = datetime(1972, 1, 1), datetime(1976, 3, 3)  # noqa: DTZ001


def is_time_of_day(text: str) -> bool:
    """Also as a spreadsheet keeps it, once it has lost its format."""
    return bool(_CLOCK.fullmatch(text) or _SHARE_OF_A_DAY.fullmatch(text))


def is_clock(text: str) -> bool:
    """A time of day that could not be a score."""
    return bool(_CLOCK.fullmatch(text))


def is_iso_date(text: str) -> bool:
    """With or without a time of day."""
    return bool(_ISO_DATE.fullmatch(text))


class Dates:
    def __init__(self, order: str | None, zone: tzinfo | None) -> None:
        self.convention = Convention(order, "could have the day or the month first; say which: --date-order dmy or mdy")
        self._zone = zone
        self.assumed_utc = False
        self.all_at_midnight = True

    def read(self, cell: object, place: str) -> datetime:
        text = str(cell).strip()
        if epoch := _EPOCH.fullmatch(text):
            return self._noted(datetime.fromtimestamp(float(f"{epoch[1]}.{epoch[2]}{epoch[3] or 0}"), UTC))
        try:
            try:
                instant = datetime.fromisoformat(text)
            except ValueError:
                instant = self._spelled(unicodedata.normalize("NFKC", text), place)
            if instant.tzinfo is None:
                self.assumed_utc |= self._zone is None
                instant = instant.replace(tzinfo=self._zone or UTC)
            return self._noted(instant).astimezone(UTC)
        except (ValueError, ArithmeticError):
            raise BadRow(f"time is not a whole date: {shown(cell)}; write it like 2026-01-31T10:00:00Z") from None

    def read_parts(self, cell: object, rest: object, place: str) -> datetime | None:
        """From the time's own cell and that of the other column, of which either may have the day."""
        own, other = ("" if is_nothing(each) else str(each).strip() for each in (cell, rest))
        day, clock = (other, own) if not own or is_time_of_day(own) else (own, other)
        if not (own or other):
            return None
        if not clock and ":" not in day and not _EPOCH.fullmatch(day):
            raise BadRow(f"the time of day is empty, beside {shown(day)}")
        if _SERIAL.fullmatch(day) and day.isdigit() and _SHARE_OF_A_DAY.fullmatch(clock):
            return self.read(day + clock[1:], place)
        if _SERIAL.fullmatch(day) and day.isdigit():
            day = f"{_DAY_ZERO + timedelta(days=int(day)):%Y-%m-%d}"
        date = _MIDNIGHT.sub("", day)
        if _CLOCK.fullmatch(clock) and date and ":" not in date and not _EPOCH.fullmatch(date):
            return self.read(f"{date} {clock.removeprefix('T')}", place)
        return self.read(own or other, place)

    def _noted(self, instant: datetime) -> datetime:
        self.all_at_midnight = self.all_at_midnight and instant.time() == time.min
        return instant

    def _spelled(self, text: str, place: str) -> datetime:
        if _SERIAL.fullmatch(text):
            return _DAY_ZERO + timedelta(milliseconds=round(float(text.replace(",", ".")) * 86_400_000))
        if len(text) > 100 or re.fullmatch(r"\d{1,7}([.,]\d+)?", text):
            raise ValueError(text)
        if numeric := _YEAR_LAST.fullmatch(text):
            first, mark, second, year, clock = numeric.groups()
            day_first = self._order(int(first), int(second), mark, text, place) == "dmy"
            day, month = (first, second) if day_first else (second, first)
            text = f"{('20' + year)[-4:]}-{month:0>2}-{day:0>2} {clock.strip()}"
            try:
                return datetime.fromisoformat(text.strip())
            except ValueError:
                pass
        for pattern, replacement in _RESPELLED:
            text = pattern.sub(replacement, text)
        # What is missing is taken from the default, so two defaults give two answers.
        one, other = (parser.parse(text, default=default, tzinfos=self._named_zone) for default in _DEFAULTS)
        if one != other:
            raise ValueError(text)
        return one

    def _order(self, first: int, second: int, mark: str, text: str, place: str) -> str:
        if first == second:
            return "dmy"
        if max(first, second) <= 12:
            # Nobody puts the month first between points.
            return self.convention.guess(place, text, "dmy", slight=mark == ".")
        order = "dmy" if first > 12 else "mdy"
        self.convention.see(order)
        return order

    def _named_zone(self, name: str | None, offset_s: int | None) -> tzinfo | None:
        if offset_s is not None:
            return timezone(timedelta(seconds=offset_s))
        if name and self._zone is None:
            raise BadRow(f"time is in {name}, and that abbreviation can mean several zones; name it with --timezone")
        return None
