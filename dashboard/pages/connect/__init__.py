"""What an empty store shows: how to connect an app."""

from __future__ import annotations

import json
import shlex

import streamlit as st

from collectors.otlp.unmatched import unmatched_spans
from dashboard.ui import markup
from dashboard.visit import REFRESH_S, Visit
from queries.config_warnings import config_status

_INSTALL = "pip install ./sdk        # in a checkout of Breakerboard, into your app's environment"
_SDK = """\
import breakerboard as bb

rag = bb.Service(
    "rag-api",
    paths=[
        bb.Path("primary", lambda query: f"A reranked answer to {{query}}", deadline_ms=800),
        bb.Path("fallback_hybrid", lambda query: f"A plain answer to {{query}}", deadline_ms=600),
    ],
    url={url},
)
answer = rag.call("What is a circuit breaker?")
print(answer.path, answer.value)"""
_LANGCHAIN = """\
from breakerboard.integrations.langchain import with_fallbacks

model = with_fallbacks("chat", {"primary": big, "fallback": small}, deadline_ms=8000)"""
_AGENT = """\
import breakerboard as bb

with bb.run("support-agent", budget_ms=60_000):
    agent.invoke(question)"""
_ROUTER = """\
from breakerboard.integrations.litellm import attach

attach(router)"""
_PROXY = """\
litellm_settings:
  callbacks: breakerboard.integrations.litellm.callback"""
_BASE_URL = 'const client = new OpenAI({ baseURL: "http://127.0.0.1:8080/v1", maxRetries: 0 });'
_GATEWAY = """\
[[models]]
name = "chat"    # the model that the app asks for

[[models.paths]]
name = "primary"
base_url = "http://127.0.0.1:8000/v1"
model = "big"
deadline_ms = 8000

[[models.paths]]
name = "fallback"
base_url = "http://127.0.0.1:8001/v1"
model = "small"
deadline_ms = 10000"""
_CURL = """\
curl {url}/api/v1/requests {auth}\\
  --json '[{{"service": "rag-api", "path": "primary", "latency_ms": 640}}]'"""
_EXPORT = """\
export OTEL_EXPORTER_OTLP_ENDPOINT={url}
export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf"""
_EXPORT_TOKEN = '\nexport OTEL_EXPORTER_OTLP_HEADERS="Authorization=Bearer%20$BREAKERBOARD_TOKEN"'
_TRACES = """\
[[otlp]]
service = "chat-api"    # the app's service.name
preset = "genai"
paths = { "gpt-4o" = "primary", "gpt-4o-mini" = "fallback" }"""
_IMPORT = "breakerboard import requests.csv --service rag-api --url {url}"
_POLL = """\
[[health]]
service = "rag-api"
name = "api"
url = "http://127.0.0.1:9000/health"

[[prometheus]]
service = "gateway"
url = "http://127.0.0.1:9090"
preset = "resilience4j"    # or envoy, litellm, vllm"""


def draw(visit: Visit) -> None:
    url, needs_token = visit.context.url, visit.context.authenticator.needs_sign_in
    with st.container(horizontal_alignment="center"), st.container(width=900):
        st.title("Connect your first service", anchor=False)
        visit.live(lambda: _what_has_come(visit), every_s=REFRESH_S)
        if needs_token:
            st.markdown("Make a token with `breakerboard token create NAME --role app`, and set `BREAKERBOARD_TOKEN`.")
        ways = [
            "Python",
            "LangChain",
            "LiteLLM",
            "Gateway",
            "Any language",
            "OpenTelemetry",
            "A file",
            "Health URL or Prometheus",
        ]
        sdk, langchain, litellm, gateway, http, traces, file, poll = st.tabs(ways)
        with sdk:
            st.markdown("The SDK runs your paths in order, reports each request, and follows your changes.")
            st.code(_INSTALL, "bash", wrap_lines=True)
            st.code(_SDK.format(url=json.dumps(url)), "python", wrap_lines=True)
        connect = f"export BREAKERBOARD_URL={shlex.quote(url)}"
        with langchain:
            st.markdown("Make one chat model of several, and use it where you used the first.")
            st.code(f"{_INSTALL}\n{connect}", "bash", wrap_lines=True)
            st.code(_LANGCHAIN, "python", wrap_lines=True)
            st.markdown("Around an agent, a run counts all its calls as one user's request.")
            st.code(_AGENT, "python", wrap_lines=True)
        with litellm:
            st.markdown("LiteLLM keeps routing. It reports each request, and obeys forced breakers and live deadlines.")
            st.code(f"{_INSTALL}\n{connect}", "bash", wrap_lines=True)
            st.code(_ROUTER, "python", wrap_lines=True)
            st.markdown("Or, in the proxy's config:")
            st.code(_PROXY, "yaml", wrap_lines=True)
        with gateway:
            st.markdown("An app with an OpenAI client, in any language, changes only its base URL.")
            st.code(_BASE_URL, "javascript", wrap_lines=True)
            st.markdown("List the providers in `gateway.toml`, and start the gateway.")
            st.code(_GATEWAY, "toml", wrap_lines=True)
            st.code(f"{connect}\nbreakerboard gateway --config gateway.toml", "bash", wrap_lines=True)
        with http:
            st.markdown("Send one record for each request. Three fields are enough.")
            auth = '-H "Authorization: Bearer $BREAKERBOARD_TOKEN" ' if needs_token else ""
            st.code(_CURL.format(url=url, auth=auth), "bash", wrap_lines=True)
        with traces:
            st.markdown("If the app's model calls are traced, export its spans here. A rule folds them into requests.")
            st.code(_EXPORT.format(url=url) + _EXPORT_TOKEN * needs_token, "bash", wrap_lines=True)
            markup.show(_where_to_save(visit))
            st.code(_TRACES, "toml", wrap_lines=True)
        with file:
            st.markdown("Import a log in CSV, JSON or JSON Lines.")
            st.code(_IMPORT.format(url=url), "bash", wrap_lines=True)
            markup.show("Or upload it on the ", markup.link("/sources", "Sources"), " page.")
        with poll:
            st.markdown("The server can watch a service with no change to its code.")
            markup.show(_where_to_save(visit))
            st.code(_POLL, "toml", wrap_lines=True)
        st.caption("To look around first, `breakerboard demo --port 8502` runs a simulated service.")


def _what_has_come(visit: Visit) -> None:
    if unmatched_spans(visit.context.plane, visit.who(), visit.context.sources.otlp):
        arriving = markup.strong("Spans have arrived, but no rule counts them.")
        markup.show(arriving, " The ", markup.link("/sources", "Sources"), " page lists them, and says what to do.")
    else:
        markup.show("Nothing has reported yet. The charts appear here once the first record arrives.")


def _where_to_save(visit: Visit) -> str:
    status = config_status(visit.context.plane, visit.who())
    if status is None or status.file is None:
        return "Add a source to the server's config file."
    file = markup.strong(markup.name(str(status.file)))
    return markup.join(["Save a source in ", file, ". The server reads it within seconds, and this page follows."])
