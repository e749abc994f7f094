"""Stores records: once each, with their rollups, in the caller's transaction."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import msgspec
from msgspec.structs import force_setattr
from sqlmodel import Session, col, select

from breakerboard._protocol.records import Attempt, Record
from model import formats, limits
from model.cost.cells import blur_models, model_calls
from model.errors import LimitReached
from model.imports import Import
from model.records import Origin
from model.rollups.tiers import TIERS, Horizons, Retention
from model.times import from_ms, to_ms
from store import catalog
from store.catalog import Mention
from store.engine import dialect, key_values
from store.fleet import latest_reports
from store.labels import labelling
from store.requests.receipts import ItemResult, Stored
from store.requests.request_scores import RequestScores, waiting_among
from store.rollups.delta import RollupDelta
from store.tables.traffic import PATH_SCORES, RequestRow

_COLUMNS = (
    *("service_id", "origin", "kind", "request_id", "time_ms", "path", "answered"),
    *("causes", "instance", "config_version", "scores", "imported", "import_id", "body", "labels"),
)
# Past their limits these cost a label or a marker, not the record.
_FORGIVEN = ("error", "release", "first_path", "later_path", "model")
_encode = msgspec.json.Encoder().encode


def add_records(
    session: Session,
    records: Sequence[Record],
    now: datetime,
    retention: Retention,
    origin: Origin = Origin.RECORDS,
    *,
    imported: bool = False,
    import_: Import | None = None,
) -> list[ItemResult]:
    """Says what became of each record. It fills in the records' defaults, in place.

    `imported` ones may be as old as the coarsest rollups. With their `import_` they can be taken out again.
    """
    horizons = key_values.horizons(session)
    kept = retention.one_hour if imported else retention.raw
    oldest_ms = max(to_ms(now - kept), horizons[TIERS[-1] if imported else key_values.RAW])
    newest_ms = to_ms(now + limits.CLOCK_AHEAD)
    outcomes: list[ItemResult] = [Stored.ACCEPTED] * len(records)
    by_service: dict[str, dict[int, tuple[int, Record]]] = defaultdict(dict)
    for index, record in enumerate(records):
        time_ms = _complete(record, now)
        if time_ms < oldest_ms:
            outcomes[index] = (
                f"time is before {from_ms(oldest_ms):%Y-%m-%d %H:%M} UTC, "
                f"past the retention limit of {formats.duration(kept)}"
            )
        elif time_ms > newest_ms:
            outcomes[index] = f"time is more than {formats.duration(limits.CLOCK_AHEAD)} in the future"
        else:
            by_service[record.service][index] = time_ms, record

    catalog.lock_services(session, by_service)
    for service, batch in by_service.items():
        try:
            service_id = catalog.admit_service(session, service, now)
        except LimitReached as refusal:
            for index in batch:
                outcomes[index] = str(refusal)
            continue
        for left_out in (
            _duplicates(session, service_id, origin, batch),
            _over_limits(session, service_id, batch, now, import_.id if import_ else 0),
        ):
            for index, outcome in list(left_out):
                outcomes[index] = outcome
                del batch[index]
        _insert(session, service_id, origin, imported, import_, list(batch.values()), horizons)
        if scored := waiting_among(session, service_id, [record.id for _, record in batch.values() if record.id]):
            RequestScores(session, service_id, scored).save(now)
    return outcomes


def mentions_of(records: Iterable[tuple[int, Record]]) -> dict[Mention, int]:
    """The names in records, each with the first of their times that it occurs at."""
    mentions: dict[Mention, int] = {}
    for time_ms, record in sorted(records, key=lambda entry: entry[0], reverse=True):
        _note_mentions(record, time_ms, mentions)
    return mentions


def _complete(record: Record, now: datetime) -> int:
    """Fills in the defaults, and gives the record's time in ms."""
    if record.time is None:
        record.time = now
    if record.cause is None and record.error:
        force_setattr(record, "cause", "error")
    waited_ms = record.latency_ms
    for attempt in record.earlier_attempts:
        waited_ms += attempt.latency_ms
        if attempt.cause is None:
            force_setattr(attempt, "cause", "error")
    for attempt in (*record.earlier_attempts, record):
        if attempt.tokens is None and (attempt.input_tokens or attempt.output_tokens):
            force_setattr(attempt, "tokens", min((attempt.input_tokens or 0) + (attempt.output_tokens or 0), 1e12))
    if record.total_ms is None:
        if record.earlier_attempts and record.is_hedged:
            waited_ms = max(start_ms + attempt.latency_ms for start_ms, attempt in record.timeline)
        record.total_ms = min(waited_ms, 1e9)
    return int(record.time.timestamp() * 1000 + 0.0005)


