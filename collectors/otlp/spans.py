"""Reads an export of traces: the spans that are requests, and the evaluations on any span."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from breakerboard._protocol.fields import NAME_LENGTH
from breakerboard._protocol.records import Record
from collectors.otlp.config import OtlpRule
from collectors.otlp.encoding import Attributes, check_count, hex_id, scalars
from collectors.otlp.export_contents import EVALUATION_EVENT, EvaluationSubject, ExportContents, as_number
from collectors.push.parsing import checked
from model.times import from_ms
from store.requests.traces import TraceSpan

_SCORE = "breakerboard.score."
_OPENINFERENCE = re.compile(r"(trace\.)?(?:evaluations\.\d+\.evaluation|annotations\.\d+\.annotation)\.name")
_OF_AN_LLM_APP = ("gen_ai.operation.name", "gen_ai.response.id", "gen_ai.system", "openinference.span.kind")


def read_spans(export: ExportTraceServiceRequest, rules: Sequence[OtlpRule], contents: ExportContents) -> None:
    check_count((1 + len(scope.spans) for each in export.resource_spans for scope in each.scope_spans), "spans")
    check_count([len(export.resource_spans)], "resources")
    for each in export.resource_spans:
        resource = scalars(each.resource.attributes)
        refusal = contents.service_problem(resource.get("service.name"))
        for scope in each.scope_spans:
            for span in scope.spans:
                if problem := _read_span(span, resource, refusal, rules, contents):
                    contents.rejections.append(problem)


def _read_span(
    span: trace_pb2.Span, resource: Attributes, refusal: str | None, rules: Sequence[OtlpRule], contents: ExportContents
) -> str | None:
    """Says why the span is refused, if it is."""
    service, attributes = str(resource.get("service.name")), scalars(span.attributes)
    evaluated = [found for key in attributes if key.endswith(".name") and (found := _OPENINFERENCE.fullmatch(key))]
    events = [scalars(event.attributes) for event in span.events if event.name == EVALUATION_EVENT]
    # A score that comes late rides on a span of its own, whose one link is the span that it describes.
    is_carrier = bool(evaluated) and len(span.links) == 1
    path = None if is_carrier else _path(service, span.name, attributes, rules)
    trace_id, span_id = hex_id(span.trace_id, 16), hex_id(span.span_id, 8)
    if path is None and not (evaluated or events):
        if refusal or not (trace_id and span_id and any(key in attributes for key in _OF_AN_LLM_APP)):
            return None
    elif refusal:
        return refusal
    if not (trace_id and span_id):
        return "a span needs a traceId of 32 hex digits and a spanId of 16"

    known = _known(span, trace_id, span_id, service, attributes)
    if path is None:
        contents.steps.append(known)
    elif isinstance(record := _record(span, known, path, attributes, resource), str):
        return record
    else:
        contents.requests.append((record, known))

    about: trace_pb2.Span | trace_pb2.Span.Link = span.links[0] if is_carrier else span
    problems = [contents.add_event(service, event, trace_id, span_id) for event in events]
    for key in evaluated:
        subject = EvaluationSubject(hex_id(about.trace_id, 16), None if key[1] else hex_id(about.span_id, 8))
        value = attributes.get(key[0].removesuffix("name") + "score")
        problems.append(contents.add_evaluation(service, subject, attributes[key[0]], value))
    contents.warnings.extend(filter(None, problems))
    return None


def _path(service: str, name: str, attributes: Attributes, rules: Sequence[OtlpRule]) -> str | None:
    if "breakerboard.path" in attributes:
        return str(attributes["breakerboard.path"])
    return next((path for rule in rules if (path := rule.path_of(service, name, attributes))), None)


def _known(span: trace_pb2.Span, trace_id: str, span_id: str, service: str, attributes: Attributes) -> TraceSpan:
    response_id = str(attributes.get("gen_ai.response.id", ""))
    fit = 0 < len(response_id) <= NAME_LENGTH and response_id.isprintable()
    times = span.start_time_unix_nano // 10**6, span.end_time_unix_nano // 10**6
    return TraceSpan(trace_id, span_id, hex_id(span.parent_span_id, 8), response_id if fit else None, *times, service)


def _record(
    span: trace_pb2.Span, known: TraceSpan, path: str, attributes: Attributes, resource: Attributes
) -> Record | str:
    if not 0 < span.start_time_unix_nano <= span.end_time_unix_nano:
        return "a span needs a start time, and an end time that is not before it"
    waited_ms = (span.end_time_unix_nano - span.start_time_unix_nano) / 1e6
    version = as_number(attributes.get("breakerboard.config_version"))
    fields: dict[str, Any] = {
        "service": known.service,
        "id": attributes.get("breakerboard.request_id", f"{known.trace_id}-{known.span_id}"),
        "trace_id": known.trace_id,
        "time": from_ms(known.start_ms),
        "path": path,
        "latency_ms": waited_ms,
        "total_ms": waited_ms,
        "cause": attributes.get("breakerboard.cause"),
        "error": _error(span, attributes),
        "instance": _label(resource, "service.instance.id", "k8s.pod.name", "host.name"),
        "release": _label(resource, "service.version"),
        "config_version": int(version) if isinstance(version, float) and version.is_integer() else version,
        "tokens": _tokens(attributes),
        "scores": {key[len(_SCORE) :]: as_number(value) for key, value in attributes.items() if key.startswith(_SCORE)},
    }
    try:
        fields["earlier_attempts"] = json.loads(str(attributes.get("breakerboard.earlier_attempts", "[]")))
        record = checked(fields, Record)
    except (ValueError, RecursionError):
        return "breakerboard.earlier_attempts must be a JSON array, as text"
    if isinstance(record, str):
        return record
    return replace(record, latency_ms=max(0.0, waited_ms - sum(each.latency_ms for each in record.earlier_attempts)))


def _error(span: trace_pb2.Span, attributes: Attributes) -> str | None:
    """The error's type, never its message. An app that fell back leaves the span's status unset or OK."""
    code = span.status.code
    if code != span.status.STATUS_CODE_ERROR and (code == span.status.STATUS_CODE_OK or "error.type" not in attributes):
        return None
    raised = [scalars(event.attributes) for event in span.events if event.name == "exception"]
    return _label((raised[-1] if raised else {}) | attributes, "error.type", "exception.type") or "error"


def _label(attributes: Attributes, *keys: str) -> str | None:
    return next((str(attributes[key])[:NAME_LENGTH] for key in keys if key in attributes), None)


def _tokens(attributes: Attributes) -> int | None:
    for keys in (
        ("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"),
        ("gen_ai.usage.prompt_tokens", "gen_ai.usage.completion_tokens"),
        ("llm.token_count.total",),
    ):
        if counts := [count for key in keys if isinstance(count := attributes.get(key), int) and 0 <= count < 10**11]:
            return sum(counts)
    return None
