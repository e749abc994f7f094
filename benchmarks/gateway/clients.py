"""The processor time that each HTTP client takes for one call to a provider, with its threads, on uvloop.

The gateway uses aiohttp. pyreqwest, which is measured if it is installed, saves under 0.1 ms of a plain call and little
or nothing of a stream, and has had no stable release.
"""

import asyncio
import importlib.util
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import aiohttp
import httpx
import uvloop

from benchmarks.gateway import provider
from benchmarks.support import report

Post = Callable[[bytes], Awaitable[bytes]]
CALLS = 640
HEADERS = {"content-type": "application/json", "authorization": "Bearer key"}
CASES = {"plain": ("Hello", False), "paced stream": ("paced", True)}


@asynccontextmanager
async def with_httpx(url: str) -> AsyncIterator[Post]:
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
    async with httpx.AsyncClient(timeout=None, limits=limits, trust_env=False) as client:

        async def post(body: bytes) -> bytes:
            async with client.stream("POST", url, content=body, headers=HEADERS) as response:
                return b"".join([data async for data in response.aiter_bytes()])

        yield post


@asynccontextmanager
async def with_aiohttp(url: str) -> AsyncIterator[Post]:
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(), cookie_jar=aiohttp.DummyCookieJar()) as session:

        async def post(body: bytes) -> bytes:
            async with session.post(url, data=body, headers=HEADERS) as response:
                return b"".join([data async for data in response.content.iter_any()])

        yield post


@asynccontextmanager
async def with_pyreqwest(url: str) -> AsyncIterator[Post]:
    from pyreqwest.client import ClientBuilder

    async with ClientBuilder().no_proxy().build() as client:

        async def post(body: bytes) -> bytes:
            request = client.post(url).headers(HEADERS).body_bytes(body)
            if b"paced" not in body:
                return bytes(await (await request.build().send()).bytes())
            # By default it would hold chunks back until it has a buffer full.
            async with request.streamed_read_buffer_limit(0).build_streamed() as response:
                parts = []
                while (data := await response.body_reader.read_chunk()) is not None:
                    parts.append(bytes(data))
                return b"".join(parts)

        yield post


async def microseconds_a_call(post: Post, body: bytes, at_once: int, calls: int) -> float:
    async def caller() -> None:
        for _ in range(calls // at_once):
            assert provider.LAST_WORD in await post(body)

    started = time.process_time()
    await asyncio.gather(*(caller() for _ in range(at_once)))
    return (time.process_time() - started) / calls * 1e6


async def compare(port: int) -> None:
    clients = {"httpx": with_httpx, "aiohttp": with_aiohttp}
    if importlib.util.find_spec("pyreqwest"):
        clients["pyreqwest"] = with_pyreqwest
    for case, (prompt, stream) in CASES.items():
        body = json.dumps({"model": "m", "messages": [{"role": "user", "content": prompt}], "stream": stream}).encode()
        for at_once in (1, 32):
            calls = CALLS // 10 if stream and at_once == 1 else CALLS
            for name, opened in clients.items():
                async with opened(f"http://127.0.0.1:{port}/v1/chat/completions") as post:
                    await microseconds_a_call(post, body, at_once, 32)
                    took = await microseconds_a_call(post, body, at_once, calls)
                report.figure(f"{case}, {at_once} at once, {name}", took, "µs of processor time a call")


if __name__ == "__main__":
    with provider.running() as listening:
        uvloop.run(compare(listening))
