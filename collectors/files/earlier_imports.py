"""Knows a file again, and says what importing it once more would do."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import IO

from msgspec import Struct

from model import formats
from model.imports import LINES_COMPARED, Import, NewImport

_LONGEST_LINE = 2**16
_CHOOSING_ROWS = {"--where", "--rows"}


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
    """The imports of the same rows of this file, unless the new options only name more scores, fewer, or a primary."""
    return [
        each
        for each in imports
        if each.digest in new.digests
        and not _changed(new, each) & _CHOOSING_ROWS
        and (_makes_other_rows(new, each) or _moves_a_score(new, each))
    ]


def would_double(new: NewImport, earlier: Import) -> bool:
    """Under another `--path` the rows may well be other requests, as in a file with a column for each path."""
    paths = dict(earlier.options).get("--path"), dict(new.options).get("--path")
    return _makes_other_rows(new, earlier) and (paths[0] == paths[1] or None in paths)


def _changed(new: NewImport, earlier: Import) -> set[str]:
    return {option for option, _ in set(earlier.options) ^ set(new.options)}


def _makes_other_rows(new: NewImport, earlier: Import) -> bool:
    """A request stays the same whichever scores it is given. A path's scores are all that their rows hold."""
    harmless = {"--primary"} if new.content == "path_scores" else {"--primary", "--score"}
    return bool(_changed(new, earlier) - harmless)


def _moves_a_score(new: NewImport, earlier: Import) -> bool:
    scores = {value for option, value in (*earlier.options, *new.options) if option == "--score"}
    return len({each.partition("=")[0] for each in scores}) < len(scores)


def described(earlier: Sequence[Import]) -> str:
    newest, *others = earlier
    more = f", and before that {formats.some([f'import {each.id}' for each in others])}" if others else ""
    return f"import {newest.id}, on {newest.time:%Y-%m-%d %H:%M} UTC with {newest.arguments}{more}"
