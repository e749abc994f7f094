"""A stream's path that returns a context manager."""

import asyncio
import ssl
import threading
from contextlib import asynccontextmanager, contextmanager

import anthropic
import httpx
import openai
import pytest

import breakerboard as bb
from tests.sdk.harness import causes, scenario, until
from tests.sdk.mock_provider import refuses

CHAT = {"model": "large", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 10}
NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
FALLBACK = bb.Path("fallback", lambda request: ["x", "y"], deadline_ms=60_000)


class Source:
    """Gives a manager of either kind, from a path of either kind, and logs what happens to it."""

    def __init__(self, is_async_manager, is_async_path):
        self.manager = self.amanage if is_async_manager else self.manage
        self.function = self.afunction if is_async_path else lambda request: self.manager()
        self.steps, self.on_entry, self.gate = ["a", "b"], None, None
        self.log, self.threads = [], set()

    async def afunction(self, request):
        return self.manager()

    def note(self, event):
        self.log.append(event)
        self.threads.add(threading.current_thread())

    def chunks(self):
        for step in self.steps:
            if isinstance(step, Exception):
                raise step
            yield step

    async def achunks(self):
        for chunk in self.chunks():
            yield chunk

    @contextmanager
    def manage(self):
        if self.on_entry:
            raise self.on_entry
        self.note("entered")
        try:
            if self.gate:
                self.gate.wait(30)
            yield self.chunks()
        finally:
            self.note("left")

    @asynccontextmanager
    async def amanage(self):
        if self.on_entry:
            raise self.on_entry
        self.note("entered")
        try:
            if self.gate:
                await until(self.gate.is_set)
            yield self.achunks()
        finally:
            self.note("left")


@pytest.fixture(params=["with", "async with", "with, from async def", "async with, from async def"])
def source(request):
    return Source(request.param.startswith("async"), request.param.endswith("def"))


def service(style, source):
    return style.service(bb.Path("primary", source.function, deadline_ms=800), FALLBACK)


@scenario
async def test_it_is_entered_read_and_left_in_one_thread(style, source):
    assert await style.read(style.stream(service(style, source))) == ["a", "b"]
    assert (source.log, len(source.threads)) == (["entered", "left"], 1)
    if source.manager == source.manage:
        assert threading.current_thread() not in source.threads


@scenario
async def test_a_failure_on_entry_falls_back(style, source):
    source.on_entry = ConnectionError()
    stream = style.stream(service(style, source))
    assert await style.read(stream) == ["x", "y"]
    assert (causes(stream), stream.attempts[0].error) == (["error", None], "ConnectionError")


@scenario
async def test_it_is_left_when_its_stream_breaks(style, source):
    source.steps = ["a", ConnectionError()]
    with pytest.raises(bb.StreamBroken):
        await style.read(style.stream(service(style, source)))
    assert source.log == ["entered", "left"]


@scenario
async def test_it_is_left_when_the_caller_stops_early(style, source):
    stream = style.stream(service(style, source))
    assert await style.next(stream) == "a"
    await stream.aclose() if style.is_async else stream.close()
    assert await until(lambda: source.log[1:]) == ["left"]


@scenario
async def test_one_that_hangs_on_entry_is_cut_off_and_left_later(style, source):
    source.gate = style.gate()
    stream = style.stream(service(style, source))
    reading = asyncio.create_task(style.read(stream))
    await until(lambda: source.log)
    style.clock.advance(0.8)
    assert (await reading, causes(stream)) == (["x", "y"], ["deadline", None])
    source.gate.set()
    assert await until(lambda: source.log[1:]) == ["left"]


def test_a_stream_that_is_its_own_manager_is_closed_once():
    class Stream:
        closed = 0

        def __enter__(self):
            return self

        def __iter__(self):
            return self

        def __next__(self):
            return "a"

        def close(self, *_):
            self.closed += 1

        __exit__ = close

    own = Stream()
    with bb.Service("llm", [bb.Path("primary", lambda request: own, deadline_ms=60_000)]).stream("Hi") as stream:
        assert next(stream) == "a"
    assert asyncio.run(until(lambda: own.closed)) == 1


def by_openai(url, is_async):
    kind, http = (
        (openai.AsyncOpenAI, openai.DefaultAsyncHttpxClient) if is_async else (openai.OpenAI, openai.DefaultHttpxClient)
    )
    client = kind(base_url=url, api_key="k", max_retries=0, http_client=http(verify=NO_TLS))
    return lambda request: client.chat.completions.stream(**CHAT)


def by_anthropic(url, is_async):
    kind = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic
    http = anthropic.DefaultAsyncHttpxClient if is_async else anthropic.DefaultHttpxClient
    client = kind(base_url=url, api_key="k", max_retries=0, http_client=http(verify=NO_TLS))
    return lambda request: client.messages.stream(**CHAT)


def by_httpx(url, is_async):
    client = (httpx.AsyncClient if is_async else httpx.Client)(verify=NO_TLS)
    return lambda request: client.stream("POST", url, json=CHAT | {"stream": True})


def speaks_as_anthropic(handler, body):
    handler.head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
    usage = '"usage": {"input_tokens": 1, "output_tokens": 1}'
    for kind, fields in {
        "message_start": f'"message": {{"id": "m", "role": "assistant", "content": [], {usage}}}',
        "content_block_start": '"index": 0, "content_block": {"type": "text", "text": ""}',
        "content_block_delta": '"index": 0, "delta": {"type": "text_delta", "text": "Hello"}',
        "message_stop": '"index": 0',
    }.items():
        handler.event(f'event: {kind}\ndata: {{"type": "{kind}", {fields}}}')
    handler.wfile.write(b"0\r\n\r\n")


@pytest.mark.parametrize("client", [by_openai, by_anthropic, by_httpx])
@scenario
async def test_a_real_clients_manager_falls_back_when_refused_and_is_read_when_not(style, client, provider):
    no_credit = refuses(400, message="Your credit balance is too low")
    provider.script["large"] = [no_credit, *[speaks_as_anthropic] * (client is by_anthropic)]
    primary = bb.Path("primary", client(provider.url, style.is_async), deadline_ms=800)
    llm = style.service(primary, FALLBACK, passthrough=bb.is_caller_error)
    refused, served = style.stream(llm), style.stream(llm)
    assert await style.read(refused) == ["x", "y"]
    assert refused.attempts[0].error.endswith(" 400")
    chunks = await style.read(served)
    assert (served.path, len(chunks) > 3, "Hello" in str(chunks)) == ("primary", True, True)
