"""Stores scores that are sent apart from their requests, before or after them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from sqlmodel import Session, func, select

from breakerboard._protocol.records import Score
from model.errors import LimitReached
from model.times import to_ms
from store import catalog
from store.catalog import Mention
from store.requests.receipts import ItemResult, Stored
from store.requests.request_scores import RequestScores, waiting_among
from store.tables.traces import EvaluationRow
from store.tables.traffic import WaitingScoreRow


def add_scores(
    session: Session, scores: Sequence[Score], now: datetime, import_id: int = 0, *, replace: bool = True
) -> list[ItemResult]:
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
        mentions: dict[Mention, int] = {("score", score.name): to_ms(now) for score in batch.values()}
        refused = catalog.admit_names(session, service_id, mentions, now, import_id)
        held = RequestScores(session, service_id, [score.request_id for score in batch.values()])
        for index, score in batch.items():
            if ("score", score.name) in refused:
                outcomes[index] = catalog.over_limit(("score", score.name))
            else:
                is_new = held.put(score.request_id, score.name, score.value, import_id, replace=replace)
                outcomes[index] = Stored.ACCEPTED if is_new else Stored.DUPLICATE
        held.save(now)
    return [outcomes[index] for index in range(len(scores))]


def count_waiting_among(session: Session, scores: Sequence[Score]) -> int:
    """How many of these, which have been added, have no request yet."""
    ids = [score.request_id for score in scores]
    waiting = {
        service: set(waiting_among(session, catalog.service_id(session, service), ids))
        for service in {score.service for score in scores}
    }
    return sum(score.request_id in waiting[score.service] for score in scores)


def count_waiting(session: Session, service: str) -> int:
    mine = WaitingScoreRow.service_id == catalog.service_id(session, service)
    evaluations = session.exec(select(func.count()).where(EvaluationRow.service == service)).one()
    return session.exec(select(func.count()).where(mine)).one() + evaluations
