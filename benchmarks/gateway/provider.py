"""A model provider that answers from memory, so that what is measured is the proxy in front of it.

It speaks OpenAI's chat API, and Anthropic's for LiteLLM's Rust path. A stream has 20 words. They are sent one after the
other with no pause, or a millisecond apart if the prompt holds "paced".
"""

import asyncio
import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import httptools
import uvloop

WORDS = [f" word{n}" for n in range(20)]
LAST_WORD = WORDS[-1].encode()
USAGE = {"prompt_tokens": 250, "completion_tokens": len(WORDS), "total_tokens": 250 + len(WORDS)}
HEAD = {"id": "chatcmpl-1", "created": 1, "model": "gpt-4o-mini"}
MESSAGE = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "claude-haiku-4-5",
    "content": [{"type": "text", "text": "".join(WORDS)}],
    "stop_reason": "end_turn",
    "stop_sequence": None,
    "usage": {"input_tokens": 250, "output_tokens": len(WORDS)},
}


def whole(reply: dict) -> list[bytes]:
    body = json.dumps(reply).encode()
    return [b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)]


def streamed(events: list[str]) -> list[bytes]:
    writes = [b"%x\r\n%b\n\n\r\n" % (len(event) + 2, event.encode()) for event in events]
    writes[0] = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n" + writes[0]
    writes[-1] += b"0\r\n\r\n"
    return writes


def chunk(delta: dict | None, finish_reason: str | None = None, usage: dict | None = None) -> str:
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
    return "data: " + json.dumps(HEAD | {"object": "chat.completion.chunk", "choices": choices, "usage": usage})


def event(kind: str, **fields: object) -> str:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}"


CHOICE = {"index": 0, "message": {"role": "assistant", "content": "".join(WORDS)}, "finish_reason": "stop"}
# By whether the request is Anthropic's, and whether it asks for a stream.
REPLIES = {
    (False, False): whole(HEAD | {"object": "chat.completion", "choices": [CHOICE], "usage": USAGE}),
    (False, True): streamed(
        [
            chunk({"role": "assistant", "content": ""}),
            *(chunk({"content": word}) for word in WORDS),
            chunk({}, "stop"),
            chunk(None, usage=USAGE),
            "data: [DONE]",
        ]
    ),
    (True, False): whole(MESSAGE),
    (True, True): streamed(
        [
            event("message_start", message=MESSAGE | {"content": [], "stop_reason": None}),
            event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
            *(event("content_block_delta", index=0, delta={"type": "text_delta", "text": word}) for word in WORDS),
            event("content_block_stop", index=0),
            event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": len(WORDS)}),
            event("message_stop"),
        ]
    ),
}


class Answering(asyncio.Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport, self.parser = transport, httptools.HttpRequestParser(self)
        self.url = self.body = b""

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)

    def on_url(self, url: bytes) -> None:
        self.url += url

    def on_body(self, body: bytes) -> None:
        self.body += body

    def on_message_complete(self) -> None:
        writes = REPLIES[b"/messages" in self.url, bool(json.loads(self.body or "{}").get("stream"))]
        if b"paced" in self.body:
            self.pace(writes)
        else:
            for data in writes:
                self.transport.write(data)
        self.url = self.body = b""

    def pace(self, writes: list[bytes]) -> None:
        if writes and not self.transport.is_closing():
            self.transport.write(writes[0])
            asyncio.get_running_loop().call_later(0.001, self.pace, writes[1:])


@contextmanager
def running() -> Iterator[int]:
    """As a process of its own. Gives its port."""
    with subprocess.Popen([sys.executable, "-m", __name__], stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.terminate()


async def serve() -> None:
    server = await asyncio.get_running_loop().create_server(Answering, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve())
