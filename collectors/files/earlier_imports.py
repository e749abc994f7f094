"""Knows a file again, and says what importing it once more would do."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import IO

from msgspec import Struct

from model.imports import LINES_COMPARED, Import, NewImport

_LONGEST_LINE = 2**16
_CHOOSING_ROWS = {"--where", "--rows"}
_ADDING = {"--score", "--primary"}


class ImportStart(Struct):
    # None if nothing was begun, since the same rows were imported before and read another way.
    id: int | None
    # Of this file, or of what it has grown from, with other options. These are what `--replace` undoes.
    earlier: list[Import]


def digests(file: IO[bytes]) -> tuple[str, ...]:
    """As `NewImport.digests`."""
    running = hashlib.blake2b(digest_size=8)
    found: list[str] = []
    file.seek(0)
    while len(found) < LINES_COMPARED and (line := file.readline(_LONGEST_LINE)):
        running.update(line.rstrip(b"\r\n") + b"\n")
        found.append(running.hexdigest())
    return tuple(found)


def continued(new: NewImport, imports: Sequence[Import]) -> Import | None:
    """The import of this very file with the same options, which importing it again only completes."""
    same = (new.digests[-1:], new.size, new.options, new.content)
    return next((each for each in imports if ((each.digest,), each.size, each.options, each.content) == same), None)


def read_otherwise(new: NewImport, imports: Sequence[Import]) -> list[Import]:
    """The imports of the same rows of this file, unless the new options only add to theirs."""

    def differs(earlier: Import) -> bool:
        changed = {option for option, _ in set(earlier.options) ^ set(new.options)}
        only_adds = changed <= _ADDING and all(each in new.options for each in earlier.options if each[0] == "--score")
        return not (only_adds or changed & _CHOOSING_ROWS)

    return [each for each in imports if each.digest in new.digests and differs(each)]


def would_double(new: NewImport, earlier: Import) -> bool:
    """Under another `--path` the rows may well be other requests, as in a file with a column for each path."""
    paths = dict(earlier.options).get("--path"), dict(new.options).get("--path")
    return paths[0] == paths[1] or None in paths


def described(earlier: Sequence[Import]) -> str:
    newest, others = earlier[0], len(earlier) - 1
    more = f" and {others:,} before it" if others else ""
    return f"import {newest.id}{more}, on {newest.time:%Y-%m-%d %H:%M} UTC with {newest.arguments}"
