import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.outside import traced_app
from tests.support.servers import clean_environment
from tests.support.waiting import eventually

INSTRUMENTORS = {
    "official": "opentelemetry.instrumentation.openai_v2:OpenAIInstrumentor",
    "openllmetry": "opentelemetry.instrumentation.openai:OpenAIInstrumentor",
    "openinference": "openinference.instrumentation.openai:OpenAIInstrumentor",
}
CONFIG = """
[[otlp]]
service = "chat-*"
preset = "genai"
paths = { "gpt-4o" = "primary", "gpt-4o-mini" = "fallback" }
"""
# What the app does, plain and streamed. Each attempt is its path, its cause, its error and its retries.
ANSWERED, FELL_BACK = ("primary", None, None), ("fallback", None, None)
EXPECTED = {
    (ANSWERED,): 5,
    (("primary", "error", "InternalServerError 500"), FELL_BACK): 2,
    (("primary", "error", "RateLimitError 429"), FELL_BACK): 2,
    (("primary", "deadline", "APITimeoutError"), FELL_BACK): 2,
    ((*ANSWERED, "RateLimitError 429"),): 2,
    (("primary", "error", "InternalServerError 500"), ("fallback", "error", "InternalServerError 503")): 2,
}


def attempts(record):
    every = [*record.get("earlier_attempts", ()), record]
    return tuple((each["path"], each.get("cause"), each.get("error"), *each.get("retries", ())) for each in every)


def test_an_app_on_the_openai_client_shows_exactly_its_requests_under_each_instrumentation(start_server):
    server = start_server(config=CONFIG)
    with traced_app.mock_provider() as provider_url, ThreadPoolExecutor() as pool:

        def run(name, instrumentor):
            tracing = {"OTEL_SERVICE_NAME": f"chat-{name}", "OTEL_EXPORTER_OTLP_ENDPOINT": server.url}
            # Small batches, so that the tries of a request come in several exports.
            tracing |= {"OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "5", "OTEL_EXPORTER_OTLP_TIMEOUT": "60"}
            command = [sys.executable, "-P", traced_app.__file__, instrumentor, provider_url]
            return subprocess.run(command, env=clean_environment(**tracing), capture_output=True, text=True)

        for done in pool.map(run, INSTRUMENTORS, INSTRUMENTORS.values()):
            assert done.returncode == 0, done.stderr

    for name in INSTRUMENTORS:
        service = f"chat-{name}"
        eventually(lambda service=service: server.get(service, "summary")["requests"] >= 15, timeout_s=50)
        records, summary = server.get(service, "requests")["records"], server.get(service, "summary")
        assert Counter(map(attempts, records)) == EXPECTED, name
        assert (summary["requests"], summary["fallback_share"]) == (15, pytest.approx(6 / 15))
        answers = [each for each in records if "cause" not in each]
        assert {(each["model"], each["input_tokens"], each["output_tokens"], each["tokens"]) for each in answers} == {
            (f"{model}-2024-08-06", 100, 20, 120) for model in traced_app.MODELS
        }
        if name != "official":  # which records neither
            assert {each["cached_tokens"] for each in answers} == {60}
            assert sum("first_chunk_ms" in each for each in answers) == 5
        slow = [each for each in records if attempts(each)[0][1] == "deadline"]
        assert all(each["total_ms"] >= traced_app.TIMEOUT_S * 1000 + each["latency_ms"] for each in slow)
    assert not any(traced_app.SECRET.encode() in file.read_bytes() for file in server.folder.glob("breakerboard.db*"))
