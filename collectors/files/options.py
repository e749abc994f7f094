"""What the person who imports a file says about it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from zoneinfo import ZoneInfo

import msgspec

from breakerboard._protocol.labels import is_label_name
from breakerboard._protocol.records import Record
from collectors.files.errors import BadFile, shown
from collectors.push.parsing import explain

DURATIONS = ("latency_ms", "total_ms", "first_chunk_ms", "cut_at_ms")
USAGE = (
    *("model", "input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "cost_usd"),
    *("model_calls", "usage_partial"),
)
# Read beside the other fields. They change neither a row's id, nor its outcome, nor whether it is taken, since stores
# hold rows that were imported without them.
EXTRAS = (*USAGE, "host", "labels")
_NOT_COLUMNS = ("service", "chose_first_path", "start_ms", "in_run", "run_calls", *EXTRAS)
# `name` and `value` are those of a file with one score to a row.
FIELDS = (*(name for name in Record.__struct_fields__ if name not in _NOT_COLUMNS), "name", "value")
# `status` gives the cause and the error, and `date` the day of a `time` that has none.
_MAPPABLE = (*FIELDS, *EXTRAS, "status", "date")
DECIMAL_MARKS = ("point", "comma")
DATE_ORDERS = ("dmy", "mdy")
_SAYS_SECONDS = re.compile(r"[\W_](s|secs?|seconds)\W?$", re.IGNORECASE)
_SAYS_MILLISECONDS = re.compile(r"(?i:[\W_](ms|msec|millis|milliseconds)\W?)$|[a-z](Ms|Millis)$")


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
    # Columns, each with a value that picks a row.
    where: Sequence[tuple[str, str]] = ()
    # The dotted paths of the lists that hold the rows, in nested JSON.
    rows: Sequence[str] = ()
    primary: str | None = None
    # Statuses, by what they mean.
    answered: Sequence[str] = ()
    failed: Sequence[str] = ()
    # Each label's name, with its column.
    labels: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        sample = {"service": self.service, "path": self.path or "-", "latency_ms": 0}
        try:
            msgspec.convert(sample | {"scores": dict.fromkeys(self.scores, 0)}, Record)
        except msgspec.ValidationError as error:
            raise BadFile(explain(error)) from None
        except UnicodeError:
            raise BadFile("the service, the path and the scores need names that are valid Unicode") from None
        for name, column in self.columns.items():
            if name not in _MAPPABLE:
                raise BadFile(f"--map: {shown(name)} is not a field; the fields are {', '.join(_MAPPABLE)}")
            if column.in_seconds and name not in (*DURATIONS, "time"):
                raise BadFile(f"--map: {name} is not a duration, so it takes no :s")
        for name, source in self.labels.items():
            if not is_label_name(name):
                raise BadFile(f"--label: a name has up to 200 characters and no colon; rename {shown(name)} with NAME=")
            if not source:
                raise BadFile(f"--label: {shown(name)} needs a column, as in tenant=customer_id")
        if self.decimal not in (None, *DECIMAL_MARKS):
            raise BadFile("--decimal is point or comma")
        if self.date_order not in (None, *DATE_ORDERS):
            raise BadFile("--date-order is dmy or mdy")
        if both := {word.casefold() for word in self.answered} & {word.casefold() for word in self.failed}:
            raise BadFile(f"--answered and --failed both name {shown(min(both))}")
        if not all(self.rows):
            raise BadFile("--rows needs a dotted path, such as results.results")

    def arguments(self) -> list[tuple[str, str]]:
        """The command's options, other than `--service`. The order in which they were given makes no difference."""
        maps = (f"{name}={column.name}{_unit(name, column)}" for name, column in self.columns.items())
        values: dict[str, Iterable[str | None]] = {
            "--path": [self.path],
            "--primary": [self.primary],
            "--rows": self.rows,
            "--where": map("=".join, self.where),
            "--map": maps,
            "--score": map("=".join, self.scores.items()),
            "--label": map("=".join, self.labels.items()),
            "--answered": self.answered,
            "--failed": self.failed,
            "--decimal": [self.decimal],
            "--date-order": [self.date_order],
            "--timezone": [str(self.zone) if self.zone else None],
        }
        return [(option, value) for option, given in values.items() for value in sorted(set(filter(None, given)))]


def is_in_seconds(column: str) -> bool | None:
    """None if the name does not say."""
    return True if _SAYS_SECONDS.search(column) else False if _SAYS_MILLISECONDS.search(column) else None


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
    return _named_columns("--score", pairs)


def label_columns(pairs: Iterable[str]) -> dict[str, str]:
    """From `NAME=COLUMN`, or a column's name alone."""
    return _named_columns("--label", pairs)


def conditions(pairs: Iterable[str]) -> list[tuple[str, str]]:
    """From `COLUMN=VALUE`."""
    return [_pair("--where", "COLUMN=VALUE, such as metric_name=http_req_duration", pair) for pair in pairs]


def zone_named(name: str | None) -> tzinfo | None:
    try:
        return ZoneInfo(name) if name else None
    except (KeyError, ValueError, OSError):
        raise BadFile(f"--timezone: {shown(name)} is not known; write it like Europe/Berlin or UTC") from None


def _unit(name: str, column: Column) -> str:
    if column.in_seconds:
        return ":s"
    return ":ms" if name in DURATIONS and column.name and is_in_seconds(column.name) is not False else ""


def _named_columns(option: str, pairs: Iterable[str]) -> dict[str, str]:
    return _split(option, "NAME=COLUMN", (pair if "=" in pair else f"{pair}={pair}" for pair in pairs))


def _split(option: str, form: str, pairs: Iterable[str]) -> dict[str, str]:
    split: dict[str, str] = {}
    for pair in pairs:
        name, value = _pair(option, form, pair)
        if split.setdefault(name, value) != value:
            raise BadFile(f"{option} names {shown(name)} twice")
    return split


def _pair(option: str, form: str, pair: str) -> tuple[str, str]:
    name, equals, value = (part.strip() for part in pair.partition("="))
    if not (name and equals):
        raise BadFile(f"{option}: write {shown(pair)} as {form}")
    return name, value
