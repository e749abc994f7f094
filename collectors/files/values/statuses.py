"""What one cell says about a request's outcome. Of an error it keeps the type and the status, and never the message."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from http import HTTPStatus
from typing import Literal

from breakerboard._protocol.tunables import TUNABLES
from collectors.files.values.text import is_nothing, plain_text
from model.causes import cause_label

# What a column holds. True is good in the first two. Any text is a failure in the last three.
Holds = Literal["status", "success", "error", "timeout", "cause"]

_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "wahr", "vrai", "verdadero", "✓", "✔", "✅"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "falsch", "faux", "falso", "✗", "✘", "❌"), False),
}
_GOOD = {
    *("ok", "okay", "success", "successful", "succeeded", "complete", "completed", "done", "finished", "answered"),
    *("pass", "passed", "served", "fulfilled", "unset", "no_error", "no_errors", "noerror"),
    *(status.name.lower() for status in HTTPStatus if 200 <= status < 300 or status == 304),
}
_FAILED = {"error", "errors", "err", "errored", "fail", "failed", "failure", "exception", "ko", "nok", "not_ok"}
# These also say which kind of failure it was. gRPC's are among them.
_FAILURES = {
    *("timeout", "timedout", "timed_out", "time_out", "deadline_exceeded", "cancelled", "canceled", "aborted"),
    *("unavailable", "overloaded", "throttled", "rejected", "refused", "denied", "crashed", "unsuccessful", "internal"),
    *("resource_exhausted", "invalid_argument", "permission_denied", "unauthenticated", "unimplemented", "rate_limit"),
    *(status.name.lower() for status in HTTPStatus if status >= 400),
}
# Beside a word for failure, as in `ok_after_timeout`, these leave the outcome open.
_HEDGES = {*_GOOD, "no", "without", "with", "after", "fallback", "recovered", "retried", "partial"}

_STATUS = re.compile(r"(?:HTTP(?:/[\d.]+)?[ _]?)?([1-5](?:\d\d|xx))(?:[ :-]+(.*))?", re.IGNORECASE)
_STATUS_WITHIN = re.compile(
    r"(?:\b(?:http|status|status_?code|code|error)|Error|Exception)\W{1,4}([45]\d\d)\b(?![.,]\d| ?ms)", re.IGNORECASE
)
_TYPE = re.compile(
    r"\b(?:[A-Z][A-Za-z0-9]{0,60}(?:Error|Exception|Timeout)|E(?:CONN|TIMEDOUT|NOTFOUND|PIPE|HOST|NET)[A-Z]{0,12})\b"
)
# `rate_limit_exceeded`, `NoAnswer` or `openai.RateLimitError 429`, as all that a cell holds.
_TYPE_ALONE = re.compile(
    r"((?:[a-z_]+\.)*(?:[A-Z]+[a-z]+\d?[A-Z][A-Za-z]*|[A-Z]{2,}[a-z]{2,})|[A-Za-z]+\d?(?:_[A-Za-z]+\d?)+)"
    r"(?: ([1-5]\d\d))?"
)
_OWN_CAUSE = re.compile(r"[a-z][a-z0-9_.-]{0,59}")
_CODE = re.compile(r"-?\d{1,5}")
_TIMEOUT = re.compile(r"time[d_ -]{0,2}out|deadline", re.IGNORECASE)
_ENUM = re.compile(r"^(?:http_?)?status(?:_?code)?[._]")
# `partial`, `in progress` or `0`. Anything longer may be a message, and two capitals a person's name.
_STATUS_WORD = re.compile(r"[A-Za-zÀ-ž_-]{1,30}(?: [a-zß-ÿ]{1,15})?\d{0,3}|-?\d{1,5}")
_PARTS = ("type", "name", "code", "status", "status_code", "message")
_LONGEST_NAME = 80
# A stack trace can be long, and names its type at one end.
_READ_AT_EACH_END = 500


@dataclass(frozen=True, slots=True)
class Verdict:
    """`answered` is None for a word that is not known, which `word` then holds."""

    answered: bool | None
    cause: str | None = None
    error_type: str | None = None
    code: str | None = None
    timed_out: bool = False
    word: str = ""
    # By `--answered` or `--failed`.
    is_told: bool = False


ANSWERED = Verdict(True)


class Statuses:
    def __init__(self, answered: Collection[str] = (), failed: Collection[str] = ()) -> None:
        self._told = {_word(each): False for each in failed} | {_word(each): True for each in answered}
        self._from_text = lru_cache(maxsize=1024)(self._read_text)

    def read(self, cell: object, holds: Holds) -> Verdict | None:
        """None for a cell that says nothing."""
        if cell is None or cell == "":
            return None
        if isinstance(cell, dict | list):
            return self._read_parts(cell, holds) if cell else None
        text = str(cell)
        if len(text) > 2 * _READ_AT_EACH_END:
            text = f"{text[:_READ_AT_EACH_END]} {text[-_READ_AT_EACH_END:]}"
        return self._from_text(text, holds)

    def _read_parts(self, cell: dict[str, object] | list[object], holds: Holds) -> Verdict | None:
        first = cell[0] if isinstance(cell, list) else cell
        parts = [first.get(name) for name in _PARTS] if isinstance(first, dict) else [first]
        inner: Holds = "error" if holds == "cause" else holds
        said = [each for part in parts if not isinstance(part, dict | list) and (each := self.read(part, inner))]
        if holds in ("status", "success"):
            return next((each for each in said if each.answered is not None), None)
        return merged([each for each in said if not each.answered])

    def _read_text(self, text: str, holds: Holds) -> Verdict | None:
        text = " ".join(plain_text(text).split())
        if is_nothing(text) or text in ("[]", "{}"):
            return None
        word, is_status = _word(text), holds in ("status", "success")
        if word in _FLAGS and holds != "status":
            return ANSWERED if _FLAGS[word] == is_status else Verdict(False, timed_out=holds == "timeout")
        code = _status_code(text, is_status)
        if (told := self._told.get(word, self._told.get(code or ""))) is not None:
            named = None if code or word in _FLAGS else text[:_LONGEST_NAME]
            return Verdict(told, None, named, code, bool(_TIMEOUT.search(text)), is_told=True)
        if word in _FLAGS:
            # 0 is success to gRPC and to a shell, and to k6 and curl it is no response.
            return Verdict(None, word=text) if word.isdigit() else Verdict(_FLAGS[word])
        if word in _GOOD or (code and (code < "4" if is_status else code[0] == "2" or code == "304")):
            return ANSWERED
        failure = _failure(text, word, code, holds)
        return failure if not is_status or _is_plain_failure(word, failure) else Verdict(None, word=text)


def is_status_word(text: str) -> bool:
    """Whether a report may repeat it."""
    return bool(_STATUS_WORD.fullmatch(text))


def merged(failures: Sequence[Verdict]) -> Verdict:
    """What several cells say of one failure. An HTTP status says more than a tool's own code."""
    if len(failures) == 1:
        return failures[0]
    codes = sorted((each.code for each in failures if each.code), key=lambda code: not _STATUS.fullmatch(code))
    return Verdict(
        False,
        next((each.cause for each in failures if each.cause), None),
        next((each.error_type for each in failures if each.error_type), None),
        next(iter(codes), None),
        any(each.timed_out for each in failures),
    )


