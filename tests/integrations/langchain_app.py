"""A LangChain app in front of the mock provider, and the ways to call it."""

import asyncio
import operator
import ssl
from contextlib import ExitStack
from contextvars import copy_context
from functools import reduce

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_openai import ChatOpenAI
from openai import DefaultAsyncHttpxClient, DefaultHttpxClient

from breakerboard.integrations.langchain import with_fallbacks
from breakerboard.testing import capture_records
from tests.sdk.mock_provider import MockProvider

BIG, SMALL = "gpt-4o", "gpt-4o-mini"
LONG_MS = 60_000
# Loading the certificates for each client would take longer than the tests.
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class App:
    def __init__(self, provider, stack):
        self.provider, self._stack = provider, stack
        self._runner = stack.enter_context(asyncio.Runner())
        # langchain-openai shares one async client between models, and so between the tests' event loops.
        self._async_client = DefaultAsyncHttpxClient(verify=TLS)
        self._client = stack.enter_context(DefaultHttpxClient(verify=TLS))
        stack.callback(lambda: self.run(self._async_client.aclose()))

    def run(self, coroutine):
        return self._runner.run(coroutine, context=copy_context())

    def chat(self, model, **options):
        clients = {"http_client": self._client, "http_async_client": self._async_client}
        options = {"max_retries": 0, "stream_usage": True} | clients | options
        return ChatOpenAI(model=model, base_url=self.provider.url, api_key="none", **options)

    def model(self, name="chat", primary=None, fallback=None, **options):
        models = {"primary": primary or self.chat(BIG), "fallback": fallback or self.chat(SMALL)}
        model = with_fallbacks(name, models, **{"deadline_ms": LONG_MS} | options)
        self._stack.enter_context(model.service)
        return model

    def script(self, big=(), small=()):
        self.provider.script[BIG] += big
        self.provider.script[SMALL] += small

    @property
    def bodies(self):
        return [body for body, _ in self.provider.requests]

    def items(self, way, runnable, *args, into=None, **kwargs):
        """What the method named `way` gives, as a list. `into` keeps what came before an error."""
        items = [] if into is None else into

        async def read():
            if way == "ainvoke":
                return items.append(await runnable.ainvoke(*args, **kwargs))
            async for item in getattr(runnable, way)(*args, **kwargs):
                items.append(item)
            return None

        if way == "invoke":
            items.append(runnable.invoke(*args, **kwargs))
        elif way == "stream":
            items.extend(runnable.stream(*args, **kwargs))
        else:
            self.run(read())
        return items

    def ask(self, way, runnable, *args, **kwargs):
        return reduce(operator.add, self.items(way, runnable, *(args or ["Hello"]), **kwargs))

    def recorded(self, way, runnable, *args, **kwargs):
        """The reply, and the one record that it made."""
        with capture_records(runnable.service) as records:
            reply = self.ask(way, runnable, *args, **kwargs)
        (record,) = records
        return reply, record


class Watcher(BaseCallbackHandler):
    run_inline = True

    def __init__(self):
        self.events, self.text, self.starts = [], "", []

    def on_chat_model_start(self, serialized, messages, **details):
        self.events.append("start")
        self.starts.append(details)

    def on_llm_new_token(self, token, **_):
        self.text += token

    def on_llm_end(self, response, **_):
        self.events.append("end")

    def on_llm_error(self, error, **_):
        self.events.append("error")


def causes(record):
    return [each.get("cause") for each in (*record.get("earlier_attempts", ()), record)]


def origin(message):
    return message.response_metadata["breakerboard"]


each_way = pytest.mark.parametrize("way", ["invoke", "ainvoke", "stream", "astream"])
each_call = pytest.mark.parametrize("way", ["invoke", "ainvoke"])
each_stream = pytest.mark.parametrize("way", ["stream", "astream"])


@pytest.fixture(name="app")
def app_fixture(monkeypatch):
    for prefix in ("LANGSMITH", "LANGCHAIN"):
        monkeypatch.setenv(f"{prefix}_TRACING_V2", "false")
    with MockProvider() as provider, ExitStack() as stack:
        yield App(provider, stack)
