"""The periods in which a breaker was not closed, or a check not healthy."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlmodel import Session, col, select

from model.reports import ReceivedReport
from model.times import Range, from_ms, to_ms
from store import catalog
from store.engine import dialect
from store.tables.fleet import PeriodRow

PeriodKind = Literal["breaker", "check"]
_PeriodKey = tuple[str, str, str]  # instance, subject, name

_NO_PERIOD = ("closed", "healthy", "unknown")
_MOST_READ = 20_000


@dataclass(frozen=True, slots=True)
class Period:
    instance: str
    name: str
    state: str
    start: datetime
    # For a period that still lasts, when it was last reported.
    end: datetime
    ongoing: bool


def find(session: Session, service: str, subject: PeriodKind, range_: Range) -> list[Period]:
    """The periods that touch a range, by their start. Of very many, the newest."""
    rows = session.exec(
        select(PeriodRow)
        .where(
            PeriodRow.service_id == catalog.service_id(session, service),
            PeriodRow.end_ms >= to_ms(range_.start),
            PeriodRow.start_ms < to_ms(range_.end),
            PeriodRow.subject == subject,
        )
        .order_by(col(PeriodRow.end_ms).desc())
        .limit(_MOST_READ)
    )
    found = (Period(r.instance, r.name, r.state, from_ms(r.start_ms), from_ms(r.end_ms), r.ongoing) for r in rows)
    return sorted(found, key=lambda period: period.start)


def follow(session: Session, service_id: int, reports: Sequence[tuple[ReceivedReport | None, ReceivedReport]]) -> None:
    """Starts, lengthens and ends periods. Each report comes with the one before it from the same reporter."""
    named = dialect.one_of(session, col(PeriodRow.reporter), [_reporter_key(new) for _, new in reports])
    ongoing: dict[str, dict[_PeriodKey, PeriodRow]] = defaultdict(dict)
    for row in session.exec(select(PeriodRow).where(PeriodRow.service_id == service_id, col(PeriodRow.ongoing), named)):
        ongoing[row.reporter][row.instance, row.subject, row.name] = row
    for previous, new in reports:
        rows = ongoing[_reporter_key(new)]
        if previous is None or not previous.is_live(new.seen_at):
            _end(rows, set(rows))  # nothing is known of the silence
        states = list(_states(new))
        for key, state, at_ms in (*_transitions(previous, new), *states):
            if current := rows.get(key):
                current.end_ms = at_ms = max(current.end_ms if current.state == state else current.start_ms, at_ms)
                if current.state == state:
                    continue
                _end(rows, {key})
            if state not in _NO_PERIOD:
                instance, subject, name = key
                rows[key] = PeriodRow(
                    service_id=service_id,
                    reporter=_reporter_key(new),
                    instance=instance,
                    subject=subject,
                    name=name,
                    state=state,
                    start_ms=at_ms,
                    end_ms=at_ms,
                    ongoing=True,
                )
                session.add(rows[key])
        _end(rows, set(rows) if new.report.leaving else rows.keys() - {key for key, _, _ in states})
    session.flush()


def _reporter_key(reporter: ReceivedReport) -> str:
    return f"{reporter.kind}:{reporter.name}"


def _end(rows: dict[_PeriodKey, PeriodRow], keys: set[_PeriodKey]) -> None:
    for key in keys:
        rows.pop(key).ongoing = False


def _transitions(previous: ReceivedReport | None, new: ReceivedReport) -> Iterator[tuple[_PeriodKey, str, int]]:
    # A transition is sent again only when the reply was lost, so only the report before can hold its twin.
    had = {transition.sequence for transition in previous.report.transitions} if previous else set()
    for transition in new.report.transitions:
        if transition.sequence not in had:
            at_ms = to_ms(new.seen_at) - round(transition.age_s * 1000)
            yield (new.name, "breaker", transition.breaker), transition.state, at_ms


def _states(new: ReceivedReport) -> Iterator[tuple[_PeriodKey, str, int]]:
    seen_ms = to_ms(new.seen_at)
    for breaker in new.report.breakers:
        yield (breaker.instance or new.name, "breaker", breaker.name), breaker.state, seen_ms
    for check in new.report.checks:
        yield (new.name, "check", check.name), check.status, seen_ms
