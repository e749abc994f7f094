"""Rows of JSON and JSON Lines, one at a time. Python's own decoder is the one that takes the NaN Python writes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, TextIO

from collectors.files.errors import BadFile
from collectors.files.formats.lines import LONGEST_ROW, Row, lines, too_long

_CHUNK = 1 << 16
_DEEPEST_COLUMN = 4
_REMARK = r"(?:```|//)[^\r\n]*"
_START = re.compile(rf"(?:\s|{_REMARK})*+(?:(\[)\s*[{{\]]|\{{)")
_WHOLE_LINE = re.compile(r"(?:^|[\r\n])\{.*\},?[ \t]*(?:[\r\n]|$)")
_BETWEEN = re.compile(rf"(?:[\s,]|{_REMARK}[\r\n])*+")
_NO_ROW = re.compile(rf"\s*(?:{_REMARK}\s*)?")
_decode_at = json.JSONDecoder().raw_decode
_NOT_JSON = object()

_NumberedValues = Iterator[tuple[int, Any]]


def is_json(head: str) -> bool:
    # A log that was cut out of a longer one can start in the middle of a line.
    return bool(_START.match(head) or re.match(r'[^\n]*\}\r?\n\{"', head))


def json_rows(text: TextIO) -> Iterator[Row]:
    """Objects within a row become columns with dotted names, such as `usage.tokens`."""
    text.seek(0)
    head = text.read(_CHUNK)
    text.seek(0)
    start = _START.match(head)
    if start and start[1]:
        values = _streamed(text)
    else:
        values = _unwrapped(_by_line(text) if _WHOLE_LINE.search(head) else _streamed(text))
    for line, value in values:
        if isinstance(value, dict):
            yield line, _flat(value, _DEEPEST_COLUMN)
        else:
            yield line, "it is not JSON" if value is _NOT_JSON else "it is not a JSON object"


def _by_line(text: TextIO) -> _NumberedValues:
    for number, line in enumerate(lines(text), start=1):
        try:
            yield number, json.loads(line.rstrip(", \t\r\n").lstrip("\ufeff"))
        except (ValueError, RecursionError):
            if not _NO_ROW.fullmatch(line):
                yield number, _NOT_JSON


def _streamed(text: TextIO) -> _NumberedValues:
    """The items of arrays, and objects that follow each other, however they are spread over lines."""
    buffer, at, counted, line = "", 0, 0, 1
    in_array = at_end = False
    while True:
        at = _BETWEEN.match(buffer, at).end()  # type: ignore[union-attr]
        line += buffer.count("\n", counted, at)
        counted = at
        if buffer.startswith("]" if in_array else "[", at):
            in_array, at = not in_array, at + 1
            continue
        try:
            value, end = _decode_at(buffer, at)
        except (ValueError, RecursionError) as error:
            # Either the value goes on in what is still unread, or it is broken. Only reading on tells which.
            rest = buffer[at:]
            if at_end and not rest:
                break
            if at_end or len(rest) > LONGEST_ROW:
                raise _broken(error, line, at, len(buffer), at_end) from None
            more = text.read(max(_CHUNK, min(len(rest), LONGEST_ROW + 1 - len(rest))))
            at_end = not more
            buffer, at, counted = rest + (more or "\n"), 0, 0
        else:
            at = end
            yield line, value
    if in_array:
        raise BadFile("the file ends before its JSON array does; was it cut short?")


def _broken(error: Exception, line: int, at: int, buffered: int, at_end: bool) -> BadFile:
    if not isinstance(error, json.JSONDecodeError):
        return BadFile(f"line {line:,}: the JSON nests too deeply, or holds a number that is too long")
    if not at_end and (error.pos > buffered - 10 or error.msg.startswith("Unterminated")):
        return too_long(line)
    line += error.doc.count("\n", at, error.pos)
    return BadFile(f"line {line:,}: the JSON is broken or cut short ({error.msg.removesuffix(' at')})")


def _unwrapped(values: _NumberedValues) -> _NumberedValues:
    """A file that is one object may hold its rows under one key, or be a table by columns, as pandas writes it."""
    first = list(islice(values, 2))
    if len(first) != 1 or not isinstance(whole := first[0][1], dict):
        return chain(first, values)
    if any(isinstance(whole.get(name), str | int | float) for name in ("latency_ms", "path", "request_id")):
        return iter(first)
    parts = list(whole.values())
    tables = [part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)]
    rows: list[Any] = [whole]
    if len(tables) == 1:
        rows = tables[0]
    elif parts and all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        rows = [dict(zip(whole, cells, strict=True)) for cells in zip(*parts, strict=True)]
    elif parts and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        rows = [{name: cells[index] for name, cells in whole.items()} for index in parts[0]]
    return ((first[0][0], row) for row in rows)


def _flat(value: dict[str, Any], depth: int) -> dict[str, object]:
    flat = dict(value)
    for name, inner in value.items():
        if depth and type(inner) is dict:
            flat.update((f"{name}.{key}", cell) for key, cell in _flat(inner, depth - 1).items())
    return flat
