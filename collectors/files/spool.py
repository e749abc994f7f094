"""Reads a whole file into a spool on disk, so that nothing is stored from one that turns out broken or ambiguous."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from tempfile import TemporaryFile

import msgspec

from breakerboard._protocol.records import Record, Score
from collectors.files.column_guessing import ColumnMapping, key_of
from collectors.files.convert import Converter
from collectors.files.errors import BadFile, BadRow, shown
from collectors.files.formats.table import Table
from collectors.files.options import ImportOptions
from collectors.files.report import ImportReport
from collectors.files.row_ids import RowIds, fingerprint
from collectors.files.values.dates import Dates
from collectors.files.values.numbers import Numbers
from model import limits

_ROWS_A_REPORT = 2000
_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode
_decode_record = msgspec.json.Decoder(tuple[str, bytes, Record]).decode
_decode_score = msgspec.json.Decoder(tuple[str, Score]).decode


def read(table: Table, options: ImportOptions, files: ExitStack, on_progress: Callable[[float], None]) -> Spool:
    reading = Spool(table, options, files, on_progress)
    decimal, date_order = reading.corrections()
    if decimal or date_order:
        options = replace(options, decimal=decimal or options.decimal, date_order=date_order or options.date_order)
        return read(table, options, files, on_progress)
    reading.finish()
    return reading


class Spool:
    """One pass over a file. Its temporary files close with `files`."""

    def __init__(
        self, table: Table, options: ImportOptions, files: ExitStack, on_progress: Callable[[float], None]
    ) -> None:
        self._table = table
        self._options = options
        self._layout = ColumnMapping(table.columns, options)
        self._numbers = Numbers(options.decimal, points_are_usual=table.csv is None or table.csv.separator == ",")
        self._dates = Dates(options.date_order, options.zone)
        self._spool = files.enter_context(TemporaryFile())  # noqa: SIM115
        self._ids = RowIds(files)
        self._spelling: dict[str, str] = {}
        self.report = ImportReport(options.service, self._layout.is_scores)
        for column in table.columns:
            self._layout.use_of(column)
        if table.csv:
            self._layout.check_named_columns()
        self._read_rows(on_progress)
        self._layout.check_named_columns()

    def corrections(self) -> tuple[str | None, str | None]:
        """The decimal mark and the date order, each if a cell was read by the wrong one."""
        return self._numbers.convention.correction(), self._dates.convention.correction()

    def finish(self) -> None:
        if not (self.report.read or self.report.left_out or self.report.unscored):
            raise BadFile("the file has no rows")
        self._ids.settle()
        self._unify_paths()
        self.report.notes.extend(self._notes())

    def records(self) -> Iterator[tuple[str, Record, int]]:
        """Each with its place in the file and its size in bytes."""
        self._spool.seek(0)
        for entry in self._spool:
            place, print_, record = _decode_record(entry)
            record.id = record.id or self._ids.next_id(print_, record.time)
            yield place, msgspec.structs.replace(record, path=self._spelling[record.path]), len(entry)

    def scores(self) -> Iterator[tuple[str, Score, int]]:
        self._spool.seek(0)
        for entry in self._spool:
            yield *_decode_score(entry), len(entry)

    def _read_rows(self, on_progress: Callable[[float], None]) -> None:
        converter = Converter(self._layout, self._options, self._numbers, self._dates, self.report)
        for count, (place, cells) in enumerate(self._table):
            if count % _ROWS_A_REPORT == 0:
                on_progress(self._table.share_read)
            try:
                if isinstance(cells, str):
                    raise BadRow(cells)
                if self._layout.is_scores:
                    scores = converter.scores(place, cells)
                    self._spool.writelines(_encode((place, score)) + b"\n" for score in scores)
                    self.report.read += len(scores)
                elif count or not converter.is_units(place, cells):
                    self._keep(place, converter.record(place, cells), cells)
            except BadRow as problem:
                self.report.leave_out(place, str(problem))

    def _keep(self, place: str, record: Record, cells: dict[str, object]) -> None:
        print_ = b""
        if record.id is None:
            # Scores count among the other cells, so that naming one more with --score makes no new requests.
            values = _encode_sorted(msgspec.structs.replace(record, path=_path_key(record.path), scores={}))
            use_of = self._layout.use_of
            print_ = fingerprint(values, [cell for column, cell in cells.items() if not use_of(column).fields])
            self._ids.note(print_, record.time)
        self._spool.write(_encode((place, print_, record)) + b"\n")
        self.report.note(record)
        if len(self.report.paths) > (most := limits.NAMES["path"]):
            raise BadFile(
                f"{place}: the file has more than the limit of {most} paths, such as {shown(record.path)}. Name "
                "the right column with --map path=COLUMN, or ignore this one with --map path= --path NAME"
            )

    def _unify_paths(self) -> None:
        """`Primary` among many `primary` is a slip of the hand, and would count as a fallback."""
        paths, unified = self.report.paths, Counter[str]()
        usual: dict[str, str] = {}
        for path in sorted(paths, key=lambda each: (-paths[each], each != _path_key(each), each)):
            self._spelling[path] = usual.setdefault(_path_key(path), path)
            unified[self._spelling[path]] += paths[path]
            if self._spelling[path] != path:
                self.report.notes.append(f"Path {shown(path)} was read as {shown(self._spelling[path])}.")
        self.report.paths = unified

    def _notes(self) -> Iterator[str]:
        options, report = self._options, self.report
        if report.is_scores:
            yield "Read as a score file, since it has no latency_ms column."
        if self._dates.assumed_utc:
            yield "Times with no offset were read as UTC; --timezone names another zone."
        if options.path and report.paths and options.path not in self._spelling:
            yield "Every row names its own path, so --path was not used; --map path= ignores the column."
        if "service" in map(key_of, self._table.columns):
            yield f"The service column was not used: every row belongs to {options.service}."
        for line in self._table.csv.summing_lines if self._table.csv else ():
            yield f"Line {line:,} is a total of the others, and was skipped."
        if self._ids.untimed and report.left_out:
            yield "These rows have no id or time, so an edited file counts as new. Import only the corrected rows."


@lru_cache(maxsize=256)
def _path_key(path: str) -> str:
    return re.sub(r"(?<=\w)\.$", "", unicodedata.normalize("NFKC", path).casefold())
