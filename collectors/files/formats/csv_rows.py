"""Rows of a table, as programs write it and as spreadsheets save it."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple, TextIO

from collectors.files.errors import BadFile, shown
from collectors.files.formats.lines import LONGEST_ROW, Row, lines

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
_BLANK = {"", "-"}
_SUMMING = {"total", "totals", "grand total", "sum", "average", "mean", "avg", "median", "gesamt", "summe"}
# A number, a date or a time of day, which a column is hardly ever named.
_FIGURE = re.compile(r"[+-]?\d[\d.,:/ TZ+-]*")

# Retrieved passages in one cell easily pass the module's own limit of 128 KiB.
csv.field_size_limit(LONGEST_ROW)


class _Line(NamedTuple):
    number: int
    separator: str
    cells: list[str]

    @property
    def has_figures(self) -> bool:
        return any(map(_FIGURE.fullmatch, self.cells))


class CsvRows:
    """The header is the line near the top, split by any separator, whose cells have the most `weight` as names."""

    def __init__(self, text: TextIO, weight: Callable[[str], int]) -> None:
        self._text = text
        top = [
            _Line(number, separator, cells)
            for number, line in enumerate(islice(lines(text), _HEADER_WITHIN), start=1)
            for separator in _SEPARATORS
            if any(cells := _header_cells(line, separator))
        ]
        if not top:
            raise BadFile("the file is empty")
        self._header_line, self.separator, self.header = max(top, key=partial(_likeness_to_header, top, weight))
        for name in filter(weight, self.header):
            if self.header.count(name) > 1:
                raise BadFile(f"line {self._header_line}: two columns are named {shown(name)}; rename one")
        self._has_rows_above = any(
            line.has_figures and sum(map(bool, line.cells)) >= sum(map(bool, self.header))
            for line in top
            if line.number < self._header_line and line.separator == self.separator
        )
        # The lines at the bottom that only sum up the others, once the rows have been read.
        self._summing_lines: list[int] = []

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
        self._summing_lines = [line for line, _ in held]

    def notes(self) -> Iterator[str]:
        if self._has_rows_above:
            yield f"Line {self._header_line} was taken as the header, and the lines above it were skipped."
        for line in self._summing_lines:
            yield f"Line {line:,} is a total of the others, and was skipped."

    def _cells(self) -> Iterator[tuple[int, list[str]]]:
        for line, cells in self._records():
            cells = [cell.strip() for cell in cells]
            if _BLANK.issuperset(cells):
                continue
            # Files that were joined end to end repeat their header.
            if cells[0] != "```" and [cells[0].lstrip("\ufeff"), *cells[1:]] != self.header:
                yield line, cells

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Spaces after a closing quote are taken out once one is met, since that also touches quotes within cells."""
        self._text.seek(0)
        below = islice(lines(self._text), self._header_line, None)
        padded = re.compile(rf'"[^\S\r\n{self.separator}]++(?=[\r\n{self.separator}]|$)')
        line = self._header_line + 1
        held: list[str] = []
        for source in (below, (padded.sub('"', each) for each in chain(held, below))):
            taken: list[str] = []
            try:
                # Without `strict`, a quote that is never closed would swallow the rows below it unseen.
                for cells in csv.reader(
                    _noted(source, taken), delimiter=self.separator, skipinitialspace=True, strict=True
                ):
                    yield line, cells
                    line += len(taken)
                    taken.clear()
            except csv.Error as error:
                held[:], problem = taken, error
            else:
                return
        raise BadFile(f'line {line:,}: a quoted cell does not end properly ({problem}); write " in it as ""')


def _noted(source: Iterator[str], taken: list[str]) -> Iterator[str]:
    for line in source:
        taken.append(line)
        yield line


def _likeness_to_header(top: list[_Line], weight: Callable[[str], int], line: _Line) -> tuple[int, bool, bool, int]:
    """A row of data may hold a word such as `error`, and has more filled cells than a header with a blank one."""
    names, has_figures = set(line.cells) - {""}, line.has_figures
    below = next((each for each in top if each.number > line.number and each.separator == line.separator), line)
    heads_rows = not has_figures and len(names) > 1 and len(below.cells) == len(line.cells)
    return max(0, sum(map(weight, names)) - has_figures), heads_rows, not has_figures, len(names)


def _header_cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))]
