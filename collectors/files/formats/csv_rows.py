"""Rows of a table, as programs write it and as spreadsheets save it."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TextIO

from collectors.files.errors import BadFile, shown
from collectors.files.formats.lines import LONGEST_ROW, Row, lines

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
_SUMMING = {"total", "totals", "grand total", "sum", "average", "mean", "avg", "median", "gesamt", "summe"}

# Retrieved passages in one cell easily pass the module's own limit of 128 KiB.
csv.field_size_limit(LONGEST_ROW)


class CsvRows:
    """The header is the line near the top, split by any separator, in which `knows` finds most columns."""

    def __init__(self, text: TextIO, knows: Callable[[str], bool]) -> None:
        self._text = text
        candidates = [
            (number, separator, cells)
            for number, line in enumerate(islice(lines(text), _HEADER_WITHIN), start=1)
            for separator in _SEPARATORS
            if any(cells := _header_cells(line, separator))
        ]
        if not candidates:
            raise BadFile("the file is empty")
        self._header_line, self.separator, self.header = max(
            candidates, key=lambda each: (len(set(filter(knows, each[2]))), len(set(each[2]) - {""}))
        )
        for name in filter(knows, self.header):
            if self.header.count(name) > 1:
                raise BadFile(f"line {self._header_line}: two columns are named {shown(name)}; rename one")
        # The lines at the bottom that only sum up the others, once the rows have been read.
        self.summing_lines: list[int] = []

    def __iter__(self) -> Iterator[Row]:
        width = len(self.header)
        held: list[Row] = []
        for line, cells in self._cells():
            row: Row = line, dict(zip(self.header, cells, strict=False))
            if any(cells[width:]):
                row = line, f"it has {len(cells)} cells and the header {width}; quote a cell that holds the separator"
            if next(filter(None, cells)).lower().rstrip(":") in _SUMMING and len(held) < len(_SUMMING):
                held.append(row)
                continue
            yield from held
            held.clear()
            yield row
        self.summing_lines = [line for line, _ in held]

    def _cells(self) -> Iterator[tuple[int, list[str]]]:
        self._text.seek(0)
        below = islice(lines(self._text), self._header_line, None)
        # Without `strict`, a quote that is never closed would swallow the rows below it unseen.
        reader = csv.reader(below, delimiter=self.separator, skipinitialspace=True, strict=True)
        line = self._header_line + 1
        try:
            for cells in reader:
                cells = [cell.strip() for cell in cells]
                # Files that were joined end to end repeat their header.
                if any(cells) and cells[0] != "```" and [cells[0].lstrip("\ufeff"), *cells[1:]] != self.header:
                    yield line, cells
                line = self._header_line + reader.line_num + 1
        except csv.Error as error:
            raise BadFile(
                f'line {line:,}: a quoted cell does not end properly ({error}); write " in it as ""'
            ) from None


def _header_cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))]
