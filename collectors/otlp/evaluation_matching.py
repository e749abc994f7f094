"""Finds the request that an evaluation is about, and scores it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace
from sqlmodel import Session

from breakerboard._protocol.records import Score
from store.requests import scores, traces
from store.requests.traces import Evaluation, TraceSpan

_DEEPEST = 50
# In a trace with more requests than this, times are not compared: an evaluation must lead to its request by ids.
_MOST_COMPARED = 100


class Traces:
    def __init__(self, spans: Iterable[TraceSpan]) -> None:
        self._spans: dict[tuple[str | None, str | None], TraceSpan] = {
            (each.trace_id, each.span_id): each for each in spans
        }
        self._requests: dict[str | None, list[TraceSpan]] = defaultdict(list)
        self._roots: dict[str | None, TraceSpan] = {}
        # A cached response keeps its id, so the newest span with it is taken.
        self._responses: dict[tuple[str | None, str | None], TraceSpan] = {}
        for span in sorted(self._spans.values(), key=lambda each: each.start_ms):
            if span.request_id:
                self._requests[span.trace_id].append(span)
                if span.parent_id is None:
                    self._roots[span.trace_id] = span
            if span.response_id:
                self._responses[span.trace_id, span.response_id] = self._responses[None, span.response_id] = span

    def named_by(self, evaluation: Evaluation) -> TraceSpan | None:
        """A judge that runs later has a span of its own, and only the response's id says what it judged."""
        in_own_trace = self._responses.get((evaluation.trace_id or "", evaluation.response_id))
        parent = self._spans.get((evaluation.trace_id, evaluation.span_id))
        # A judge's own call to a model may be a request too, but its response is another.
        if (
            in_own_trace is None
            and parent
            and parent.request_id
            and not (parent.response_id and evaluation.response_id)
        ):
            return parent
        return in_own_trace or self._responses.get((None, evaluation.response_id)) or parent

    def request_of(self, evaluation: Evaluation) -> TraceSpan | None:
        """The span that it names if that is a request, or else the request that the span ran in."""
        named = self.named_by(evaluation)
        trace_id = named.trace_id if named else evaluation.trace_id
        requests = self._requests.get(trace_id, [])
        above = named
        for _ in range(_DEEPEST):
            if above is None:
                break
            if above.request_id:
                return above
            above = self._spans.get((trace_id, above.parent_id))
        if named is None:
            candidates = requests if evaluation.span_id is None and evaluation.response_id is None else []
        else:
            # Spans that have nothing to do with an LLM are not kept, so the line of parents can have gaps.
            compared = requests if len(requests) <= _MOST_COMPARED else []
            candidates = [each for each in compared if _began_in(named, each)]
        # A request that was folded has several spans.
        return candidates[0] if len({each.request_id for each in candidates}) == 1 else self._roots.get(trace_id)


def _began_in(step: TraceSpan, request: TraceSpan) -> bool:
    """One that starts in the same millisecond and ends later is around the request, and may be around others too."""
    return (request.start_ms, -request.end_ms) <= (step.start_ms, -step.end_ms) and step.start_ms <= request.end_ms


def join(session: Session, spans: Sequence[TraceSpan], evaluations: Sequence[Evaluation], now: datetime) -> list[str]:
    """Keeps the spans, and scores every request that an evaluation now leads to. Returns why any score was refused."""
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