def _duplicates(
    session: Session, service_id: int, origin: Origin, batch: dict[int, tuple[int, Record]]
) -> Iterator[tuple[int, ItemResult]]:
    ids = [record.id for _, record in batch.values() if record.id is not None]
    if not ids:
        return
    seen = set(
        session.exec(
            select(RequestRow.request_id).where(
                RequestRow.service_id == service_id,
                dialect.one_of(session, col(RequestRow.request_id), ids),
                RequestRow.origin == origin.value,
            )
        )
    )
    for index, (_, record) in batch.items():
        if record.id in seen:
            yield index, Stored.DUPLICATE
        elif record.id is not None:
            seen.add(record.id)


def _over_limits(
    session: Session, service_id: int, batch: dict[int, tuple[int, Record]], now: datetime, import_id: int
) -> Iterator[tuple[int, ItemResult]]:
    refused = catalog.admit_names(session, service_id, mentions_of(batch.values()), now, import_id)
    if not refused:
        return
    models = {name for kind, name in refused if kind == "model"}
    for index, (_, record) in batch.items():
        own: dict[Mention, int] = {}
        _note_mentions(record, 0, own)
        if mention := next((each for each in own if each in refused and each[0] not in _FORGIVEN), None):
            yield index, catalog.over_limit(mention)
        for attempt in record.attempts:
            _blur_errors(attempt, refused)
            blur_models(attempt, models)


def _note_mentions(record: Record, time_ms: int, mentions: dict[Mention, int]) -> None:
    if record.release:
        mentions["release", record.release] = time_ms
    for name in record.scores:
        mentions["score", name] = time_ms
    first = record.attempts[0].path if record.earlier_attempts else record.path
    for attempt in (*record.earlier_attempts, record):
        mentions["path", attempt.path] = time_ms
        if attempt.path != first:
            mentions["first_path", first] = mentions["later_path", attempt.path] = time_ms
        if attempt.cause:
            mentions["cause", attempt.cause] = time_ms
        if attempt.error:
            mentions["error", attempt.error] = time_ms
        for call in model_calls(attempt):
            if call.model:
                mentions["model", call.model] = time_ms
        for error in attempt.retries:
            mentions["error", error] = time_ms
        for stage in attempt.stages:
            mentions["stage", stage.name] = time_ms
            if stage.cause:
                mentions["cause", stage.cause] = time_ms
            if stage.error:
                mentions["error", stage.error] = time_ms


def _blur_errors(attempt: Attempt, refused: set[Mention]) -> None:
    if attempt.error and ("error", attempt.error) in refused:
        force_setattr(attempt, "error", "other")
    retries = tuple("other" if ("error", error) in refused else error for error in attempt.retries)
    force_setattr(attempt, "retries", retries)
    for stage in attempt.stages:
        if stage.error and ("error", stage.error) in refused:
            force_setattr(stage, "error", "other")


def _insert(
    session: Session,
    service_id: int,
    origin: Origin,
    imported: bool,
    import_: Import | None,
    batch: list[tuple[int, Record]],
    horizons: Horizons,
) -> None:
    import_id = import_.id if import_ else None
    only_scores = import_ is not None and import_.content == "path_scores"
    delta = RollupDelta(service_id, origin, import_id or 0)
    labelling.tidy([record for _, record in batch])
    if not imported:
        _fill_in_hosts(session, service_id, [record for _, record in batch if record.instance and not record.host])
    for time_ms, record in batch:
        delta.add_row(PATH_SCORES if only_scores else record.kind, time_ms, record)
    origin_code = origin.value
    rows = []
    for (time_ms, record), labels in zip(batch, delta.write(session, horizons), strict=True):
        causes = None
        if record.earlier_attempts or record.cause:
            causes = "".join([f"\n{attempt.cause}\n" for attempt in record.attempts if attempt.cause])
        rows.append(
            (
                service_id,
                origin_code,
                PATH_SCORES if only_scores else record.kind,
                record.id,
                time_ms,
                record.path,
                record.cause is None,
                causes,
                record.instance,
                record.config_version,
                _encode(record.scores).decode() if record.scores else None,
                imported,
                import_id,
                _encode(record),
                labels or None,
            )
        )
    dialect.bulk_insert(session, RequestRow, _COLUMNS, rows)


def _fill_in_hosts(session: Session, service_id: int, records: Sequence[Record]) -> None:
    """Released SDKs name their host only in their reports."""
    if records and (hosts := latest_reports.hosts(session, service_id, {record.instance or "" for record in records})):
        for record in records:
            record.host = hosts.get(record.instance or "")
