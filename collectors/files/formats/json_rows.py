"""Rows of JSON and JSON Lines, one at a time."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TextIO

from collectors.files.errors import BadFile
from collectors.files.formats.json_cursor import CHUNK, REMARK, JsonCursor
from collectors.files.formats.lines import Row, lines
from collectors.files.formats.nested_rows import Outline, RowsAt
from model import formats

_DEEPEST_COLUMN = 4
_START = re.compile(rf"(?:\s|{REMARK})*+(?:(\[)\s*[{{\]]|\{{)")
_WHOLE_LINE = re.compile(r"(?:^|[\r\n])\{.*\},?[ \t]*(?:[\r\n]|$)")
_NO_ROW = re.compile(rf"\s*(?:{REMARK}\s*)?")
_NOT_JSON = object()

_NumberedValues = Iterator[tuple[int, Any]]


def is_json(text: TextIO) -> bool:
    head = text.read(CHUNK)
    # A log that was cut out of a longer one can start in the middle of a line.
    return bool(_START.match(head) or re.match(r'[^\n]*\}\r?\n\{"', head))


class JsonRows:
    """Objects within a row become columns with dotted names, such as `usage.tokens`."""

    def __init__(self, text: TextIO, named: Sequence[str], likeness: Callable[[Collection[str]], int]) -> None:
        """With no lists `named`, those of a single document are searched for the one that is most like rows."""
        self._text = text
        self._named = named
        text.seek(0)
        head = text.read(CHUNK)
        start = _START.match(head)
        self._is_array = bool(start and start[1])
        self._has_whole_lines = bool(_WHOLE_LINE.search(head))
        # The dotted paths of the lists that are read, and of those that are like them and are not.
        self.lists: Sequence[str] = named
        self.other_lists: Sequence[str] = ()
        if start and not (named or self._is_array) and (outline := self._outline()):
            self.lists, self.other_lists = outline.choose(likeness)

    def __iter__(self) -> Iterator[Row]:
        for line, value in self._values():
            if isinstance(value, dict):
                yield line, _flat(value, _DEEPEST_COLUMN)
            else:
                yield line, "it is not JSON" if value is _NOT_JSON else "it is not a JSON object"

    def notes(self) -> Iterator[str]:
        if self.lists and not self._named:
            yield f"The rows were found in {formats.listed(self.lists)}; --rows names other lists."
        if self.other_lists:
            yield f"The rows in {formats.some(self.other_lists)} were not read."

    def _outline(self) -> Outline | None:
        try:
            return Outline(self._text)
        except BadFile:
            # In JSON Lines, a broken first line costs only itself.
            if self._has_whole_lines:
                return None
            raise

    def _values(self) -> _NumberedValues:
        if self.lists:
            yield from (rows := RowsAt(self._text, self.lists))
            if self._named and rows.unmet:
                raise Outline(self._text).missing(min(rows.unmet))
        elif self._is_array:
            yield from _streamed(self._text)
        else:
            yield from _unwrapped(_by_line(self._text) if self._has_whole_lines else _streamed(self._text))


def _by_line(text: TextIO) -> _NumberedValues:
    text.seek(0)
    for number, line in enumerate(lines(text), start=1):
        try:
            yield number, json.loads(line.rstrip(", \t\r\n").lstrip("\ufeff"))
        except (ValueError, RecursionError):
            if not _NO_ROW.fullmatch(line):
                yield number, _NOT_JSON


def _streamed(text: TextIO) -> _NumberedValues:
    """The items of arrays, and objects that follow each other, however they are spread over lines."""
    cursor = JsonCursor(text)
    while ahead := cursor.peek():
        for _ in cursor.members() if ahead == "[" else range(1):
            yield cursor.line, cursor.value()


def _unwrapped(values: _NumberedValues) -> _NumberedValues:
    """A file that is one object may be a whole table, in one of the shapes that pandas writes."""
    first = list(islice(values, 2))
    if len(first) != 1 or not isinstance(whole := first[0][1], dict):
        return chain(first, values)
    return ((first[0][0], row) for row in _rows_of_table(whole))


def _rows_of_table(whole: dict[str, Any]) -> Iterable[Any]:
    parts = list(whole.values())
    names, data = whole.get("columns"), whole.get("data")
    if isinstance(names, list) and isinstance(data, list) and all(isinstance(cells, list) for cells in data):
        return (dict(zip(map(str, names), cells, strict=False)) for cells in data)
    if parts and all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        return (dict(zip(whole, cells, strict=True)) for cells in zip(*parts, strict=True))
    if parts and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        if all(key.isdigit() for key in whole):
            return parts
        return ({name: cells[index] for name, cells in whole.items()} for index in parts[0])
    return [whole]


def _flat(value: dict[str, Any], depth: int) -> dict[str, object]:
    flat = dict(value)
    for name, inner in value.items():
        if depth and type(inner) is dict:
            flat.update((f"{name}.{key}", cell) for key, cell in _flat(inner, depth - 1).items())
    return flat
