import gzip
import json
import sqlite3
import time
from contextlib import closing

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import use_span

from tests.collectors.otlp.exports import request, span, traces
from tests.support.programs import public_data
from tests.support.servers import cli

JSON, PROTOBUF = {"Content-Type": "application/json"}, {"Content-Type": "application/x-protobuf"}
SECRET = "what-the-user-asked"


@pytest.mark.parametrize("compression", list(Compression))
def test_the_sdks_own_exporters_fill_the_summary_and_leave_no_text_behind(server, service, compression):
    resource = Resource({"service.name": service, "service.instance.id": "pod-1", "service.version": "1.4"})
    spans, events = TracerProvider(resource=resource), LoggerProvider(resource=resource)
    options = {"compression": compression, "timeout": 60}
    spans.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{server.url}/v1/traces", **options)))
    events.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter(f"{server.url}/v1/logs", **options)))
    tracer, start_ns = spans.get_tracer("app"), time.time_ns() - 2 * 10**9
    for path, ms, score in [("primary", 500, 0.9)] * 3 + [("fallback", 1100, 0.7)] * 2:
        root = tracer.start_span(
            "ask", attributes={"breakerboard.path": path, "input.value": SECRET}, start_time=start_ns
        )
        with use_span(root), tracer.start_as_current_span("chat", attributes={"gen_ai.operation.name": "chat"}):
            said = {"gen_ai.evaluation.name": "faithfulness", "gen_ai.evaluation.score.value": score}
            events.get_logger("app").emit(event_name="gen_ai.evaluation.result", attributes=said, body=SECRET)
        root.end(start_ns + ms * 10**6)
    spans.shutdown()
    events.shutdown()

    summary = server.get(service, "summary")
    assert (summary["source"], summary["requests"], summary["fallback_share"]) == ("otlp", 5, 0.4)
    assert summary["paths"]["fallback"]["total_ms"]["p50"] == pytest.approx(1100, rel=0.01)
    assert summary["scores"]["faithfulness"]["mean"] == pytest.approx(0.82)
    last = server.get(service, "requests")["records"][0]
    assert (last["trace_id"], last["instance"], last["release"]) == (f"{root.context.trace_id:032x}", "pod-1", "1.4")
    assert not any(SECRET.encode() in file.read_bytes() for file in server.folder.glob("breakerboard.db*"))


def test_gzipped_json_is_answered_in_json_with_partial_success_and_counts_once(server, service):
    body = gzip.compress(json.dumps(traces(service, request(1, unknownField=1), request(2, ms=-1))).encode())
    for _ in range(2):
        reply = server.http.post(f"{server.url}/v1/traces", content=body, headers=JSON | {"Content-Encoding": "gzip"})
        assert (reply.status_code, reply.headers["content-type"]) == (200, "application/json")
        assert reply.json()["partialSuccess"]["rejectedSpans"] == "1"
    assert server.get(service, "summary", window="1d")["requests"] == 1


@pytest.mark.parametrize(("route", "example"), [("traces", "trace"), ("logs", "logs"), ("logs", "events")])
def test_the_specifications_examples_are_a_plain_success(server, route, example):
    body = public_data("otlp", f"{example}.json").read_bytes()
    reply = server.http.post(f"{server.url}/v1/{route}", content=body, headers=JSON)
    assert (reply.status_code, reply.json()) == (200, {})


def test_an_empty_export_is_a_success(server):
    reply = server.http.post(f"{server.url}/v1/traces", content=b"", headers=PROTOBUF)
    assert (reply.status_code, reply.headers["content-type"], reply.content) == (200, "application/x-protobuf", b"")


@pytest.mark.parametrize(
    ("headers", "body", "status", "message"),
    [
        (PROTOBUF, b"\xff\xff\xff", 400, "not an OTLP"),
        (JSON, b"[]", 400, "one JSON object"),
        (JSON, b'{"resourceSpans": 5}', 400, "not an OTLP"),
        (JSON, b'{"resourceSpans": [{"schemaUrl": "\\ud800"}]}', 400, "not an OTLP"),
        (JSON, b'{"a":' * 200, 400, "nests deeper"),
        (PROTOBUF | {"Content-Encoding": "gzip"}, gzip.compress(bytes(17 * 2**20), 1), 413, "16 MiB"),
        (PROTOBUF, b"\n\x00" * 60_000, 413, "at most 50,000"),
        (PROTOBUF | {"Content-Encoding": "zstd"}, b"", 415, "gzip"),
        ({"Content-Type": "text/plain"}, b"", 415, "Content-Type must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_is_a_status_in_the_requests_encoding(server, headers, body, status, message):
    reply = server.http.post(f"{server.url}/v1/traces", content=body, headers=headers)
    is_binary = headers["Content-Type"] == PROTOBUF["Content-Type"]
    assert reply.status_code == status
    assert message in (Status.FromString(reply.content).message if is_binary else reply.json()["message"])


def test_a_configured_server_needs_a_token_follows_its_rule_and_asks_for_a_retry_while_busy(start_server, tmp_path):
    db = tmp_path / "store.db"
    token = cli("token", "create", "ops", "--role", "operator", "--db", db).stdout.strip()
    server = start_server(db=db, config='[[otlp]]\nservice = "gateway"\npath_from = "model"\n')

    def export():
        return server.http.post(f"{server.url}/v1/traces", json=traces("gateway", span(1, {"model": "small"})))

    assert (export().status_code, export().json()["code"]) == (401, 16)
    server.http.headers["Authorization"] = f"Bearer {token}"
    with closing(sqlite3.connect(db, timeout=60)) as other_writer:
        other_writer.execute("BEGIN IMMEDIATE")
        busy = export()
    assert (busy.status_code, busy.headers["retry-after"], busy.json()["code"]) == (503, "1", 14)
    assert export().json() == {}
    assert server.get("gateway", "summary", window="1d")["paths"]["small"]["answered"] == 1
