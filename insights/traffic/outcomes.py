"""What became of each request. Pages, alerts, objectives, guards and the what-if all count by `classify`."""

from __future__ import annotations

from dataclasses import dataclass

from breakerboard._protocol.records import Record
from model.rollups.tally import Cell, Metric, Tally


@dataclass(frozen=True, slots=True)
class Outcomes:
    """Each request is in exactly one of the first five counts. A share is None where it cannot be told."""

    # With no primary known, every answered request is counted here.
    primary: float
    # Answered by another path, since the app skipped the primary on purpose, as `when=` does.
    routed: float
    # Answered by another path, since the primary gave no answer.
    fell_back: float
    # Turned away by the service's own rate limit.
    refused: float
    failed: float
    knows_primary: bool

    @property
    def requests(self) -> float:
        return self.primary + self.off_primary

    @property
    def on_fallback(self) -> float:
        return self.routed + self.fell_back

    @property
    def unanswered(self) -> float:
        return self.refused + self.failed

    @property
    def off_primary(self) -> float:
        return self.on_fallback + self.unanswered

    @property
    def primary_share(self) -> float | None:
        return self._share(self.primary) if self.knows_primary else None

    @property
    def fallback_share(self) -> float | None:
        return self._share(self.on_fallback) if self.knows_primary else None

    @property
    def off_primary_share(self) -> float | None:
        return self._share(self.off_primary) if self.knows_primary else None

    @property
    def failed_share(self) -> float | None:
        return self._share(self.unanswered)

    def _share(self, count: float) -> float | None:
        requests = self.requests
        return count / requests if requests > 0 else None


def classify(tally: Tally, primary: str | None = None) -> Outcomes:
    on_primary = on_others = refused = failed = 0.0
    for cell in tally.cells(Metric.ANSWERED):
        if primary is None or cell.path == primary:
            on_primary += cell.count
        else:
            on_others += cell.count
    for cell in tally.cells(Metric.FAILED):
        if cell.label == "rate_limited":
            refused += cell.count
        else:
            failed += cell.count
    # Rollups do not say which of the requests that skipped the primary went on to fail, so they are taken to be few.
    routed = min(on_others, tally.count(Metric.MISS, primary, "skipped")) if on_others else 0.0
    return Outcomes(on_primary, routed, on_others - routed, refused, failed, primary is not None)


def classify_record(record: Record, primary: str | None) -> Outcomes:
    """One request. With no primary known, the path that it tried first stands for it."""
    end = Cell(Metric.FAILED if record.cause else Metric.ANSWERED, record.path, record.cause or "", "", 1)
    misses = (Cell(Metric.MISS, each.path, each.cause, "", 1) for each in record.attempts if each.cause)
    return classify(Tally((end, *misses)), primary or record.attempts[0].path)
