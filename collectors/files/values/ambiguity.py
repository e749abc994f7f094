"""A habit of spelling that one cell can leave open and another can show, such as whether the day comes first."""

from __future__ import annotations

from collectors.files.errors import BadFile, shown


class Convention:
    def __init__(self, given: str | None, question: str) -> None:
        """`question` follows the ambiguous value in the message, and says how to answer it."""
        self._given = given
        self._question = question
        self._seen: set[str] = set()
        self._guesses: set[str] = set()
        self._doubt: tuple[str, str] | None = None
        self._doubt_is_slight = True

    def see(self, habit: str) -> None:
        """A cell can only be read this way."""
        self._seen.add(habit)

    def guess(self, place: str, cell: str, usual: str, *, slight: bool = False) -> str:
        """How to read an ambiguous cell for the time being. A slight doubt needs no proof from other cells."""
        if self._given:
            return self._given
        if self._doubt is None or (self._doubt_is_slight and not slight):
            self._doubt, self._doubt_is_slight = (place, cell), slight
        habit = next(iter(self._seen)) if len(self._seen) == 1 else usual
        self._guesses.add(habit)
        return habit

    def correction(self) -> str | None:
        """After the last row: the habit to read the file again with, if a guess was wrong. Raises if nothing tells."""
        if self._doubt is None or (self._doubt_is_slight and not self._seen):
            return None
        if len(self._seen) != 1:
            place, cell = self._doubt
            raise BadFile(f"{place}: {shown(cell)} {self._question}")
        return None if self._guesses == self._seen else next(iter(self._seen))
