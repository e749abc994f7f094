"""How each source and target is doing: its last success, its error, and what it found."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from insights.fleet import health
from insights.fleet.controls import Controls
from model.access import Identity
from model.reports import MISSED_BEATS, ReceivedReport
from queries.reader import Reader
from store.fleet import latest_reports

# Whether it can be read, not whether the service is well: a source that says "down" is working.
SourceState = Literal["failing", "stale", "waiting", "working"]
WORST_FIRST: tuple[SourceState, ...] = ("failing", "stale", "waiting", "working")


@dataclass(frozen=True, slots=True)
class SourceStatus:
    service: str
    name: str
    kind: str
    url: str
    state: SourceState
    interval_s: float
    polled_at: datetime | None
    succeeded_at: datetime | None
    error: str | None
    system: str
    found: str
    notes: tuple[str, ...]
    # Its own result first, then its components.
    checks: list[health.CheckResult]
    breakers: list[health.InstanceBreaker]


def sources(reader: Reader, who: Identity) -> list[SourceStatus]:
    who.require("read")
    with reader.store.read() as session:
        return describe([each for each in latest_reports.polled(session) if who.covers(each.service)], reader.clock())


def describe(reporters: Sequence[ReceivedReport], now: datetime) -> list[SourceStatus]:
    """Worst first."""
    by_service: dict[str, list[ReceivedReport]] = defaultdict(list)
    for reporter in reporters:
        by_service[reporter.service].append(reporter)
    controls = {service: Controls(each) for service, each in by_service.items()}
    found = [_source(reporter, controls[reporter.service], now) for reporter in reporters]
    return sorted(found, key=lambda source: (WORST_FIRST.index(source.state), source.service, source.name))


def _source(reporter: ReceivedReport, controls: Controls, now: datetime) -> SourceStatus:
    poll = reporter.poll
    was_polled = bool(poll.error or poll.succeeded_at)
    state: SourceState = "failing" if poll.error else "working" if was_polled else "waiting"
    if (now - reporter.seen_at).total_seconds() > MISSED_BEATS * reporter.interval_s:
        state = "stale"
    refusals = [
        f"The change to {each.target} is not in effect: {each.why}"
        for each in reporter.report.refused
        if controls.concerns(reporter, each.name, each.target)
    ]
    return SourceStatus(
        service=reporter.service,
        name=reporter.name,
        kind=poll.kind,
        url=poll.url,
        state=state,
        interval_s=round(reporter.interval_s, 3),
        polled_at=reporter.seen_at if was_polled else None,
        succeeded_at=poll.succeeded_at,
        error=poll.error,
        system=poll.system,
        found=poll.found,
        notes=(*refusals, *poll.notes),
        checks=health.health([reporter], now).checks,
        breakers=health.breakers([reporter], now),
    )
