"""A service's recent past in steps that widen with age, so that one short read serves every window up to now."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlmodel import Session

from model.records import Origin
from model.rollups.tally import Cell, Tally
from model.rollups.tiers import TIERS, Horizons, Span, ceil_to, floor_to
from model.times import to_ms
from store.engine import key_values
from store.rollups import ranges

# How far back each tier but the coarsest is used, at least.
_REACH_S = (300, 3600, 6 * 3600)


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


def read(
    session: Session, service: str, now: datetime, reach: timedelta, *, prefer: str | None = None, detail: bool = False
) -> History:
    ladder = spans(to_ms(now - reach), to_ms(now), key_values.horizons(session))
    origin, buckets = ranges.read_spans(session, service, ladder, prefer, detail)
    by_start: dict[int, list[Cell]] = defaultdict(list)
    for start_ms, cells in buckets:
        by_start[start_ms] += cells
    steps = [
        Step(start_ms, start_ms + span.tier * 1000, Tally(by_start[start_ms]))
        for span in ladder
        for start_ms in range(span.start_ms, span.end_ms, span.tier * 1000)
        if by_start.get(start_ms)
    ]
    return History(origin, steps)


def spans(start_ms: int, now_ms: int, horizons: Horizons) -> list[Span]:
    """Oldest first. They begin on the hour before `start_ms`, which is to be over six hours ago."""
    ladder = []
    end_ms = ceil_to(now_ms + 1, TIERS[0])
    for tier, coarser, reach_s in zip(TIERS, TIERS[1:], _REACH_S, strict=False):
        edge_ms = min(end_ms, max(floor_to(now_ms - reach_s * 1000, coarser), horizons[tier]))
        ladder.append(Span(tier, edge_ms, end_ms))
        end_ms = edge_ms
    return [Span(TIERS[-1], floor_to(start_ms, TIERS[-1]), end_ms), *reversed(ladder)]
