"""Guesses which column of a file holds which field, from the names of the columns and from `--map`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from collectors.files.errors import BadFile, shown
from collectors.files.options import DURATIONS, FIELDS, Column, ImportOptions

# What ragas calls its metrics. It adds a metric's settings in brackets: factual_correctness(mode=f1).
_RAGAS = {
    *("faithfulness", "answer_relevancy", "answer_correctness", "answer_similarity", "semantic_similarity"),
    *("context_precision", "context_recall", "context_relevancy", "context_utilization", "context_entity_recall"),
    *("llm_context_precision_with_reference", "llm_context_precision_without_reference", "factual_correctness"),
    *("noise_sensitivity", "nv_accuracy", "nv_context_relevance", "nv_response_groundedness"),
}
_OTHER_NAMES = {
    "id": (Column("request_id"),),
    "time": (Column("timestamp"),),
    **{name: (Column(name[:-2] + "s", True), Column(name[:-2] + "seconds", True)) for name in DURATIONS},
}
_PREFIXED_SCORE = re.compile(r"scores?\.(.+)", re.IGNORECASE)
_LIKE_A_DURATION = re.compile("latency|duration|elapsed|took|responsetime")


@lru_cache(maxsize=4096)
def key_of(column: str) -> str:
    """`Latency (ms)`, `latencyMs` and `latency_ms` are one name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", column).casefold()) or column


def score_in(column: str) -> str | None:
    """The score that a column holds, going by its name alone."""
    if prefixed := _PREFIXED_SCORE.fullmatch(column):
        return prefixed[1]
    name = column.partition("(")[0].strip().lower().replace(" ", "_")
    return name if name in _RAGAS else None


def names_of(field: str) -> tuple[Column, ...]:
    return Column(field), *_OTHER_NAMES.get(field, ())


def usual_column(columns: Sequence[str], field: str) -> str | None:
    """The column that holds a field, going by its name alone."""
    return next((column for each in names_of(field) for column in columns if key_of(column) == key_of(each.name)), None)


def knows(options: ImportOptions, column: str) -> bool:
    """Whether a header cell names something that would be read."""
    named = (*(each.name for each in options.columns.values()), *options.scores.values())
    key = key_of(column)
    return bool(column) and (key in _FIELD_KEYS or key in map(key_of, named) or score_in(column) is not None)


_FIELD_KEYS = {key_of(column.name) for field in FIELDS for column in names_of(field)}


@dataclass(frozen=True, slots=True)
class Use:
    """What is read from one column: fields, each with whether it is in seconds, and scores."""

    fields: tuple[tuple[str, bool], ...]
    scores: tuple[str, ...]


class ColumnMapping:
    """Decided from the columns of the first rows. In JSON, later rows can still bring columns of their own."""

    def __init__(self, columns: Sequence[str], options: ImportOptions) -> None:
        self._columns = columns
        self._options = options
        self._met: set[str] = set()
        self.use_of = lru_cache(maxsize=4096)(self._use_of)
        self.is_scores = not (self._found("latency_ms") or options.path) and self._has_scores()
        self._fields = {field: column for field in FIELDS if (column := self._column_of(field))}
        if self.is_scores:
            wanted = ("id", "scores") if options.scores else ("id", "scores", "name", "value")
            self._fields = {field: column for field, column in self._fields.items() if field in wanted}
        else:
            self._fields = {field: column for field, column in self._fields.items() if field not in ("name", "value")}
        self._check_required()

    def check_named_columns(self) -> None:
        """Once `use_of` has been asked about every column of the file."""
        named = [("--map", each.name) for each in self._options.columns.values() if each.name]
        for option, name in (*named, *(("--score", name) for name in self._options.scores.values())):
            if key_of(name) not in self._met:
                raise BadFile(f"{option}: no column is named {shown(name)}. {self._listing()}")

    def _use_of(self, column: str) -> Use:
        options = self._options
        fields = tuple((field, each.in_seconds) for field, each in self._fields.items() if self._is(column, each.name))
        scores = tuple(name for name, wanted in options.scores.items() if self._is(column, wanted))
        if scores or any(self._is(column, each.name) for each in options.columns.values()):
            self._met.add(key_of(column))
        elif (score := score_in(column)) and (not options.scores or _PREFIXED_SCORE.fullmatch(column)):
            scores = (score,)
        return Use(fields, scores)

    def _is(self, column: str, wanted: str) -> bool:
        """The exact spelling wins over those that are only alike."""
        return column == wanted if wanted in self._columns else key_of(column) == key_of(wanted)

    def _column_of(self, field: str) -> Column | None:
        if field in self._options.columns:
            return self._options.columns[field] if self._options.columns[field].name else None
        return self._found(field) or (None if self._is_taken(field) else Column(field))

    def _found(self, field: str) -> Column | None:
        if mapped := self._options.columns.get(field):
            return mapped if mapped.name else None
        names = names_of(field)
        # In a score file, `id` is more likely the row's own than the request's.
        for candidate in reversed(names) if field == "id" and not self._found("latency_ms") else names:
            alike = [column for column in self._columns if self._is(column, candidate.name)]
            if len(alike) > 1:
                raise BadFile(f"{shown(alike[0])} and {shown(alike[1])} could both be {field}; choose one with --map")
            if alike and not self._is_taken(alike[0]):
                return candidate
        return None

    def _is_taken(self, column: str) -> bool:
        """With `--map latency_ms=time`, that column does not also say when."""
        mapped = self._options.columns.items()
        return key_of(column) == "time" and any(key_of(c.name) == "time" and f in DURATIONS for f, c in mapped)

    def _has_scores(self) -> bool:
        one_to_a_row = self._found("name") and self._found("value")
        return bool(self._options.scores or one_to_a_row or any(map(score_in, self._columns)))

    def _check_required(self) -> None:
        if self._found("latency_ms"):
            if not (self._options.path or self._found("path")):
                raise BadFile(
                    f"no column says which path answered; give --path NAME or --map path=COLUMN. {self._listing()}"
                )
        elif not (self.is_scores and self._found("id")):
            alike = [column for column in self._columns if _LIKE_A_DURATION.search(key_of(column))]
            likely = alike[0] if len(alike) == 1 else "COLUMN"
            raise BadFile(
                f"no column is named latency_ms. For a request log, give --map latency_ms={likely[:60]}, with :s after "
                "it for seconds. A score file needs a request_id column or --map id=COLUMN, its scores named with "
                f"--score, and no --path. {self._listing()}"
            )

    def _listing(self) -> str:
        names = [shown(column) for column in self._columns if column]
        return f"The columns are {', '.join(names[:30])}{', …' if len(names) > 30 else ''}"
