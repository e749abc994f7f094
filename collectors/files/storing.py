"""Puts imported batches into the store, for the import routes and for the dashboard's upload."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from breakerboard._protocol.records import Record, Score
from collectors.files.importer import ImportReceipt
from store.engine.database import Store
from store.requests import ingest
from store.requests import scores as stored_scores
from store.requests.receipts import ItemResult, Stored, receipt


@dataclass(frozen=True, slots=True)
class StoreTarget:
    """Text among the items is a rejection that was already made, and keeps its place."""

    store: Store
    clock: Callable[[], datetime]

    def add_records(self, records: Sequence[Record | str]) -> ImportReceipt:
        """A request that is already there keeps its values, and gains the scores that it lacks."""
        good, now = [each for each in records if not isinstance(each, str)], self.clock()
        with self.store.write() as session:
            outcomes = ingest.add_records(session, good, now, self.store.retention, imported=True)
            offered = [
                Score(record.service, record.id, name, value)
                for record, outcome in zip(good, outcomes, strict=True)
                if outcome is Stored.DUPLICATE and record.id
                for name, value in record.scores.items()
            ]
            stored_scores.add_scores(session, offered, now, replace=False)
        return _receipt(records, outcomes, 0)

    def add_scores(self, scores: Sequence[Score | str]) -> ImportReceipt:
        good = [each for each in scores if not isinstance(each, str)]
        with self.store.write() as session:
            outcomes = stored_scores.add_scores(session, good, self.clock())
            taken = [score for score, outcome in zip(good, outcomes, strict=True) if not isinstance(outcome, str)]
            return _receipt(scores, outcomes, stored_scores.count_waiting_among(session, taken))


def _receipt(items: Sequence[object], outcomes: Sequence[ItemResult], waiting: int) -> ImportReceipt:
    stored = iter(outcomes)
    plain = receipt([item if isinstance(item, str) else next(stored) for item in items])
    return ImportReceipt(plain.accepted, plain.duplicates, plain.rejected, waiting)
