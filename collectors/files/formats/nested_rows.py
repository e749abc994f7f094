"""Rows that stand in lists inside a JSON document, such as `results.results`. The document is never held whole."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TextIO

from collectors.files.errors import BadFile, shown
from collectors.files.formats.json_cursor import JsonCursor
from model import formats, limits

# Keys, with None for a step into a list.
_Steps = tuple[str | None, ...]
_ITEMS_LOOKED_AT = 50
_MOST_NAMES = 1000
_PARTS_OF_A_RECORD = {"earlier_attempts", "stages", "retries"}
_TOO_LARGE = object()


class Outline:
    """The lists of objects in a file's first value, each by its dotted path, with the columns of its first rows."""

    def __init__(self, text: TextIO) -> None:
        self.lists: dict[str, set[str]] = {}
        self._own_columns: set[str] = set()
        self._is_a_record = False
        self._items: Counter[_Steps] = Counter()
        cursor = JsonCursor(text)
        self._walk(cursor, ())
        self._is_all = not cursor.peek()

    def choose(self, likeness: Callable[[Collection[str]], int]) -> tuple[list[str], list[str]]:
        """The lists to read, or none if the file's own values are the rows. Then those passed over that are alike.

        `likeness` says how much columns look like those of requests: 0 for not at all, and from 2 for certainly.
        """
        ranks = {path: likeness(columns) for path, columns in self.lists.items()}
        best = max(ranks.values(), default=0)
        if not (ranks and self._is_all) or self._is_a_record or (best < 2 and likeness(self._own_columns) > best):
            return [], []
        alike = [path for path, rank in ranks.items() if rank == best]
        outermost = [path for path in alike if not any(path.startswith(f"{other}.") for other in alike)]
        # GuideLLM has a list for each outcome. Its third, `incomplete`, has those that the benchmark's end cut off.
        sorted_by_outcome = [path for path in outermost if path.rpartition(".")[2] in ("successful", "errored")]
        if len(parents := {path[: path.rfind(".") + 1] for path in sorted_by_outcome}) == 1:
            chosen = [f"{min(parents)}{name}" for name in ("successful", "errored")]
            return chosen, [path for path in outermost if path not in chosen]
        if len(outermost) > 1:
            raise BadFile(f"the rows could be in {_listed(outermost)}; name one or more of these with --rows")
        return outermost, []

    def missing(self, path: str) -> BadFile:
        lists = (
            f"The lists of objects are {_listed(list(self.lists))}" if self.lists else "No list is nested in the file"
        )
        return BadFile(f"--rows: nothing is at {shown(path)}. {lists}")

    def _walk(self, cursor: JsonCursor, steps: _Steps) -> None:
        value = _whole_value(cursor, len(steps))
        if value is not _TOO_LARGE:
            return self._note(value, steps)
        self._note({}, steps)
        for member in cursor.members():
            self._walk(cursor, (*steps, member if isinstance(member, str) else None))
        return None

    def _note(self, value: Any, steps: _Steps) -> None:
        if steps and steps[-1] is None:
            if len(self._items) > _MOST_NAMES or self._items[steps] >= _ITEMS_LOOKED_AT:
                return
            self._items[steps] += 1
        elif steps:
            self._note_column(steps)
            self._is_a_record |= steps == ("latency_ms",) and not isinstance(value, dict | list)
        if len(steps) >= limits.NESTING:
            return
        if isinstance(value, dict):
            for key, inner in value.items():
                self._note(inner, (*steps, key))
        elif isinstance(value, list):
            for item in value[:_ITEMS_LOOKED_AT]:
                self._note(item, (*steps, None))

    def _note_column(self, steps: _Steps) -> None:
        start = len(steps) - steps[::-1].index(None) if None in steps else 0
        path = ".".join(filter(None, steps[:start]))
        if not path:
            columns = self._own_columns
        elif _PARTS_OF_A_RECORD.isdisjoint(steps[:start]) and (path in self.lists or len(self.lists) < _MOST_NAMES):
            columns = self.lists.setdefault(path, set())
        else:
            return
        if len(columns) < _MOST_NAMES:
            columns.add(".".join(filter(None, steps[start:])))


class RowsAt:
    """What is at these dotted paths, in the file's order. A path leads through every item of a list, or names one."""

    def __init__(self, text: TextIO, paths: Sequence[str]) -> None:
        self._text = text
        self._paths = paths
        # Those that led nowhere, once the rows have been read.
        self.unmet = set(paths)

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        """All on line 0, since a nested row is known by its number."""
        cursor = JsonCursor(self._text)
        while cursor.peek():
            for path, row in self._streamed(cursor, {path: f"{path}." for path in self._paths}, 0):
                # There the list's name may be all that says so.
                is_errored = path.rpartition(".")[2] == "errored" and isinstance(row, dict)
                yield 0, row | {"errored": True} if is_errored else row

    def _streamed(self, cursor: JsonCursor, ways: dict[str, str], depth: int) -> Iterator[tuple[str, Any]]:
        """`ways` has what is left of each path that leads here."""
        if path := self._ending(ways):
            for _ in cursor.members() if cursor.peek() == "[" else range(1):
                yield path, cursor.value()
        elif (value := _whole_value(cursor, depth)) is not _TOO_LARGE:
            yield from self._held(value, ways, depth)
        else:
            for member in cursor.members():
                yield from self._streamed(cursor, _onward(ways, member), depth + 1)

    def _held(self, value: Any, ways: dict[str, str], depth: int) -> Iterator[tuple[str, Any]]:
        if path := self._ending(ways):
            yield from ((path, row) for row in (value if isinstance(value, list) else [value]) if row is not None)
        elif ways and depth < limits.NESTING and isinstance(value, dict | list):
            for member, inner in value.items() if isinstance(value, dict) else enumerate(value):
                yield from self._held(inner, _onward(ways, member), depth + 1)

    def _ending(self, ways: dict[str, str]) -> str | None:
        path = next((path for path, rest in ways.items() if not rest), None)
        self.unmet -= {path}
        return path


def _whole_value(cursor: JsonCursor, depth: int) -> Any:
    if cursor.peek() not in ("[", "{") or depth >= limits.NESTING:
        return cursor.value()
    return _TOO_LARGE if (value := cursor.value_at_hand()) is None else value


def _onward(ways: dict[str, str], member: str | int) -> dict[str, str]:
    step = f"{member}."
    return {
        path: rest.removeprefix(step)
        for path, rest in ways.items()
        if rest.startswith(step) or (isinstance(member, int) and not rest.partition(".")[0].isdigit())
    }


def _listed(paths: Sequence[str]) -> str:
    return formats.some([repr(path[:100]) for path in paths], 10)
