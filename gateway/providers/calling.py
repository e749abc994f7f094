"""Calls one model at an OpenAI-compatible provider."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import aiohttp
from yarl import URL

import breakerboard as bb
from gateway.config.schema import ProviderPathConfig
from gateway.drain import Drain
from gateway.model_request import ROUTES, ModelRequest
from gateway.providers.connections import read_some
from gateway.providers.errors import ProviderError, ProviderUnreachable, ReplyCutShort, UnreadableReply
from gateway.providers.events import EventBatch, EventReader
from gateway.providers.failure_log import FailureLog
from gateway.providers.redaction import Redactor
from gateway.providers.replies import outline

END_FOLLOWS_WITHIN_S = 1
_SECONDS = re.compile(r"[0-9]{1,9}(\.[0-9]+)?")


class ProviderCall:
    """A path's function. It gives the reply's bytes, which are empty if it says nothing, or else a stream's events.

    Cancelling it closes the connection, which is how a provider learns to stop.
    """

    def __init__(
        self, model: str, path: ProviderPathConfig, session: aiohttp.ClientSession, redactor: Redactor, drain: Drain
    ) -> None:
        self._path = path
        self._session = session
        self._redactor = redactor
        self._drain = drain
        self._failures = FailureLog(model, path.name)
        base = URL(path.base_url)
        self._urls = {kind: (base / route).with_query(base.query) for kind, route in ROUTES.items()}
        self._headers = dict(path.headers)
        if path.api_key:
            header = path.api_key_header or "Authorization"
            self._headers[header] = f"Bearer {path.api_key}" if header.lower() == "authorization" else path.api_key

    async def __call__(self, request: ModelRequest) -> bytes | AsyncIterator[EventBatch]:
        bb.report_usage(model=self._path.model)
        return self._events(request) if request.streams else await self._whole(request)

    async def _whole(self, request: ModelRequest) -> bytes:
        with self._watching(request), self._drain:
            async with await self._send(request, add_usage=False) as response:
                content = self._redactor.answer(await response.read())
            if not content.strip():
                return b""
            reply = outline(content)
            if reply.is_error:
                raise self._error(response, content)
        reply.report_usage(is_chunk=False)
        return content if reply.says_something else b""

    async def _events(self, request: ModelRequest) -> AsyncIterator[EventBatch]:
        add_usage = self._path.stream_usage and not request.wants_usage
        reader = EventReader(self._redactor, hides_usage=add_usage)
        with self._watching(request):
            with self._drain:
                response = await self._send(request, add_usage=add_usage)
            try:
                while not reader.is_done:
                    with self._drain:
                        data = await read_some(response)
                    if batch := reader.feed(data) if data else reader.end():
                        yield batch
                    if reader.error is not None:
                        raise self._error(response, reader.error)
                    if not (data or reader.is_done):
                        raise ReplyCutShort("the stream ended with no finish_reason and no [DONE]")
            finally:
                if reader.is_done and not response.closed:
                    # The end of the reply may come just after [DONE], and only then can the connection be used again.
                    asyncio.get_running_loop().call_later(END_FOLLOWS_WITHIN_S, response.close)
                else:
                    response.close()

    async def _send(self, request: ModelRequest, *, add_usage: bool) -> aiohttp.ClientResponse:
        response = await self._session.post(
            self._urls[request.kind],
            data=request.body_for(self._path.model, add_usage=add_usage),
            headers=self._headers,
            proxy=self._path.proxy,
            # A redirect would take the key and the prompt to an address that the config does not name.
            allow_redirects=False,
        )
        if not 200 <= response.status < 300:
            if (wait := response.headers.get("retry-after", "")) and _SECONDS.fullmatch(wait):
                request.asked_waits_s[self._path.name] = float(wait)
            async with response:
                raise self._error(response, await response.read())
        return response

    def _error(self, response: aiohttp.ClientResponse, content: bytes) -> ProviderError:
        return ProviderError(self._path.name, response.status, response.headers, content, self._redactor)

    @contextmanager
    def _watching(self, request: ModelRequest) -> Iterator[None]:
        """Logs failures, and replaces aiohttp's errors, which hold the request's headers and so the key."""
        try:
            yield
        except ProviderError as error:
            # A query may hold a key.
            self._failures.note_status(
                error.status_code, self._redactor.error(str(self._urls[request.kind].with_query(None)))
            )
            raise
        except (ReplyCutShort, UnreadableReply) as error:
            self._failures.note(error)
            raise
        except (aiohttp.ClientError, OSError) as error:
            kind = ReplyCutShort if isinstance(error, aiohttp.ClientPayloadError) else ProviderUnreachable
            # Only a failure to connect is sure to quote neither the reply nor the proxy's password.
            why = str(error) if isinstance(error, aiohttp.ClientConnectorError) else type(error).__name__
            self._failures.note(lost := kind(why))
            raise lost from None
