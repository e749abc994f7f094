"""What the person who imports a file says about it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from zoneinfo import ZoneInfo

import msgspec

from breakerboard._protocol.records import Record
from collectors.files.errors import BadFile, shown
from collectors.push.parsing import explain

DURATIONS = ("latency_ms", "total_ms", "first_chunk_ms", "cut_at_ms")
# `name` and `value` are those of a file with one score to a row.
FIELDS = (*(name for name in Record.__struct_fields__ if name != "service"), "name", "value")
DECIMAL_MARKS = ("point", "comma")
DATE_ORDERS = ("dmy", "mdy")


@dataclass(frozen=True, slots=True)
class Column:
    """An empty name says that no column holds the field, whatever the columns are called."""

    name: str
    in_seconds: bool = False


@dataclass(frozen=True, slots=True)
class ImportOptions:
    service: str
    # For rows that name none.
    path: str | None = None
    columns: Mapping[str, Column] = field(default_factory=dict)
    # Each score's name, with its column.
    scores: Mapping[str, str] = field(default_factory=dict)
    decimal: str | None = None
    date_order: str | None = None
    # Of times that have no offset.
    zone: tzinfo | None = None

    def __post_init__(self) -> None:
        sample = {"service": self.service, "path": self.path or "-", "latency_ms": 0}
        try:
            msgspec.convert(sample | {"scores": dict.fromkeys(self.scores, 0)}, Record)
        except msgspec.ValidationError as error:
            raise BadFile(explain(error)) from None
        except UnicodeError:
            raise BadFile("the service, the path and the scores need names that are valid Unicode") from None
        for name, column in self.columns.items():
            if name not in FIELDS:
                raise BadFile(f"--map: {shown(name)} is not a field; the fields are {', '.join(FIELDS)}")
            if column.in_seconds and name not in (*DURATIONS, "time"):
                raise BadFile(f"--map: {name} is not a duration, so it takes no :s")
        if self.decimal not in (None, *DECIMAL_MARKS):
            raise BadFile("--decimal is point or comma")
        if self.date_order not in (None, *DATE_ORDERS):
            raise BadFile("--date-order is dmy or mdy")


def mapped_columns(pairs: Iterable[str]) -> dict[str, Column]:
    """From `FIELD=COLUMN`, with `:s` or `:ms` after it."""
    columns = {}
    for name, column in _split("--map", "FIELD=COLUMN, such as latency_ms=elapsed:s", pairs).items():
        in_seconds = column.endswith(":s")
        column = column.removesuffix(":s" if in_seconds else ":ms")
        columns["id" if name.lower() == "request_id" else name.lower()] = Column(column, in_seconds)
    return columns


def score_columns(pairs: Iterable[str]) -> dict[str, str]:
    """From `NAME=COLUMN`, or a column's name alone."""
    return _split("--score", "NAME=COLUMN", (pair if "=" in pair else f"{pair}={pair}" for pair in pairs))


def zone_named(name: str | None) -> tzinfo | None:
    try:
        return ZoneInfo(name) if name else None
    except (KeyError, ValueError, OSError):
        raise BadFile(f"--timezone: {shown(name)} is not known; write it like Europe/Berlin or UTC") from None


def _split(option: str, form: str, pairs: Iterable[str]) -> dict[str, str]:
    split: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals):
            raise BadFile(f"{option}: write {shown(pair)} as {form}")
        if split.setdefault(name, value) != value:
            raise BadFile(f"{option} names {shown(name)} twice")
    return split
