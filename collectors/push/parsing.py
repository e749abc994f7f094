"""Reads pushed records and scores, so that one bad item does not cost the others."""

from __future__ import annotations

import json
import re
from functools import cache
from typing import Any, TypeVar

import msgspec

from breakerboard._protocol.records import Record, Score, tidied
from collectors.push.bodies import TooLarge, Unreadable, check_nesting, unpacked
from model import limits

T = TypeVar("T")
R = TypeVar("R", Record, Score)

_NOT_JSON = object()


def read_batch(body: bytes, kind: type[R]) -> list[R | str]:
    """From a JSON array or JSON Lines, gzipped or not. In place of a bad item stands what is wrong with it."""
    body = unpacked(body).removeprefix(b"\xef\xbb\xbf").strip()
    check_nesting(body)
    try:
        items: list[R | str] = (
            _decoder(list[kind]).decode(body) if body.startswith(b"[") else _decoder(kind).decode_lines(body)  # type: ignore[valid-type]
        )
    except (msgspec.DecodeError, UnicodeError):
        # msgspec stops at the first fault, and takes no NaN, which Python's own json module writes.
        loose = _counted(_loose_items(body))
        return ["the line is not JSON" if item is _NOT_JSON else checked(item, kind) for item in loose]
    return _counted(items)


def checked(fields: object, kind: type[R]) -> R | str:
    """A record or score from plain values, or what is wrong with it, naming the field."""
    if not isinstance(fields, dict):
        return "each item must be a JSON object"
    try:
        return msgspec.convert(tidied(fields), kind)
    except msgspec.ValidationError as error:
        return explain(error)
    except UnicodeError:
        return "a field holds text that is not valid Unicode"


def read_one(body: bytes, kind: type[T]) -> T:
    """One JSON value. Raises `Unreadable`, or `msgspec.ValidationError` for `explain`."""
    body = unpacked(body)
    check_nesting(body)
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.ValidationError:
        raise
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Unreadable(f"the body is not JSON: {error}") from None


def explain(error: msgspec.ValidationError) -> str:
    """msgspec's message, with the field first and the rule in plain words."""
    problem, _, place = str(error).partition(" - at ")
    field = place.replace("`key` in ", "").strip("`").removeprefix("$").removeprefix(".").replace("[...]", "")
    if missing := re.fullmatch(r"Object missing required field `(.+)`", problem):
        return f"{field}{'.' if field else ''}{missing[1]} is required"
    if "matching regex" in problem:
        return f"{field} must have no control characters{' and no /' if '[^/' in problem else ''}"
    if bound := re.fullmatch(r"Expected `(?:float|int)` ([<>])= (.+)", problem):
        side = "at least" if bound[1] == ">" else "at most"
        return f"{field} must be a finite number, {side} {float(bound[2]):,.15g}"
    if length := re.fullmatch(r"Expected `(str|array)` of length ([<>])= (\d+)", problem):
        unit = "characters" if length[1] == "str" else "items"
        return f"{field} must not be empty" if length[2] == ">" else f"{field} must have at most {length[3]} {unit}"
    if "datetime" in problem.lower():
        return f"{field} must be ISO 8601 with an offset, such as 2026-01-31T10:00:00Z"
    return f"{field or 'the body'} is not valid: {problem[0].lower()}{problem[1:200]}"


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)


def _counted(items: list[T]) -> list[T]:
    if len(items) > limits.BATCH_RECORDS:
        raise TooLarge(f"a batch holds at most {limits.BATCH_RECORDS:,} items; send smaller batches")
    return items


def _loose_items(body: bytes) -> list[object]:
    try:
        whole = json.loads(body)
    except (ValueError, RecursionError) as error:
        problem = f"the body is neither a JSON array nor JSON Lines: {error}"
    else:
        if not isinstance(whole, list | dict):
            raise Unreadable("the body is neither a JSON array nor JSON Lines")
        return whole if isinstance(whole, list) else [whole]
    lines = [] if body.startswith(b"[") else _counted([line for line in body.splitlines() if line.strip()])
    items = [_loose_line(line) for line in lines]
    if not any(isinstance(item, dict) for item in items):
        raise Unreadable(problem)
    return items


def _loose_line(line: bytes) -> object:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return _NOT_JSON