def cause_and_error(failure: Verdict) -> tuple[str | None, str | None]:
    """As in any record, an error with no cause has the cause `error`."""
    error = " ".join(filter(None, (failure.error_type, failure.code))) or None
    return failure.cause or ("deadline" if failure.timed_out else None if error else "error"), error


def _word(text: str) -> str:
    return _ENUM.sub("", re.sub(r"(?<=\w)[ -]+", "_", text.strip().casefold()).rstrip(".!"))


def _status_code(text: str, is_status: bool) -> str | None:
    """In a column of errors, `200 items were lost` is a message."""
    if not (status := _STATUS.fullmatch(text)):
        return None
    phrase = _word(status[2] or "")
    is_phrase = not phrase or phrase in _GOOD or phrase.startswith(("client_error", "server_error", *_FAILURES))
    return status[1].lower() if is_status or is_phrase else None


def _failure(text: str, word: str, code: str | None, holds: Holds) -> Verdict:
    if code or _CODE.fullmatch(text):
        return Verdict(False, code=code or text, timed_out=code in ("408", "504"))
    timed_out = bool(_TIMEOUT.search(text))
    if word in _FAILED:
        return Verdict(False, "error" if holds == "cause" else None)
    if holds != "error" and cause_label(word) != word and (holds == "cause" or word != "skipped"):
        return Verdict(False, word)
    if holds == "cause" and not timed_out and _OWN_CAUSE.fullmatch(text.lower()):
        return Verdict(False, text.lower())
    # The last two are what the SDK writes for a request that it turned away.
    if word in _FAILURES or (holds == "error" and (word in TUNABLES or word == "queued")):
        return Verdict(False, error_type=text, timed_out=timed_out)
    if holds not in ("status", "success") and len(text) <= _LONGEST_NAME and (alone := _TYPE_ALONE.fullmatch(text)):
        failure = Verdict(False, error_type=alone[1], code=alone[2])
    else:
        types, within = _TYPE.findall(text), _STATUS_WITHIN.search(text)
        error_type = types[-1 if text.startswith("Traceback") else 0] if types else None
        failure = Verdict(False, error_type=error_type, code=within[1] if within else None)
    # A request that was refused for its `timeout` parameter did not time out.
    is_refusal = (failure.code or "").startswith("4")
    return replace(failure, timed_out=failure.code in ("408", "504") or (timed_out and not is_refusal))


def _is_plain_failure(word: str, failure: Verdict) -> bool:
    """Whether a status can only mean that there was no answer."""
    if _CODE.fullmatch(word):
        return word.startswith("-") or bool(_STATUS.fullmatch(word))
    if failure.cause or failure.error_type or failure.code or word in _FAILED:
        return True
    words = re.split(r"[\W_]+", word)
    if ":" in word and words[0] in _FAILED:
        return True
    return _HEDGES.isdisjoint(words) and (failure.timed_out or words[-1] in _FAILED)
