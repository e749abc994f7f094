"""A file as rows of named cells, whatever its format."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import IO

from collectors.files.column_guessing import knows
from collectors.files.errors import BadFile
from collectors.files.formats.csv_rows import CsvRows
from collectors.files.formats.json_rows import is_json, json_rows
from collectors.files.options import ImportOptions

_ROWS_FOR_COLUMNS = 1000
_MOST_COLUMNS = 2000


class Table:
    """Each iteration starts at the top."""

    def __init__(self, file: IO[bytes], text: io.TextIOWrapper, options: ImportOptions) -> None:
        self._file = file
        self._text = text
        self._size = file.seek(0, io.SEEK_END)
        file.seek(0)
        as_json = is_json(text.read(1 << 16))
        text.seek(0)
        self.csv = None if as_json else CsvRows(text, partial(knows, options))
        self._rows_share_lines = False
        self.columns = self.csv.header if self.csv else self._json_columns()
        if len(self.columns) > _MOST_COLUMNS:
            raise BadFile(f"the file has more than the limit of {_MOST_COLUMNS:,} columns")

    def __iter__(self) -> Iterator[tuple[str, dict[str, object] | str]]:
        """Each row has its place: `line 12`, or `item 12` in JSON that has many rows to a line."""
        for number, (line, cells) in enumerate(self.csv or json_rows(self._text), start=1):
            yield f"item {number:,}" if self._rows_share_lines else f"line {line:,}", cells

    @property
    def share_read(self) -> float:
        return self._file.tell() / self._size

    def _json_columns(self) -> list[str]:
        columns: dict[str, None] = {}
        problem = "the file has no rows"
        line_above = 0
        for line, cells in islice(json_rows(self._text), _ROWS_FOR_COLUMNS):
            self._rows_share_lines |= line == line_above
            line_above = line
            if isinstance(cells, str):
                problem = f"line {line:,}: {cells}"
            elif len(columns) <= _MOST_COLUMNS:
                columns |= dict.fromkeys(cells)
        if not columns:
            raise BadFile(problem)
        return list(columns)


@contextmanager
def opened(file: IO[bytes], name: str, options: ImportOptions) -> Iterator[Table]:
    """`file` must be seekable, and stays open. Whatever goes wrong in reading it becomes `BadFile`."""
    file.seek(0)
    unpacked = gzip.GzipFile(fileobj=file, mode="rb") if name.lower().endswith(".gz") else file
    text = io.TextIOWrapper(unpacked, "utf-8-sig", newline="")
    try:
        yield Table(file, text, options)
    except UnicodeDecodeError:
        raise BadFile('the file is not text in UTF-8; in a spreadsheet, save it as "CSV UTF-8"') from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadFile(f"the gzip file is damaged: {error}") from None
    finally:
        text.detach()
