"""The side that faces providers, with no gateway process."""

import asyncio
import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import breakerboard as bb
from gateway.config.schema import ProviderPathConfig
from gateway.drain import Drain
from gateway.model_request import ModelRequest
from gateway.providers.calling import ProviderCall
from gateway.providers.connections import open_session
from gateway.providers.errors import ProviderError
from gateway.providers.events import EventReader
from gateway.providers.failure_log import FailureLog
from gateway.providers.redaction import Redactor
from tests.sdk.mock_provider import refuses
from tests.support.programs import free_port

KEY = "sk-0123456789/abcdef"
ROLE = b'data: {"choices": [{"delta": {"role": "assistant", "content": ""}}], "usage": null}'
WORD = 'data: {"choices": [{"delta": {"content": "é \\"usage\\": [DONE] \\ud83d"}, "finish_reason": null}]}'.encode()
STOP = b'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}'
USAGE = b'data: {"choices": [],\ndata: "usage": {"prompt_tokens": 1}}'
DONE = b"data: [DONE]"


def joined(*events):
    return b"".join(event + b"\n\n" for event in events)


def read(*pieces):
    reader = EventReader(Redactor([KEY]), hides_usage=True)
    batches = [*map(reader.feed, pieces), reader.end()]
    return reader, [batch for batch in batches if batch]


@given(cuts=st.sets(st.integers(1, 500), max_size=30), newline=st.sampled_from([b"\n", b"\r\n"]))
def test_a_stream_is_the_same_wherever_the_network_cuts_it(cuts, newline):
    echo = WORD.replace(b"[DONE]", KEY.encode())
    ping = b"event: ping\ndata: ping"
    sent = joined(b": hello", ROLE, ping, WORD, echo, STOP, USAGE, DONE).replace(b"\n", newline)
    edges = [0, *sorted(cuts), len(sent) + 500]
    reader, batches = read(*(sent[start:end] for start, end in pairwise(edges)))

    expected = joined(b": hello", ROLE, ping, WORD, echo.replace(KEY.encode(), b"[redacted]"), STOP, DONE)
    assert b"".join(batch.data for batch in batches) == expected.replace(b"\n", newline)
    assert WORD in next(batch.data for batch in batches if batch.commits)
    assert (reader.is_done, batches[-1].is_last) == (True, True)


@pytest.mark.parametrize(
    ("sent", "given_on", "is_done"),
    [
        (joined(WORD, STOP), joined(WORD, STOP), True),
        (joined(WORD) + DONE, joined(WORD, DONE), True),
        (joined(WORD) + STOP, joined(WORD, STOP), True),
        (joined(WORD, DONE, WORD), joined(WORD, DONE), True),
        (joined(WORD), joined(WORD), False),
        (joined(WORD) + STOP[:-2], joined(WORD), False),
        (joined(WORD, STOP, b"event: error\ndata: Busy", DONE), joined(WORD, STOP), False),
    ],
)
def test_a_stream_is_whole_only_if_it_says_so(sent, given_on, is_done):
    reader, batches = read(sent)
    assert (b"".join(batch.data for batch in batches), reader.is_done) == (given_on, is_done)


def test_comments_do_not_count_as_signs_of_life():
    reader = EventReader(Redactor([]), hides_usage=False)
    assert reader.feed(joined(WORD)).commits
    assert reader.feed(joined(b": still here")) is None
    assert reader.feed(joined(WORD)).data == joined(b": still here", WORD)


def test_a_placeholder_key_is_hidden_in_errors_and_spoils_no_answer():
    redactor = Redactor(["x", KEY])
    assert redactor.answer(b"x marks " + KEY.replace("/", "\\/").encode()) == b"x marks [redacted]"
    said = {"message": "bad key: x", "code": "context_length_exceeded", KEY: [1]}
    assert redactor.error(said) == {"message": "bad key: [redacted]", "code": said["code"], "[redacted]": [1]}


def test_a_field_reaches_the_provider_as_it_was_written():
    field = b'{ "n": 1.10e0, "big": 123456789012345678901234567890, "text": "\\u00e9" }'
    request = ModelRequest("chat", b'{"model": "chat", "odd": %b}' % field)
    assert request.body_for("big", add_usage=False) == b'{"model":"big","odd":%b}' % field


def test_text_that_javascript_cut_inside_an_emoji_is_left_for_the_provider_to_judge():
    request = ModelRequest("chat", b'{"model": "chat", "input": "Hi \\ud83d"}')
    assert request.body_for("big", add_usage=False) == b'{"model":"big","input":"Hi \\ud83d"}'


def calling(session, base_url, proxy=None):
    path = ProviderPathConfig(name="primary", base_url=base_url, model="big", deadline_ms=1, proxy=proxy)
    return ProviderCall("chat", path, session, Redactor([]), Drain())


def test_a_call_goes_through_the_proxy_and_keeps_the_query_of_its_address(provider):
    address, seen = f"http://127.0.0.1:{free_port()}", []
    provider.script["big"].append(lambda handler, body: (seen.append(handler.path), handler.reply(200, "")))

    async def call():
        async with open_session() as session:
            through = calling(session, f"{address}/v1/?api-version=1", proxy=provider.url.removesuffix("/v1"))
            await through(ModelRequest("embeddings", b'{"model": "chat"}'))

    asyncio.run(call())
    assert seen == [f"{address}/v1/embeddings?api-version=1"]


def test_a_status_is_logged_with_the_address_but_not_its_query(provider, caplog):
    provider.script["big"].append(refuses(404))

    async def call():
        async with open_session() as session:
            await calling(session, f"{provider.url}?key={KEY}")(ModelRequest("chat", b'{"model": "chat"}'))

    with pytest.raises(ProviderError):
        asyncio.run(call())
    assert caplog.messages[0].endswith(f"404 from {provider.url}/chat/completions; check base_url and model")


def test_a_missed_deadline_is_logged_and_a_path_that_was_passed_over_is_not(caplog):
    failures = FailureLog("chat", "primary")
    for latency_ms, cause in (
        (0, "budget"),
        (0, "breaker_open"),
        (5, "cancelled"),
        (800, "deadline"),
        (800, "deadline"),
    ):
        failures.note_attempt(bb.Attempt("primary", latency_ms, cause))
    assert caplog.messages == ["model 'chat', path 'primary': it missed its deadline"]


def test_a_connection_is_kept_though_the_reply_ends_only_after_done():
    async def scenario():
        connections = asyncio.Queue()
        server = await asyncio.start_server(lambda *ends: connections.put_nowait(ends), "127.0.0.1", 0)
        async with server, open_session() as session:
            call = calling(session, f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
            request = ModelRequest("chat", json.dumps({"model": "chat", "stream": True}).encode())

            async def stream():
                return [batch.data async for batch in await call(request)]

            streaming = asyncio.create_task(stream())
            _, writer = await connections.get()
            events = joined(WORD, DONE)
            writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n" % (len(events), events))
            assert await streaming == [events]
            writer.write(b"0\r\n\r\n")
            while session.connector._acquired:
                await asyncio.sleep(0)
            kept = sum(map(len, session.connector._conns.values()))
            writer.close()
            return kept

    assert asyncio.run(scenario()) == 1
