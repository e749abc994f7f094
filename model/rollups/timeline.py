"""Rollups as they are read: a range as a whole, a range in steps, and the recent past in steps that widen."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from model.records import Origin
from model.rollups.tally import Tally
from model.times import Range, to_ms


@dataclass(frozen=True, slots=True)
class Totals:
    """A whole range, widened to rollup edges. `origin` is where its traffic comes from, or None if it has none."""

    range: Range
    origin: Origin | None
    tally: Tally
    # By their labels, about how many requests the other origins have in the range. These are left out.
    other_sources: dict[str, int] = field(default_factory=dict)

    @property
    def has_shares(self) -> bool:
        """Whether there are requests to take shares of. Counters of calls to each backend have none."""
        return self.tally.requests > 0 and self.origin is not Origin.ATTEMPT_COUNTERS


@dataclass(frozen=True, slots=True)
class Timeline:
    """A range in steps that add up to its `Totals`. A step with no data has an empty tally."""

    range: Range
    origin: Origin | None
    # The length of a whole step, unless that step has been split.
    step: timedelta
    # The round time at which each step starts. The first and the last hold only what lies within the range.
    times: list[datetime]
    tallies: list[Tally]

    def span(self, index: int) -> Range:
        """What the step holds."""
        is_last = index + 1 == len(self.times)
        return Range(max(self.times[index], self.range.start), self.range.end if is_last else self.times[index + 1])

    @property
    def spans(self) -> list[Range]:
        return [self.span(index) for index in range(len(self.times))]


@dataclass(frozen=True, slots=True)
class Step:
    start_ms: int
    end_ms: int
    tally: Tally


@dataclass(frozen=True, slots=True)
class History:
    origin: Origin | None
    # Oldest first, and only those that hold something.
    steps: list[Step]

    def last(self, window: timedelta, now: datetime, at_least: float = 0) -> Tally:
        """The window is widened to whole steps, and further until it holds `at_least` requests."""
        start_ms = to_ms(now - window)
        tallies = []
        for step in reversed(self.steps):
            if step.end_ms <= start_ms and at_least <= 0:
                break
            tallies.append(step.tally)
            at_least -= step.tally.requests if at_least > 0 else 0
        return Tally.joined(tallies)
