"""Stores scores that are sent apart from their requests, before or after them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from sqlmodel import Session, col, delete, func, select

from breakerboard._protocol.records import Score
from model.errors import LimitReached
from model.records import Origin
from model.times import to_ms
from store import catalog
from store.engine import dialect, key_values
from store.requests.receipts import ItemResult, Stored
from store.rollups.delta import RollupDelta
from store.tables.traces import EvaluationRow
from store.tables.traffic import RequestRow, WaitingScoreRow


def add_scores(session: Session, scores: Sequence[Score], now: datetime, *, replace: bool = True) -> list[ItemResult]:
    """A score replaces any of its name on its request, if `replace`. One that changes nothing is a duplicate."""
    outcomes: dict[int, ItemResult] = {}
    by_service: dict[str, dict[int, Score]] = defaultdict(dict)
    for index, score in enumerate(scores):
        by_service[score.service][index] = score
    catalog.lock_services(session, by_service)
    for service, batch in by_service.items():
        try:
            service_id = catalog.admit_service(session, service, now)
        except LimitReached as refusal:
            outcomes |= dict.fromkeys(batch, str(refusal))
            continue
        refused = catalog.admit_names(session, service_id, {("score", s.name): to_ms(now) for s in batch.values()}, now)
        for index, score in list(batch.items()):
            if ("score", score.name) in refused:
                outcomes[index] = catalog.over_limit(("score", batch.pop(index).name))
        outcomes |= _join(session, service_id, batch, now, replace)
    return [outcomes[index] for index in range(len(scores))]


def _join(
    session: Session, service_id: int, batch: dict[int, Score], now: datetime, replace: bool
) -> dict[int, ItemResult]:
    ids = [score.request_id for score in batch.values()]
    requests: dict[str | None, list[RequestRow]] = defaultdict(list)
    named = dialect.one_of(session, col(RequestRow.request_id), ids)
    for row in session.exec(select(RequestRow).where(RequestRow.service_id == service_id, named)):
        requests[row.request_id].append(row)
    waiting = take_waiting(session, service_id, ids)
    deltas = {origin: RollupDelta(service_id, origin) for origin in Origin}
    outcomes: dict[int, ItemResult] = dict.fromkeys(batch, Stored.DUPLICATE)
    for index, score in batch.items():
        if score.request_id not in requests and waiting.setdefault(score.request_id, {}).get(score.name) != score.value:
            waiting[score.request_id][score.name] = score.value
            outcomes[index] = Stored.ACCEPTED
        for row in requests.get(score.request_id, ()):
            old = (row.scores or {}).get(score.name)
            if old != score.value and (replace or old is None):
                row.scores = {**(row.scores or {}), score.name: score.value}
                deltas[Origin(row.origin)].replace_score(row.time_ms, row.kind, row.path, score.name, old, score.value)
                outcomes[index] = Stored.ACCEPTED
    session.flush()
    rows = [
        (service_id, request_id, name, value, to_ms(now))
        for request_id, values in waiting.items()
        for name, value in values.items()
    ]
    dialect.bulk_insert(session, WaitingScoreRow, ("service_id", "request_id", "name", "value", "arrived_ms"), rows)
    horizons = key_values.horizons(session)
    for delta in deltas.values():
        delta.write(session, horizons)
    return outcomes


def take_waiting(session: Session, service_id: int, request_ids: Sequence[str]) -> dict[str, dict[str, float]]:
    """Removes the scores that wait for these requests, and returns them by request."""
    mine = col(WaitingScoreRow.service_id) == service_id
    waiting: dict[str, dict[str, float]] = {}
    if request_ids and session.exec(select(WaitingScoreRow.name).where(mine).limit(1)).first() is not None:
        taken = session.connection().execute(
            delete(WaitingScoreRow)
            .where(mine, dialect.one_of(session, col(WaitingScoreRow.request_id), request_ids))
            .returning(col(WaitingScoreRow.request_id), col(WaitingScoreRow.name), col(WaitingScoreRow.value))
        )
        for request_id, name, value in taken:
            waiting.setdefault(request_id, {})[name] = value
    return waiting


def count_waiting_among(session: Session, scores: Sequence[Score]) -> int:
    """How many of these, which have been added, have no request yet."""
    waiting = set()
    for service in {score.service for score in scores}:
        ids = session.exec(
            select(WaitingScoreRow.request_id).where(
                WaitingScoreRow.service_id == catalog.service_id(session, service),
                dialect.one_of(session, col(WaitingScoreRow.request_id), [score.request_id for score in scores]),
            )
        )
        waiting |= {(service, request_id) for request_id in ids}
    return sum((score.service, score.request_id) in waiting for score in scores)


def count_waiting(session: Session, service: str) -> int:
    mine = WaitingScoreRow.service_id == catalog.service_id(session, service)
    evaluations = session.exec(select(func.count()).where(EvaluationRow.service == service)).one()
    return session.exec(select(func.count()).where(mine)).one() + evaluations
