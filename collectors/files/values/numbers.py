"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5 or 1.2 s."""

from __future__ import annotations

import math
import re
import unicodedata
from contextlib import suppress

from collectors.files.values.ambiguity import Convention

MS_PER_UNIT = {"ms": 1.0, "msec": 1.0, "milliseconds": 1.0, "s": 1000.0, "sec": 1000.0, "seconds": 1000.0}

_PLAIN = re.compile(r"[+-]?(?:\d+(?:([.,])\d*)?|([.,])\d+)(?:e[+-]?\d{1,3})?", re.IGNORECASE)
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '’])(?:\d{2,3}\1)*\d{3}(?:(?!\1)([.,])\d+)?")
_WITH_UNIT = re.compile(r"(.*\d) ?([a-z]{1,12})", re.IGNORECASE)
# A timedelta as pandas and Python print it, and in ISO 8601, as pandas writes it in JSON.
_TIMEDELTAS = (
    re.compile(r"(?:(\d+) days?,? )?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)"),
    re.compile(r"P(?:(\d+)D)?T(?=\d)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?"),
)
_HABIT = {".": "point", ",": "comma"}
_OTHER = {".": ",", ",": "."}
_VERDICTS = {"true": 1.0, "false": 0.0}
_LONGEST = 60


def has_unit(text: str) -> bool:
    typed = _WITH_UNIT.fullmatch(_folded(text[:_LONGEST]))
    return bool(typed and typed[2].lower() in MS_PER_UNIT) or _timedelta_ms(text) is not None


class Numbers:
    """Each method gives None for a cell that holds no finite number."""

    def __init__(self, decimal: str | None, *, points_are_usual: bool) -> None:
        """Points are usual in JSON and between commas, where 1.234 needs no proof."""
        self.convention = Convention(
            decimal, "is ambiguous; say which mark separates the decimals: --decimal point or comma"
        )
        self._points_are_usual = points_are_usual

    def read(self, cell: object, place: str) -> float | None:
        if isinstance(cell, str):
            cell = self._from_text(cell, place) if len(cell) <= _LONGEST else None
        if isinstance(cell, int | float) and not isinstance(cell, bool):
            with suppress(OverflowError):
                return float(cell) if math.isfinite(cell) else None
        return None

    def milliseconds(self, cell: object, place: str, *, in_seconds: bool) -> float | None:
        """A unit in the cell wins over the column's."""
        number, factor = self.read(cell, place), 1000.0 if in_seconds else 1.0
        if number is None and isinstance(cell, str) and (whole := _timedelta_ms(cell)) is not None:
            return round(whole, 6)
        if number is None and isinstance(cell, str) and (typed := _WITH_UNIT.fullmatch(_folded(cell[:_LONGEST]))):
            if typed[2].lower() not in MS_PER_UNIT:
                return None
            number, factor = self.read(typed[1], place), MS_PER_UNIT[typed[2].lower()]
        return None if number is None else round(number * factor, 6)

    def score(self, cell: object, place: str) -> float | None:
        """Also takes true and false as 1 and 0, and 91% as 0.91."""
        if (number := self.read(cell, place)) is not None or not isinstance(cell, str | bool):
            return number
        text = str(cell).strip().lower()
        if text.endswith("%") and (percent := self.read(text[:-1], place)) is not None:
            return round(percent / 100, 12)
        return _VERDICTS.get(text)

    def _from_text(self, cell: str, place: str) -> float | None:
        text = _folded(cell)
        if plain := _PLAIN.fullmatch(text):
            if not (mark := plain[1] or plain[2]):
                return float(text)
            if not _EITHER.fullmatch(text):
                self.convention.see(_HABIT[mark])
            elif (
                self.convention.guess(place, text, "point", slight=self._points_are_usual and mark == ".")
                != _HABIT[mark]
            ):
                return float(text.replace(mark, ""))
            return float(text.replace(",", "."))
        if grouped := _GROUPED.fullmatch(text):
            if mark := grouped[2] or _OTHER.get(grouped[1]):
                self.convention.see(_HABIT[mark])
            return float(text.replace(grouped[1], "").replace(",", "."))
        return None


def _timedelta_ms(text: str) -> float | None:
    for form in _TIMEDELTAS:
        if len(text) <= _LONGEST and (parts := form.fullmatch(text)):
            days, hours, minutes, seconds = map(float, parts.groups("0"))
            return (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1000
    return None


def _folded(text: str) -> str:
    """Full-width digits, no-break spaces and the typographic minus become their plain kin."""
    return (text if text.isascii() else unicodedata.normalize("NFKC", text).replace("−", "-")).strip()
