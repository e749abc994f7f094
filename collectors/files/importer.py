"""Imports a file: reads all of it, then sends it in batches. Memory stays flat, whatever its size."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import IO, Literal, Protocol, TypeVar

from breakerboard._protocol.records import Receipt, Record, Score
from collectors.files.formats import table
from collectors.files.options import ImportOptions
from collectors.files.report import ImportReport
from collectors.files.spool import read

T = TypeVar("T", Record, Score)
Phase = Literal["Reading", "Importing"]

# A batch is one transaction, and an operator's change may have to wait for it.
_BATCH_ITEMS = 1000
_BATCH_BYTES = 2 * 2**20


class ImportReceipt(Receipt):
    # Of the scores that were not rejected, those whose request is not in the store.
    waiting: int = 0


class ImportTarget(Protocol):
    """Where a file goes. Sending a batch again must add nothing."""

    def add_records(self, records: Sequence[Record]) -> ImportReceipt: ...

    def add_scores(self, scores: Sequence[Score]) -> ImportReceipt: ...


def import_file(
    file: IO[bytes],
    name: str,
    options: ImportOptions,
    target: ImportTarget | None,
    on_progress: Callable[[Phase, float], None] = lambda phase, share: None,
) -> ImportReport:
    """With no target, only reads. Raises `BadFile` before anything is sent, or else whatever the target raises."""
    with ExitStack() as files:
        with table.opened(file, name, options) as rows:
            reading = read(rows, options, files, partial(on_progress, "Reading"))
        report, on_sent = reading.report, partial(on_progress, "Importing")
        if target is not None and report.is_scores:
            _send(reading.scores(), target.add_scores, report, on_sent)
        elif target is not None:
            _send(reading.records(), target.add_records, report, on_sent)
        return report


def _send(
    entries: Iterator[tuple[str, T, int]],
    add: Callable[[Sequence[T]], ImportReceipt],
    report: ImportReport,
    on_progress: Callable[[float], None],
) -> None:
    sent = 0
    for places, items in _batches(entries):
        receipt = add(items)
        report.added += receipt.accepted
        report.duplicates += receipt.duplicates
        report.waiting += receipt.waiting
        for rejection in receipt.rejected:
            report.leave_out(places[rejection.index], rejection.error)
        sent += len(items)
        on_progress(sent / report.read)


def _batches(entries: Iterator[tuple[str, T, int]]) -> Iterator[tuple[list[str], list[T]]]:
    places: list[str] = []
    items: list[T] = []
    size = 0
    for place, item, item_size in entries:
        places.append(place)
        items.append(item)
        size += item_size
        if len(items) >= _BATCH_ITEMS or size >= _BATCH_BYTES:
            yield places, items
            places, items, size = [], [], 0
    if items:
        yield places, items
