"""Turns one row's cells into a record, or into scores."""

from __future__ import annotations

import json
import re
import unicodedata
from typing import Any, get_args

from breakerboard._protocol.fields import Level
from breakerboard._protocol.records import Record, RecordKind, Score
from collectors.files.column_guessing import ColumnMapping
from collectors.files.errors import BadFile, BadRow, shown
from collectors.files.options import DURATIONS, ImportOptions
from collectors.files.report import ImportReport
from collectors.files.values.dates import Dates
from collectors.files.values.numbers import MS_PER_UNIT, Numbers
from collectors.push.parsing import checked
from model import limits

_NOTHING = {"", "-", "null", "none", "nan", "n/a", "#n/a", "na", "nat", "<na>", "\\n"}
_NO_FAULT = re.compile(r"0|2\d\d|false|no|ok|success", re.IGNORECASE)
_WHOLE = re.compile(r"-?\d+[.,]0")
# Logs often have a `level` or a `kind` that means something else.
_CHOICES = {"level": get_args(Level), "kind": get_args(RecordKind)}
_LISTS = ("earlier_attempts", "stages", "retries")


class Converter:
    """Its methods raise `BadRow` for a row to leave out, and `BadFile` for what spoils them all."""

    def __init__(
        self, layout: ColumnMapping, options: ImportOptions, numbers: Numbers, dates: Dates, report: ImportReport
    ) -> None:
        self._use_of = layout.use_of
        self._options = options
        self._numbers = numbers
        self._dates = dates
        self._report = report

    def record(self, place: str, cells: dict[str, object]) -> Record:
        fields, score_cells = self._read(place, cells)
        fields["service"] = self._options.service
        if fields.setdefault("path", self._options.path) is None:
            raise BadRow("path is empty; fill it in, or give --path")
        if "latency_ms" not in fields:
            raise BadRow("latency_ms is empty")
        fields["scores"] = self._scores(place, score_cells)
        if isinstance(record := checked(fields, Record), str):
            raise BadRow(record)
        self._count(place, score_cells, record.scores)
        return record

    def scores(self, place: str, cells: dict[str, object]) -> list[Score]:
        fields, score_cells = self._read(place, cells)
        if "id" not in fields:
            raise BadRow("the request's id is empty")
        if "name" in fields and "value" in fields:
            score_cells[fields["name"]] = fields["value"]
        values = self._scores(place, score_cells)
        about = {"service": self._options.service, "request_id": fields["id"]}
        scores = []
        for name, value in values.items():
            if isinstance(score := checked(about | {"name": name, "value": value}, Score), str):
                raise BadRow(score)
            scores.append(score)
        self._count(place, score_cells, values)
        return scores

    def is_units(self, place: str, cells: dict[str, object]) -> bool:
        """Whether this is a row of units below the header."""
        units = [
            (column, unit, in_seconds)
            for column, cell in cells.items()
            for field, in_seconds in self._use_of(column).fields
            if field in DURATIONS and (unit := str(cell).strip("()[]").lower()) in MS_PER_UNIT
        ]
        for column, unit, in_seconds in units:
            if (MS_PER_UNIT[unit] == 1000) != in_seconds:
                fix = "leave the :s out of --map" if in_seconds else "put :s after its name in --map"
                raise BadFile(f"{place} says that {shown(column)} is in {unit}; {fix}")
        return bool(units)

    def _read(self, place: str, cells: dict[str, object]) -> tuple[dict[str, Any], dict[str, object]]:
        fields: dict[str, Any] = {}
        score_cells: dict[str, object] = {}
        for column, cell in cells.items():
            use = self._use_of(column)
            for field, in_seconds in use.fields:
                if (value := self._value(field, cell, place, in_seconds)) is not None or field == "value":
                    fields[field] = value
            for name in use.scores:
                score_cells[name] = cell
        return fields, fields.pop("scores", {}) | score_cells

    def _value(self, field: str, cell: object, place: str, in_seconds: bool) -> object:
        if field == "value":
            return cell
        if cell is None or cell == "":
            return None
        if field in DURATIONS:
            return _number(field, cell, self._numbers.milliseconds(cell, place, in_seconds=in_seconds))
        if field in ("path", "id", "name"):
            return _text(field, cell)
        if _is_nothing(cell):
            return None
        if field == "time":
            return self._dates.read(cell, place)
        if field in ("tokens", "config_version"):
            number = _number(field, cell, self._numbers.read(cell, place))
            return int(number) if number is not None and number.is_integer() else number
        if field in _LISTS or field == "scores":
            return _nested(field, cell)
        if field in _CHOICES:
            return word if (word := str(cell).strip().lower()) in _CHOICES[field] else None
        if field in ("cause", "error"):
            return _fault(field, cell)
        return _text(field, cell)

    def _scores(self, place: str, cells: dict[str, object]) -> dict[str, float]:
        return {name: value for name, cell in cells.items() if (value := self._numbers.score(cell, place)) is not None}

    def _count(self, place: str, cells: dict[str, object], values: dict[str, float]) -> None:
        report = self._report
        for name, cell in cells.items():
            if name in values:
                report.scored[name] += 1
            else:
                report.leave_unscored(place, name, cell)
        if max(len(report.scored), len(report.unscored)) > (most := limits.NAMES["score"]):
            raise BadFile(f"{place}: the file has more than the limit of {most} score names")


def _is_nothing(cell: object) -> bool:
    return not isinstance(cell, dict | list) and str(cell).strip().lower() in _NOTHING


def _number(field: str, cell: object, number: float | None) -> float | None:
    if number is None and (field == "latency_ms" or not _is_nothing(cell)):
        raise BadRow(f"{field} is not a number: {shown(cell)}")
    return number


def _text(field: str, cell: object) -> str | None:
    """A spreadsheet or pandas writes 429 as 429.0 once its column has an empty cell."""
    if isinstance(cell, dict | list):
        raise BadRow(f"{field} is not text: {shown(cell)}")
    if cell != cell:
        return None
    text = unicodedata.normalize("NFC", str(cell)).strip(" \t\r\n\x00\xa0")
    return (text[:-2] if field != "release" and _WHOLE.fullmatch(text) else text) or None


def _fault(field: str, cell: object) -> str | None:
    if isinstance(cell, dict | list):
        kind = (cell.get("type") or cell.get("code")) if isinstance(cell, dict) else None
        cell = (kind or "error") if cell else ""
    text = " ".join((_text(field, cell) or "").split())
    if not text or _NO_FAULT.fullmatch(text):
        return None
    return text.lower() if field == "cause" else text


def _nested(field: str, cell: object) -> object:
    """In a table, a list or an object stands in its cell as JSON."""
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        try:
            cell = json.loads(cell)
        except (ValueError, RecursionError):
            raise BadRow(f"{field} is not JSON: {shown(cell)}") from None
    if isinstance(cell, dict if field == "scores" else list):
        return cell
    if field == "earlier_attempts":
        raise BadRow(f"earlier_attempts is not a list: {shown(cell)}; to ignore it, give --map earlier_attempts=")
    return None  # such as a count of retries
