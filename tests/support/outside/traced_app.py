"""An app on the `openai` client that falls back from one model to another, and knows nothing of Breakerboard.

    python -P traced_app.py INSTRUMENTOR[,INSTRUMENTOR] PROVIDER_URL

The OTEL_ variables say where its spans go. Each question tells the mock provider how to treat each model.
"""

import json
import pkgutil
import sys
import threading
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODELS = ("gpt-4o", "gpt-4o-mini")
USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
SECRET = "what-the-user-asked"
TIMEOUT_S = 0.2


class _Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model = asked["model"]
        if self.path.endswith("/embeddings"):
            data = [{"object": "embedding", "index": 0, "embedding": [0.5]}]
            return self._send(200, json.dumps({"data": data, "model": model, "usage": {"prompt_tokens": 3}}))
        treatment = asked["messages"][0]["content"].split()[0]
        if treatment == "hang":
            return self.rfile.read(1)  # until the client gives up
        if treatment != "200":
            return self._send(int(treatment), json.dumps({"error": {"message": SECRET}}))
        usage = USAGE | {"prompt_tokens_details": {"cached_tokens": 60}}
        reply = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": 1, "model": f"{model}-2024-08-06"}
        choice = {"index": 0, "finish_reason": "stop"}
        said = {"role": "assistant", "content": SECRET}
        if not asked.get("stream"):
            whole = {"object": "chat.completion", "choices": [choice | {"message": said}], "usage": usage}
            return self._send(200, json.dumps(reply | whole))
        chunks = [{"choices": [choice | {"delta": said}]}, {"choices": [], "usage": usage}]
        events = [json.dumps(reply | {"object": "chat.completion.chunk"} | each) for each in chunks]
        return self._send(200, "".join(f"data: {each}\n\n" for each in (*events, "[DONE]")), "text/event-stream")

    def _send(self, status, body, media_type="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextmanager
def mock_provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Provider) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def main(instrumentors, provider_url):
    import openai
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    spans = TracerProvider()
    spans.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(spans)
    for each in instrumentors.split(","):
        pkgutil.resolve_name(each)().instrument()
    client = openai.OpenAI(base_url=provider_url, api_key="none", max_retries=0)

    def answer(*tries, stream=False):
        for model, treatment in tries:
            options = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
            with suppress(openai.APIError):
                reply = client.chat.completions.create(
                    model=model,
                    messages=[{"role": "user", "content": f"{treatment} {SECRET}"}],
                    timeout=TIMEOUT_S if treatment == "hang" else 60,
                    **options,
                )
                return list(reply) if stream else reply
        return None

    @contextmanager
    def request():
        with trace.get_tracer("app").start_as_current_span("POST /answer"):
            client.embeddings.create(model="text-embedding-3-small", input=SECRET)
            yield

    big, small = MODELS
    for stream in (False, True):
        for tries in (
            [(big, 200)],
            [(big, 500), (small, 200)],
            [(big, 429), (small, 200)],
            [(big, "hang"), (small, 200)],
            [(big, 429), (big, 200)],
            [(big, 500), (small, 503)],
        ):
            with request():
                answer(*tries, stream=stream)
    with request():
        answer((big, 200))
        answer((big, 200))
    answer((big, 200))
    spans.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
