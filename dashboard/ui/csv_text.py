"""CSV for download, in which users' text stays text in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from datetime import datetime

CsvCell = str | int | float | datetime | None

# Spreadsheets in East Asian locales take the full-width signs for formulas too.
_STARTS_A_FORMULA = tuple("=+-@＝＋－＠")


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[CsvCell]]) -> bytes:
    """Numbers stay numbers, times are ISO 8601, None is empty, and text that could run as a formula gets a leading '.

    The byte-order mark is what makes Excel read the file as UTF-8.
    """
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_inert, header))
    writer.writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _inert(cell: CsvCell) -> CsvCell:
    if isinstance(cell, datetime):
        return cell.isoformat()
    if isinstance(cell, str) and (cell.lstrip().startswith(_STARTS_A_FORMULA) or cell.startswith(("\t", "\r"))):
        return f"'{cell}"
    return cell
