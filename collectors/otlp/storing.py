"""Stores what an export held. Every step can be repeated, since exporters send again after any doubt."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TypeVar

from msgspec.structs import replace
from sqlmodel import Session

from breakerboard._protocol.records import Score
from collectors.intake import Intake
from collectors.otlp.evaluation_matching import Traces
from collectors.otlp.export_contents import ExportContents
from model.records import Origin
from store.engine.database import Store
from store.requests import scores, traces
from store.requests.traces import Evaluation, TraceSpan

T = TypeVar("T")

# An operator's change may have to wait for one transaction, so they are kept short.
_AT_ONCE = 1000
_REASONS_TOLD = 5


async def receive(contents: ExportContents, intake: Intake, store: Store) -> None:
    """Adds what the store refuses to the export's rejections and warnings. Raises `StoreUnavailable`."""
    spans = list(contents.steps)
    for part in _parts(contents.requests):
        outcomes = await intake.add_records([record for record, _ in part], Origin.OTLP)
        for (record, span), outcome in zip(part, outcomes, strict=True):
            if isinstance(outcome, str):
                contents.rejections.append(outcome)
            else:
                spans.append(replace(span, request_id=record.id))
    for some_scores in _parts(contents.scores):
        contents.warnings.extend(each for each in await intake.add_scores(some_scores) if isinstance(each, str))
    for some_spans in _parts(spans):
        contents.warnings += await asyncio.to_thread(join, store, some_spans, [], contents.now)
    for evaluations in _parts(contents.evaluations):
        contents.warnings += await asyncio.to_thread(join, store, [], evaluations, contents.now)


def explanation(contents: ExportContents) -> str:
    """For the reply's partial success. Empty if all was well."""
    reasons = [*Counter(contents.rejections).most_common(), *Counter(contents.warnings).most_common()]
    return "; ".join(why if count == 1 else f"{why} ({count:,} times)" for why, count in reasons[:_REASONS_TOLD])


def join(store: Store, spans: Sequence[TraceSpan], evaluations: Sequence[Evaluation], now: datetime) -> list[str]:
    """Keeps the spans, and scores every request that an evaluation now leads to. Returns why any score was refused."""
    with store.write() as session:
        traces.lock(session)
        traces.add_spans(session, spans, now)
        waiting = traces.take_waiting(session, *_ids([*spans, *evaluations]))
        # The later of two evaluations of one thing wins.
        newest = {replace(each, value=0, arrived_ms=0): each for each in (*waiting, *evaluations)}
        if not newest:
            return []
        known = _traces_around(session, list(newest.values()))
        found, still_waiting = [], []
        for evaluation in newest.values():
            request = known.request_of(evaluation)
            if request and request.request_id and (request.service == evaluation.service or not evaluation.confined):
                found.append(Score(request.service, request.request_id, evaluation.name, evaluation.value))
            elif named := known.named_by(evaluation):
                # The request will come without the response's id, but in this span's trace.
                still_waiting.append(replace(evaluation, trace_id=named.trace_id, span_id=named.span_id))
            else:
                still_waiting.append(evaluation)
        traces.keep_waiting(session, still_waiting)
        return [each for each in scores.add_scores(session, found, now) if isinstance(each, str)]


def _traces_around(session: Session, evaluations: Sequence[Evaluation]) -> Traces:
    trace_ids, response_ids = _ids(evaluations)
    trace_ids |= {span.trace_id for span in traces.spans(session, response_ids=response_ids)}
    return Traces(traces.spans(session, trace_ids))


def _ids(items: Iterable[TraceSpan | Evaluation]) -> tuple[set[str], set[str]]:
    pairs = [(each.trace_id, each.response_id) for each in items]
    return {trace for trace, _ in pairs if trace}, {response for _, response in pairs if response}


def _parts(items: list[T]) -> Iterator[list[T]]:
    return (items[start : start + _AT_ONCE] for start in range(0, len(items), _AT_ONCE))
