"""Whether a row was answered, from all of its columns that say so: errors, causes, statuses and flags."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from collectors.files.column_guessing import ColumnMapping, key_of, name_within_request
from collectors.files.errors import BadRow, shown, typed
from collectors.files.options import ImportOptions
from collectors.files.tools import NO_TOOL
from collectors.files.values.statuses import Holds, Statuses, Verdict, cause_and_error, is_status_word, merged
from collectors.files.values.text import plain_text
from model import formats

# Columns that are read with no `--map`, at the top of a row or inside an object that is about the request itself.
_STATUS_KEYS = {
    *("status", "statuscode", "httpstatus", "httpstatuscode", "httpcode", "responsecode", "responsestatus", "outcome"),
    *("success", "successful", "succeeded", "issuccess", "ok", "isok", "answered", "expectedresponse"),
    *("failed", "isfailed", "iserror", "haserror", "errored", "timedout"),
}
_ERROR_KEY = re.compile("(error|err|exception)(s|type|class|code|message|msg)?|failures?")

_NAME_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ERROR_WORDS = {
    *("error", "errors", "err", "errs", "errored", "exception", "exceptions", "unsuccessful"),
    *("fail", "fails", "failed", "failure", "failures"),
}
# A name's first match says what the column holds: `error_code` has errors, and `success_status` has flags.
_HOLDS: tuple[tuple[Holds, set[str]], ...] = (
    ("timeout", {"timeout", "timedout", "timed"}),
    ("error", _ERROR_WORDS),
    ("success", {"success", "successful", "succeeded", "ok", "pass", "passed", "answered", "completed", "expected"}),
    ("status", {"status", "statuscode", "responsecode", "code", "outcome", "state", "result"}),
)
_OPPOSITE: dict[Holds, Holds] = {"error": "success", "timeout": "success", "success": "error"}
_LIKE_AN_OUTCOME = {"status", "success", "succeeded", "ok", "failed", "outcome", "passed", "error"}
_LISTED = 10


class OutcomeColumns:
    def __init__(self, layout: ColumnMapping, examples: Mapping[str, Sequence[str]], options: ImportOptions) -> None:
        self._layout = layout
        self._examples = examples
        self._options = options
        self._statuses = Statuses(options.answered, options.failed)
        # Rows nearly always have the same columns as the row above.
        self._among = lru_cache(maxsize=16)(self._find_among)
        self._unknown: dict[str, int] = {}
        self._bad_answers = 0

    def read(self, cells: dict[str, object]) -> tuple[str | None, str | None]:
        """The cause and the error, both None if it was answered. Raises `BadRow` if that cannot be told."""
        failures: list[Verdict] = []
        # A load tester's flag already says whether it expected its status, so a true one outweighs that.
        from_status: list[Verdict] = []
        unknown: tuple[str, str] | None = None
        is_flagged_good = False
        for column, holds, yields_to_flag in self._among(tuple(cells)):
            if (verdict := self._statuses.read(cells[column], holds)) is None:
                continue
            if verdict.answered is None:
                unknown = column, verdict.word
            elif not verdict.answered:
                (from_status if yields_to_flag and not verdict.is_told else failures).append(verdict)
            elif verdict.is_told:
                return None, None
            elif holds == "success":
                is_flagged_good = True
        if failures or (from_status and not is_flagged_good):
            return (None, None) if self._is_bad_answer(cells) else cause_and_error(merged(failures + from_status))
        if unknown and not is_flagged_good:
            raise self._not_known(*unknown)
        return None, None

    def without_messages(self, field: str, parts: list[Any], depth: int = 2) -> list[Any]:
        """A list of attempts, stages or retries. What is not in the right form is left for the record's own check."""
        if field == "retries":
            return [self._fault(None, error)[1] or "error" for error in parts]
        return [self._part(part, depth) if isinstance(part, dict) else part for part in parts]

    def notes(self, columns: Sequence[str]) -> Iterator[str]:
        used = [column for column, _, _ in self._among(tuple(columns))]
        if used:
            yield f"Outcomes were read from {formats.some([shown(column) for column in used], _LISTED)}."
        if self._unknown:
            words = [f"{word} ({count:,})" for word, count in self._unknown.items()]
            yield (
                f"Statuses that are not known: {', '.join(words[:_LISTED])}{', …' if len(words) > _LISTED else ''}. "
                "Their rows are left out; say what each means with --answered WORD or --failed WORD."
            )
        if self._bad_answers:
            counted = formats.counted(self._bad_answers, "answer")
            yield f"{counted} failed an assertion. That is no failed request; --score passed=success makes it a score."
        unused = [column for column in columns if self._is_unused(column, used)]
        for column in unused[:_LISTED]:
            words = [shown(word) for word in self._examples[column] if is_status_word(word)]
            if words and self._has_only_unknown_words(column, _holds(column, "status")):
                yield (
                    f"The column {shown(column)} was not used, since none of its first words is known: "
                    f"{formats.some(words, _LISTED)}. Say what they mean with --answered WORD and --failed WORD."
                )
            else:
                fix = f"if it says which requests failed, give {typed('--map', 'status', column)}"
                yield f"The column {shown(column)} was not used; {fix}."

    def _find_among(self, columns: tuple[str, ...]) -> list[tuple[str, Holds, bool]]:
        """Each with what it holds, and whether a true flag outweighs it."""
        found: list[tuple[str, Holds, bool]] = []
        for column in columns:
            use = self._layout.use_of(column)
            fields = [field for field, _ in use.fields if field in ("cause", "error")]
            if fields or use.is_status:
                found.append((column, _holds(column, fields[0] if fields else "status"), False))
            elif not (use.fields or use.scores) and self._is_usual(column):
                holds = _holds(column, "error" if _ERROR_KEY.fullmatch(name_within_request(column)) else "status")
                found.append((column, holds, holds == "status" or column in self._layout.tool.like_statuses))
        return found

    def _is_usual(self, column: str) -> bool:
        key, mapped = name_within_request(column), self._options.columns
        if key in self._layout.tool.misleading or "status" in mapped:
            return False
        if _ERROR_KEY.fullmatch(key):
            return "error" not in mapped
        return key in _STATUS_KEYS and not self._has_only_unknown_words(column, _holds(column, "status"))

    def _has_only_unknown_words(self, column: str, holds: Holds) -> bool:
        """Such a `status` is about something else, such as an order."""
        said = [verdict for each in self._examples.get(column, ()) if (verdict := self._statuses.read(each, holds))]
        return bool(said) and all(verdict.answered is None for verdict in said)

    def _is_unused(self, column: str, used: Sequence[str]) -> bool:
        use = self._layout.use_of(column)
        if use.fields or use.scores or any(f"{column}.".startswith(f"{each}.") for each in used):
            return False
        name = column.rpartition(".")[2]
        words = [word.lower() for word in _NAME_WORDS.findall(name)]
        is_alike = "".join(words[-1:]) in _LIKE_AN_OUTCOME or key_of(name) in _STATUS_KEYS
        # Such as `error_count`, which may count tries that were made good. Of a known tool, none is left to ask about.
        tells_of_errors = self._layout.tool is NO_TOOL and not _ERROR_WORDS.isdisjoint(words)
        return (is_alike or tells_of_errors) and column in self._examples

    def _is_bad_answer(self, cells: dict[str, object]) -> bool:
        sign = self._layout.tool.bad_answer
        is_mapped = self._options.columns.keys() & {"status", "cause", "error"}
        if sign is None or is_mapped or plain_text(cells.get(sign[0])) != sign[1]:
            return False
        self._bad_answers += 1
        return True

    def _not_known(self, column: str, word: str) -> BadRow:
        if not is_status_word(word):
            return BadRow(f"{shown(column)} has text that is not a known status; give --answered or --failed")
        if shown(word) in self._unknown or len(self._unknown) <= _LISTED:
            self._unknown[shown(word)] = self._unknown.get(shown(word), 0) + 1
        return BadRow(f"{shown(word)} in {shown(column)} is not a known status; give --answered or --failed")

    def _part(self, part: dict[str, Any], depth: int) -> dict[str, Any]:
        cause, error = self._fault(part.get("cause"), part.get("error"))
        lists = {
            field: self.without_messages(field, inner, depth - 1)
            for field in ("stages", "retries")
            if depth and isinstance(inner := part.get(field), list)
        }
        return part | lists | {"cause": cause, "error": error}

    def _fault(self, cause: object, error: object) -> tuple[str | None, str | None]:
        said = self._statuses.read(cause, "cause"), self._statuses.read(error, "error")
        failures = [verdict for verdict in said if verdict and not verdict.answered]
        return cause_and_error(merged(failures)) if failures else (None, None)


def _holds(column: str, field: str) -> Holds:
    """The column's name wins over the field: with `--map cause=success`, true is still good."""
    words = {word.lower() for word in _NAME_WORDS.findall(column)}
    holds = next((holds for holds, telling in _HOLDS if words & telling), None)
    if holds and words & {"no", "not", "non"}:
        return _OPPOSITE.get(holds, holds)
    if field == "cause" and holds in (None, "error"):
        return "cause"
    return holds or ("error" if field == "error" else "status")
