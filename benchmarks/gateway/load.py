"""Clients that each send their next request when the last is answered. They take little processor time themselves."""

import asyncio
import json
import time
from dataclasses import dataclass, field

import httptools
import uvloop

from benchmarks.gateway.provider import LAST_WORD

CLIENT_KEY = "sk-benchmark-client-key-0123456789"
REPLY_WITHIN_S = 30


@dataclass(frozen=True)
class Case:
    name: str
    stream: bool = False
    paced: bool = False

    def request(self, route: str, model: str) -> bytes:
        prompt = ("paced " if self.paced else "") + "What does a circuit breaker do? " * 30
        messages = [{"role": "user", "content": prompt}]
        body = json.dumps({"model": model, "messages": messages, "max_tokens": 100, "stream": self.stream})
        head = f"POST {route} HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: Bearer {CLIENT_KEY}\r\n"
        return f"{head}content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()


@dataclass
class Timings:
    """For a stream, `first_word_ms` is until its first word and `whole_ms` until its end."""

    first_word_ms: list[float] = field(default_factory=list)
    whole_ms: list[float] = field(default_factory=list)
    seconds: float = 0
    last_headers: dict[bytes, bytes] = field(default_factory=dict)


class Asking(asyncio.Protocol):
    def __init__(self, request: bytes, until: float, timings: Timings) -> None:
        self.request, self.until, self.timings = request, until, timings
        self.parser = httptools.HttpResponseParser(self)
        self.finished = asyncio.get_running_loop().create_future()

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self.ask()

    def ask(self) -> None:
        self.body, self.first_word_at, self.asked_at = b"", None, time.perf_counter()
        self.transport.write(self.request)

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)

    def on_header(self, name: bytes, value: bytes) -> None:
        self.timings.last_headers[name.lower()] = value

    def on_body(self, body: bytes) -> None:
        self.body += body
        if self.first_word_at is None and b"word0" in self.body:
            self.first_word_at = time.perf_counter()

    def on_message_complete(self) -> None:
        now = time.perf_counter()
        if self.parser.get_status_code() != 200 or LAST_WORD not in self.body:
            self.finished.set_exception(RuntimeError(f"not a whole answer: {self.body[-500:]!r}"))
            return
        self.timings.first_word_ms.append((self.first_word_at - self.asked_at) * 1000)
        self.timings.whole_ms.append((now - self.asked_at) * 1000)
        if now < self.until:
            self.ask()
        else:
            self.finished.set_result(None)

    def connection_lost(self, error: Exception | None) -> None:
        if not self.finished.done():
            self.finished.set_exception(ConnectionError("the connection was closed"))


def run(port: int, request: bytes, clients: int, seconds: float, timings: Timings) -> Timings:
    """Adds to `timings`. Raises unless every reply is a whole answer."""

    async def client(until: float) -> None:
        loop = asyncio.get_running_loop()
        transport, asking = await loop.create_connection(lambda: Asking(request, until, timings), "127.0.0.1", port)
        try:
            await asyncio.wait_for(asking.finished, seconds + REPLY_WITHIN_S)
        finally:
            transport.close()

    async def all_clients() -> None:
        started = time.perf_counter()
        await asyncio.gather(*(client(started + seconds) for _ in range(clients)))
        timings.seconds += time.perf_counter() - started

    uvloop.run(all_clients())
    return timings
