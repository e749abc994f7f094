"""Finds the request that an evaluation is about."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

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
        if in_own_trace is None and parent is not None and parent.request_id:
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
            candidates = [each for each in compared if each.start_ms <= named.start_ms <= each.end_ms]
        return candidates[0] if len(candidates) == 1 else self._roots.get(trace_id)
