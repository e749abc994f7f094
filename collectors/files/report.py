"""What became of a file, in counts and in words."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from breakerboard._protocol.records import Record
from collectors.files.errors import shown

_EXAMPLES = 10


@dataclass(slots=True)
class ImportReport:
    service: str
    is_scores: bool = False
    # Requests or scores that the file holds and that are fit to send.
    read: int = 0
    added: int = 0
    duplicates: int = 0
    # Scores whose request is not in the store.
    waiting: int = 0
    left_out: int = 0
    # The first few of those left out, each with its place in the file.
    reasons: list[str] = field(default_factory=list)
    scored: Counter[str] = field(default_factory=Counter)
    unscored: Counter[str] = field(default_factory=Counter)
    paths: Counter[str] = field(default_factory=Counter)
    # Shown because a wrong unit leaps out of it.
    slowest_ms: float = 0
    untimed: int = 0
    first: datetime | None = None
    last: datetime | None = None
    notes: list[str] = field(default_factory=list)
    _unscored_examples: dict[str, str] = field(default_factory=dict)

    def leave_out(self, place: str, reason: str) -> None:
        self.left_out += 1
        if len(self.reasons) < _EXAMPLES:
            self.reasons.append(f"{place}: {reason}")

    def leave_unscored(self, place: str, score: str, cell: object) -> None:
        self.unscored[score] += 1
        if cell is not None and cell != "":
            self._unscored_examples.setdefault(score, f"; {place} has {shown(cell)}")

    def note(self, record: Record) -> None:
        self.read += 1
        self.paths[record.path] += 1
        self.slowest_ms = max(self.slowest_ms, record.latency_ms)
        if (time := record.time) is None:
            self.untimed += 1
        else:
            self.first, self.last = min(self.first or time, time), max(self.last or time, time)

    def counted(self, count: int) -> str:
        return _counted(count, "score" if self.is_scores else "request")

    @property
    def headline(self) -> str:
        known = f"; {self.duplicates:,} {'was' if self.duplicates == 1 else 'were'} already there"
        return f"Added {self.counted(self.added)} to {self.service}{known if self.duplicates else ''}."

    @property
    def details(self) -> list[str]:
        details = []
        if self.paths:
            details.append(f"Paths: {', '.join(f'{path} ({count:,})' for path, count in self.paths.most_common())}.")
            details.append(f"Longest latency: {self.slowest_ms:,.1f} ms.")
        if self.first and self.last:
            details.append(f"Times: {self.first:%Y-%m-%d %H:%M:%S} to {self.last:%Y-%m-%d %H:%M:%S} UTC.")
        if self.untimed:
            details.append(f"{_counted(self.untimed, 'row')} with no time: given the time of import.")
        for score in sorted({*self.scored, *self.unscored}):
            unscored = f", {self.unscored[score]:,} left unscored{self._unscored_examples.get(score, '')}"
            details.append(f"Score {score}: {self.scored[score]:,} scored{unscored if self.unscored[score] else ''}.")
        if self.waiting:
            details.append(f"{self.counted(self.waiting)} with no request of that id in {self.service}: kept waiting.")
        return [*details, *self.notes]

    @property
    def problems(self) -> list[str]:
        if not self.left_out:
            return []
        more = self.left_out - len(self.reasons)
        return [f"{_counted(self.left_out, 'row')} left out:", *self.reasons, *([f"and {more:,} more"] if more else [])]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
