"""Moves through JSON of any size. Python's own decoder reads the values, as it takes the NaN that Python writes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from collectors.files.errors import BadFile
from collectors.files.formats.lines import LONGEST_ROW, too_long

CHUNK = 1 << 16
REMARK = r"(?:```|//)[^\r\n]*"
# Enough that no number or remark is cut in two.
_AHEAD = 4096
_BETWEEN = re.compile(rf"(?:[\s,]|{REMARK}[\r\n])*+")
_decode_at = json.JSONDecoder().raw_decode


class JsonCursor:
    """Starts at the top. It passes over commas and remarks, wherever they stand."""

    def __init__(self, text: TextIO) -> None:
        text.seek(0)
        self._text = text
        self._buffer = ""
        self._at = self._counted = 0
        self._line = 1
        self._at_end = False

    @property
    def line(self) -> int:
        self._line += self._buffer.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def peek(self) -> str:
        """The first character of what comes next, or nothing at the end."""
        while True:
            self._at = _BETWEEN.match(self._buffer, self._at).end()  # type: ignore[union-attr]
            if self._at_end or len(self._buffer) - self._at >= _AHEAD:
                return self._buffer[self._at : self._at + 1]
            self._read(CHUNK)

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, self._at = _decode_at(self._buffer, self._at)
            except (ValueError, RecursionError) as error:
                # Either the value goes on in what is still unread, or it is broken. Only reading on tells which.
                held = len(self._buffer) - self._at
                if self._at_end or held > LONGEST_ROW:
                    raise self._broken(error) from None
                self._read(max(CHUNK, min(held, LONGEST_ROW + 1 - held)))
            else:
                return value

    def value_at_hand(self) -> Any:
        """The array or object that comes next, if all of it has been read already. Otherwise None."""
        try:
            value, self._at = _decode_at(self._buffer, self._at)
        except (ValueError, RecursionError):
            return None
        return value

    def members(self) -> Iterator[str | int]:
        """Enters the array or object that comes next. After each index or key, the caller must read the value."""
        is_array = self.peek() == "["
        self._at += 1
        index = 0
        while (ahead := self.peek()) != ("]" if is_array else "}"):
            if not ahead:
                raise BadFile(
                    f"the file ends before its JSON {'array' if is_array else 'object'} does; was it cut short?"
                )
            yield index if is_array else self._key()
            index += 1
        self._at += 1

    def _key(self) -> str:
        if not isinstance(key := self.value(), str) or self.peek() != ":":
            raise BadFile(f"line {self.line:,}: the JSON is broken or cut short (Expecting a name and ':')")
        self._at += 1
        return key

    def _read(self, size: int) -> None:
        more, self._line = self._text.read(size), self.line
        self._at_end = not more
        self._buffer, self._at, self._counted = self._buffer[self._at :] + (more or "\n"), 0, 0

    def _broken(self, error: Exception) -> BadFile:
        if not isinstance(error, json.JSONDecodeError):
            return BadFile(f"line {self.line:,}: the JSON nests too deeply, or holds a number that is too long")
        if not self._at_end and (error.pos > len(self._buffer) - 10 or error.msg.startswith("Unterminated")):
            return too_long(self.line)
        line = self.line + error.doc.count("\n", self._at, error.pos)
        return BadFile(f"line {line:,}: the JSON is broken or cut short ({error.msg.removesuffix(' at')})")
