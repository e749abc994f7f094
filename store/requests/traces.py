"""What joining evaluations to requests needs: the spans that they name, and those that still wait."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, astuple
from sqlalchemy import ColumnElement
from sqlmodel import Session, col, delete

from model.times import to_ms
from store.engine import dialect
from store.tables.traces import EvaluationRow, SpanRow


class TraceSpan(Struct, frozen=True, gc=False):
    trace_id: str
    span_id: str
    parent_id: str | None
    # The id that the model's provider gave its response.
    response_id: str | None
    start_ms: int
    end_ms: int
    service: str
    # None unless the span is a request or, under a preset, one of its tries or a span above them.
    request_id: str | None = None


class Evaluation(Struct, frozen=True, gc=False):
    """A score for a span or a response or, with neither, for a whole trace."""

    trace_id: str | None
    span_id: str | None
    response_id: str | None
    name: str
    value: float
    # Who sent it, which need not be the service that it is about.
    service: str
    # Sent with a token for some services only, so it may score no service but its sender.
    confined: bool
    arrived_ms: int


def lock(session: Session) -> None:
    """Without it, a span and its evaluation that arrive together could each miss the other."""
    dialect.lock(session, "traces")


def add_spans(session: Session, spans: Sequence[TraceSpan], now: datetime) -> None:
    """A span that is already there is left as it is, unless it has become part of another request."""
    if not spans:
        return
    new = {(span.trace_id, span.span_id): span for span in spans}
    table = dialect.table_of(SpanRow)
    in_traces = dialect.one_of(session, col(SpanRow.trace_id), list({span.trace_id for span in spans}))
    query = table.select().with_only_columns(*table.primary_key, table.c.service, table.c.request_id).where(in_traces)
    joined = []
    for known in session.connection().execute(query):
        span = new.pop((known.trace_id, known.span_id), None)
        if span and span.service == known.service and span.request_id not in (None, known.request_id):
            joined.append(asdict(span) | {"arrived_ms": to_ms(now)})
    dialect.upsert(session, SpanRow, joined, "request_id")
    rows = [(*astuple(span), to_ms(now)) for span in new.values()]
    dialect.bulk_insert(session, SpanRow, (*TraceSpan.__struct_fields__, "arrived_ms"), rows)


def spans(session: Session, trace_ids: Collection[str] = (), response_ids: Collection[str] = ()) -> list[TraceSpan]:
    table = dialect.table_of(SpanRow)
    query = table.select().with_only_columns(*table.c[TraceSpan.__struct_fields__])
    return [
        TraceSpan(*row)
        for named in _named(session, SpanRow, trace_ids, response_ids)
        for row in session.connection().execute(query.where(named))
    ]


def take_waiting(session: Session, trace_ids: Collection[str], response_ids: Collection[str]) -> list[Evaluation]:
    """Removes the evaluations that name any of these, and returns them in the order that they came."""
    columns = dialect.table_of(EvaluationRow).c[("seq", *Evaluation.__struct_fields__)]
    rows = [
        tuple(row)
        for named in _named(session, EvaluationRow, trace_ids, response_ids)
        for row in session.connection().execute(delete(EvaluationRow).where(named).returning(*columns))
    ]
    return [Evaluation(*row[1:]) for row in sorted(rows, key=lambda row: (row[-1], row[0]))]


def keep_waiting(session: Session, evaluations: Sequence[Evaluation]) -> None:
    dialect.bulk_insert(session, EvaluationRow, Evaluation.__struct_fields__, [astuple(each) for each in evaluations])


def _named(
    session: Session, row_type: Any, trace_ids: Collection[str], response_ids: Collection[str]
) -> list[ColumnElement[bool]]:
    """Two conditions rather than an OR, so that each uses its index."""
    pairs = (row_type.trace_id, trace_ids), (row_type.response_id, response_ids)
    return [dialect.one_of(session, column, list(ids)) for column, ids in pairs if ids]
