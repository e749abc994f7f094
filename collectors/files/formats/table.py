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

from collectors.files.column_guessing import likeness, weight
from collectors.files.errors import BadFile
from collectors.files.formats.csv_rows import CsvRows
from collectors.files.formats.json_rows import JsonRows, is_json
from collectors.files.options import ImportOptions

_ROWS_FOR_COLUMNS = 1000
_MOST_COLUMNS = 2000
_EXAMPLES = 20
_LONGEST_EXAMPLE = 200


class Table:
    """Each iteration starts at the top."""

    def __init__(self, file: IO[bytes], text: io.TextIOWrapper, options: ImportOptions) -> None:
        self._file = file
        self._text = text
        self._size = file.seek(0, io.SEEK_END)
        file.seek(0)
        as_json = is_json(text)
        text.seek(0)
        if options.rows and not as_json:
            raise BadFile("--rows names a list inside JSON, and this file is not JSON; --where picks rows of a table")
        self._rows = (
            JsonRows(text, options.rows, partial(likeness, options))
            if as_json
            else CsvRows(text, partial(weight, options))
        )
        self.csv = self._rows if isinstance(self._rows, CsvRows) else None
        self._rows_share_lines = False
        # The first few values of each column that has any, leaving out lists and objects.
        self.examples: dict[str, list[str]] = {}
        columns = self._read_first_rows()
        self.columns = self.csv.header if self.csv else columns
        if len(self.columns) > _MOST_COLUMNS:
            raise BadFile(f"the file has more than the limit of {_MOST_COLUMNS:,} columns")

    def __iter__(self) -> Iterator[tuple[str, dict[str, object] | str]]:
        """Each row has its place: `line 12`, or `item 12` in JSON that has many rows to a line."""
        for number, (line, cells) in enumerate(self._rows, start=1):
            yield f"item {number:,}" if self._rows_share_lines else f"line {line:,}", cells

    @property
    def share_read(self) -> float:
        return self._file.tell() / self._size

    def notes(self) -> Iterator[str]:
        """Once the rows have been read."""
        return self._rows.notes()

    def _read_first_rows(self) -> list[str]:
        columns: dict[str, None] = {}
        problem = "the file has no rows"
        line_above = 0
        for number, (line, cells) in enumerate(islice(self._rows, _ROWS_FOR_COLUMNS), start=1):
            self._rows_share_lines |= line == line_above
            line_above = line
            if isinstance(cells, str):
                problem = f"line {line:,}: {cells}" if line else f"item {number:,}: {cells}"
            elif len(columns) <= _MOST_COLUMNS:
                columns |= dict.fromkeys(cells)
                self._note_examples(cells)
        if not (columns or self.csv):
            raise BadFile(problem)
        return list(columns)

    def _note_examples(self, cells: dict[str, object]) -> None:
        for column, cell in cells.items():
            if cell is not None and cell != "" and not isinstance(cell, dict | list):
                examples = self.examples.setdefault(column, [])
                if len(examples) < _EXAMPLES and (example := str(cell)[:_LONGEST_EXAMPLE]) not in examples:
                    examples.append(example)


@contextmanager
def opened(file: IO[bytes], name: str, options: ImportOptions) -> Iterator[Table]:
    """`file` must be seekable, and stays open. Whatever goes wrong in reading it becomes `BadFile`."""
    with _as_text(file, name) as text:
        yield Table(file, text, options)


def holds_json(file: IO[bytes], name: str) -> bool:
    with _as_text(file, name) as text:
        return is_json(text)


@contextmanager
def _as_text(file: IO[bytes], name: str) -> Iterator[io.TextIOWrapper]:
    file.seek(0)
    unpacked = gzip.GzipFile(fileobj=file, mode="rb") if name.lower().endswith(".gz") else file
    text = io.TextIOWrapper(unpacked, "utf-8-sig", newline="")
    try:
        yield text
    except UnicodeDecodeError:
        raise BadFile('the file is not text in UTF-8; in a spreadsheet, save it as "CSV UTF-8"') from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadFile(f"the gzip file is damaged: {error}") from None
    finally:
        text.detach()
