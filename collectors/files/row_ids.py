"""Ids for rows that have none, so that importing a file again adds nothing while equal rows in it all count.

A row with a time is known by its values and by how many equal rows stand above it, so it is also recognized in a log
that has grown, or in an export that overlaps another. Without a time, equal values in two files say little, so such a
row is known by the whole file and its place in it.
"""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from contextlib import ExitStack
from datetime import datetime
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from model.times import to_ms

# Equal rows are counted on disk, one part at a time: a million rows take under 1 MB of memory.
_PARTS = 64
_WHOLE = re.compile(r"-?\d+[.,]0")
_NO_FAULT = re.compile(r"0|2\d\d|false|no|ok|success", re.IGNORECASE)


def fault_as_written(field: str, cell: object) -> str | None:
    """A cause or an error as it goes into an id. Stores hold those ids, so this must not follow how cells are read."""
    if isinstance(cell, dict | list):
        kind = (cell.get("type") or cell.get("code")) if isinstance(cell, dict) else None
        cell = (kind or "error") if cell else ""
    text = " ".join(unicodedata.normalize("NFC", str(cell)).strip("\x00").split())
    text = text[:-2] if _WHOLE.fullmatch(text) else text
    if not text or _NO_FAULT.fullmatch(text):
        return None
    return text.lower() if field == "cause" else text


def fingerprint(values: bytes, other_cells: Iterable[object]) -> bytes:
    """Of a request's values and its row's other cells, which a spreadsheet may have spelled another way."""
    others = sorted(str(cell).replace(",", ".").lower().removesuffix(".0") for cell in other_cells if cell or cell == 0)
    return hashlib.blake2b(values + "\n".join(others).encode(errors="replace"), digest_size=8).digest()


class RowIds:
    """`note` every row, then `settle`, then ask `next_id` for the same rows in the same order."""

    def __init__(self, files: ExitStack) -> None:
        self._files = files
        self._parts: dict[int, IO[bytes]] = {}
        self._whole = hashlib.blake2b(digest_size=8)
        self.untimed = 0
        self._untimed_given = 0

    def note(self, print_: bytes, time: datetime | None) -> None:
        if time is None:
            self._whole.update(print_)
            self.untimed += 1
            return
        if (part := print_[0] % _PARTS) not in self._parts:
            self._parts[part] = self._files.enter_context(TemporaryFile())  # noqa: SIM115
        self._parts[part].write(print_)

    def settle(self) -> None:
        """Replaces each fingerprint on disk by the number of equal ones before it."""
        for part in self._parts.values():
            part.seek(0)
            prints = np.frombuffer(part.read(), np.uint64)
            order = np.argsort(prints, kind="stable")
            earlier = np.empty(len(prints), "<u8")
            earlier[order] = np.arange(len(prints)) - np.searchsorted(prints[order], prints[order])
            part.seek(0)
            part.write(earlier.tobytes())
            part.seek(0)

    def next_id(self, print_: bytes, time: datetime | None) -> str:
        """Ids rise with time or place, which keeps the store's index fast."""
        if time is None:
            self._untimed_given += 1
            return f"file-{self._whole.hexdigest()}-{self._untimed_given:07d}"
        earlier = int.from_bytes(self._parts[print_[0] % _PARTS].read(8), "little")
        return f"row-{to_ms(time):x}-{print_.hex()}-{earlier}"
