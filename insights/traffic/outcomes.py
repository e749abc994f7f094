"""What became of each request. Pages, alerts, objectives, guards and the what-if all count by `classify`."""

from __future__ import annotations

from dataclasses import dataclass, replace

from breakerboard._protocol.records import Record
from insights.traffic.bad_requests import BadCount
from model.causes import is_per_key
from model.rollups.tally import Cell, Metric, Tally


@dataclass(frozen=True, slots=True)
class Outcomes:
    """Each request is in exactly one of the first five counts. A share is None where it cannot be told."""

    # With no primary known, every answered request is counted here.
    primary: float
    # Answered by another path, since the app skipped the primary on purpose, as `when=` does, or chose to begin
    # on another.
    routed: float
    # Answered by another path, since the primary gave no answer.
    fell_back: float
    # Turned away on purpose, since the caller had passed its own limit. The service's overall limit turns away
    # callers who did nothing wrong, so those requests have failed.
    refused: float
    failed: float
    # Of those that failed, the ones that were never meant for the primary.
    failed_after_routing: float
    knows_primary: bool

    def __add__(self, other: Outcomes) -> Outcomes:
        counts = ("primary", "routed", "fell_back", "refused", "failed", "failed_after_routing")
        return replace(self, **{name: getattr(self, name) + getattr(other, name) for name in counts})

    @property
    def requests(self) -> float:
        return self.primary + self.on_fallback + self.unanswered

    @property
    def on_fallback(self) -> float:
        return self.routed + self.fell_back

    @property
    def unanswered(self) -> float:
        return self.refused + self.failed

    @property
    def owed_an_answer(self) -> BadCount:
        """The requests that should have been answered, and those of them that were not."""
        return BadCount(self.requests - self.refused, self.failed)

    @property
    def meant_for_primary(self) -> BadCount:
        """The requests that the primary should have answered, and those of them that it did not."""
        lost = self.fell_back + self.failed - self.failed_after_routing
        return BadCount(self.primary + lost, lost)

    @property
    def is_all_refused(self) -> bool:
        """A limit that no caller gets past is an outage, whatever it was meant for."""
        return self.refused > 0 and self.refused == self.requests

    def share(self, count: float) -> float | None:
        """Of all requests."""
        requests = self.requests
        return count / requests if requests > 0 else None

    def path_share(self, count: float) -> float | None:
        """For a count that means something only once the primary is known."""
        return self.share(count) if self.knows_primary else None


def classify(tally: Tally, primary: str | None = None) -> Outcomes:
    on_primary = on_others = limited = failed = after_routing = 0.0
    for cell in tally.cells(Metric.ANSWERED):
        if primary is None or cell.path == primary:
            on_primary += cell.count
        else:
            on_others += cell.count
    for cell in tally.cells(Metric.FAILED):
        if cell.name == "rate_limited":
            limited += cell.count
        else:
            failed += cell.count
            after_routing += cell.count if cell.detail == primary else 0
    by_key = (cell.count for cell in tally.cells(Metric.MISS, name="rate_limited") if is_per_key(cell.detail))
    refused = min(limited, sum(by_key)) if limited else 0.0
    # Counters, and rollups of release 0.1.0, do not say which failures had skipped the primary. Hence the `min`.
    routed = max(0, tally.count(Metric.MISS, primary, "skipped") - after_routing) if on_others else 0.0
    for cell in tally.cells(Metric.CHOSEN):
        if primary not in (None, cell.detail, cell.path):
            routed += 0 if cell.name else cell.count
            after_routing += 0 if cell.name in ("", "rate_limited") else cell.count
    routed = min(on_others, routed)
    failed += limited - refused
    return Outcomes(on_primary, routed, on_others - routed, refused, failed, after_routing, primary is not None)


def unintended_misses(tally: Tally, path: str | None) -> dict[str, float]:
    """By cause, the path's attempts that gave no answer, without those that were routed or refused on purpose.

    Nor is a hedge a miss when the path before it answered.
    """
    counts: dict[str, float] = {}
    for cell in tally.cells(Metric.MISS, path):
        if cell.name not in ("skipped", "cancelled") and not (cell.name == "rate_limited" and is_per_key(cell.detail)):
            counts[cell.name] = counts.get(cell.name, 0) + cell.count
    if overtaken := tally.count(Metric.CANCELLED, path, "overtaken"):
        counts["cancelled"] = overtaken
    return counts


def classify_record(record: Record, primary: str | None) -> Outcomes:
    """One request. With no primary known, the path that it tried first stands for it."""
    end = Cell(Metric.FAILED if record.cause else Metric.ANSWERED, record.path, record.cause or "", "", 1)
    misses = (Cell(Metric.MISS, each.path, each.cause, each.error or "", 1) for each in record.attempts if each.cause)
    first = record.attempts[0].path
    chosen = [Cell(Metric.CHOSEN, record.path, record.cause or "", first, 1)] if record.chose_first_path else []
    return classify(Tally((end, *misses, *chosen)), primary or first)
