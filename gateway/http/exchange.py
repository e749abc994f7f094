"""One request and its reply, over ASGI."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from string import punctuation
from typing import Any
from urllib.parse import quote

from gateway.http.errors import ErrorReply

AsgiReceive = Callable[[], Awaitable[Mapping[str, Any]]]
AsgiSend = Callable[[Mapping[str, Any]], Awaitable[None]]

_JSON = (b"content-type", b"application/json")
_EVENTS = (
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    # Or nginx would hold the chunks back.
    (b"x-accel-buffering", b"no"),
)


class HttpExchange:
    def __init__(self, scope: Mapping[str, Any], receive: AsgiReceive, send: AsgiSend) -> None:
        self._receive = receive
        self._send = send
        self._is_streaming = False
        self._watcher: asyncio.Task[None] | None = None
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.request_id = os.urandom(16).hex()
        self._reply_headers = [(b"x-breakerboard-request-id", self.request_id.encode())]
        self.has_hung_up = False

    async def body(self, most_bytes: int) -> bytes:
        """One that is too long is refused unread if its length is declared, and otherwise as it passes the limit."""
        parts, size = [], 0
        declared = int(self.headers.get(b"content-length", 0))
        while max(size, declared) <= most_bytes:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                self.has_hung_up = True
                raise asyncio.CancelledError
            parts.append(part := message.get("body", b""))
            size += len(part)
            if size <= most_bytes and not message.get("more_body"):
                return b"".join(parts)
        raise ErrorReply(413, "request_too_large", f"The body is over the gateway's limit of {most_bytes:,} bytes.")

    def cancel_on_hang_up(self) -> None:
        """From now until the reply ends, the calling task is cancelled if the client goes away."""
        self._watcher = asyncio.create_task(self._watch(asyncio.current_task()))

    def add_header(self, name: str, value: str) -> None:
        self._reply_headers.append((name.encode(), _header_value(value)))

    async def reply(self, status: int, body: bytes) -> None:
        headers = [_JSON, (b"content-length", b"%d" % len(body)), *self._reply_headers]
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        await self.end(body)

    async def begin_stream(self) -> None:
        self._is_streaming = True
        await self._send({"type": "http.response.start", "status": 200, "headers": [*_EVENTS, *self._reply_headers]})

    async def write(self, data: bytes) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": True})

    async def end(self, data: bytes) -> None:
        if self._watcher:
            self._watcher.cancel()
        await self._send({"type": "http.response.body", "body": data})

    async def refuse(self, error: ErrorReply) -> None:
        """Once a stream has begun, the error is its last event, which OpenAI's clients raise."""
        if self._is_streaming:
            await self.end(b"data: %b\n\n" % error.body)
            return
        for name, value in error.headers.items():
            self.add_header(name, value)
        await self.reply(error.status, error.body)

    async def _watch(self, task: asyncio.Task[Any] | None) -> None:
        await self._receive()
        self.has_hung_up = True
        if task:
            task.cancel()


@lru_cache(maxsize=1024)
def _header_value(text: str) -> bytes:
    return quote(text, safe=punctuation + " ").strip().encode()
