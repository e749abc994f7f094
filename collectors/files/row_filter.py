"""Picks the rows that `--where` asks for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from collectors.files.column_guessing import key_of, listing
from collectors.files.errors import BadFile, shown
from collectors.files.tools import Tool
from collectors.files.values.text import plain_text
from model import formats


class RowFilter:
    """A row must have one of the values that are given for a column, in each such column. Case does not count."""

    def __init__(
        self,
        where: Sequence[tuple[str, str]],
        columns: Sequence[str],
        examples: Mapping[str, Sequence[str]],
        tool: Tool,
    ) -> None:
        self._where = where
        self._columns = columns
        self._examples = examples
        self._declaration = tool.declaration
        self._wanted: dict[str, set[str]] = {}
        for name, value in where:
            self._wanted.setdefault(self._column(name), set()).add(_compared(value))
        # In JSON, a column may first appear far down.
        self._unmet = self._wanted.keys() - columns
        self._kept = self._skipped = 0
        metric = self._column(tool.metric_column) if tool.metric_column else None
        if metric and metric not in self._wanted and len(examples.get(metric, ())) > 1:
            raise BadFile(
                f"{tool.name} writes a row for each metric; pick one, as in --where {metric}=http_req_duration. "
                f"{self._values_of(metric)}"
            )

    def keeps(self, cells: dict[str, object]) -> bool:
        if self._declaration and cells.get(self._declaration[0]) == self._declaration[1]:
            return False
        if self._unmet:
            self._unmet -= cells.keys()
        for column, values in self._wanted.items():
            if _compared(cells.get(column)) not in values:
                self._skipped += 1
                return False
        self._kept += 1
        return True

    def check(self) -> None:
        """After the last row."""
        if self._unmet:
            raise BadFile(f"--where: no column is named {shown(min(self._unmet))}. {listing(self._columns)}")
        if self._skipped and not self._kept:
            asked = formats.listed([shown(f"{name}={value}") for name, value in self._where])
            raise BadFile(f"--where: no row has {asked}. {'. '.join(map(self._values_of, self._wanted))}")

    def notes(self) -> Iterator[str]:
        if self._skipped:
            yield f"--where skipped {formats.counted(self._skipped, 'row')}."

    def _column(self, name: str) -> str:
        alike = (column for column in self._columns if key_of(column) == key_of(name))
        return name if name in self._columns else next(alike, name)

    def _values_of(self, column: str) -> str:
        values = [shown(value) for value in self._examples.get(column, ())]
        return f"The first rows of {shown(column)} have {formats.some(values, 20) or 'no value'}"


def _compared(cell: object) -> str:
    return "" if cell is None else plain_text(cell).casefold()
