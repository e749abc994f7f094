"""Runs each scenario both sync and async.

A scenario is an `async def` test that takes `style`. It writes its paths as coroutines that wait only through
`style`, which gives them to the SDK as plain functions or as they are, and calls the service in the matching way.
"""

import asyncio
import contextvars
import functools
import inspect
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import breakerboard as bb
from breakerboard._concurrency.drivers import drive
from breakerboard.testing import FakeClock

PATIENCE_S = 30


def scenario(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        async def main():
            try:
                await test(*args, **kwargs)
            finally:
                kwargs["style"].release()

        asyncio.run(main())

    return run


async def until(condition, seconds=PATIENCE_S):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "the condition never held"
        await asyncio.sleep(0.002)
    return result


def wait_for(condition, seconds=PATIENCE_S):
    return asyncio.run(until(condition, seconds))


def causes(outcome):
    return [attempt.cause for attempt in outcome.attempts]


class Backend:
    """What a path or a stage calls. It takes `takes_s` on the fake clock, then raises or returns `result`."""

    def __init__(self, style, result="answer", takes_s=0):
        self.style, self.result, self.takes_s = style, result, takes_s
        self.requests = []
        self.gate = None
        self.function = style.function(self.run)

    @property
    def calls(self):
        return len(self.requests)

    def hang(self):
        self.gate = self.style.gate()
        return self.gate

    async def run(self, request):
        gate, result = self.gate, self.result
        self.requests.append(request)
        if gate:
            await self.style.wait(gate)
        self.style.clock.advance(self.takes_s)
        if isinstance(result, BaseException):
            raise result
        return result

    def path(self, name, deadline_ms=800, **options):
        return bb.Path(name, self.function, deadline_ms=deadline_ms, **options)


class Style:
    def __init__(self, is_async):
        self.is_async = is_async
        self.clock = FakeClock()
        self._gates = []
        self._services = []

    def backend(self, result="answer", takes_s=0):
        return Backend(self, result, takes_s)

    def function(self, body):
        if self.is_async:
            return body
        if not inspect.isasyncgenfunction(body):
            return lambda *args: drive(body(*args))

        def generator(*args):
            chunks = body(*args)
            try:
                while (chunk := drive(_next(chunks))) is not StopAsyncIteration:
                    yield chunk
            finally:
                drive(chunks.aclose())

        return generator

    def path(self, name, body, deadline_ms=800, **options):
        return bb.Path(name, self.function(body), deadline_ms=deadline_ms, **options)

    def service(self, *paths, name="rag", **options):
        self._services.append(bb.Service(name, paths, **{"clock": self.clock} | options))
        return self._services[-1]

    def pair(self, primary_options=None, **options):
        """The usual case: a service with a primary and a fallback, and their backends."""
        primary, fallback = self.backend("first"), self.backend("second")
        paths = primary.path("primary", **primary_options or {}), fallback.path("fallback", 600)
        return self.service(*paths, **options), primary, fallback

    def gate(self):
        self._gates.append(threading.Event())
        return self._gates[-1]

    def release(self):
        for gate in self._gates:
            gate.set()
        for service in self._services:
            service.close()

    async def wait(self, gate):
        await until(gate.is_set) if self.is_async else gate.wait(PATIENCE_S)

    async def stage(self, stage, function, *args):
        return await stage.acall(function, *args) if self.is_async else stage.call(function, *args)

    async def call(self, service, request="question", **options):
        if self.is_async:
            return await service.acall(request, **options)
        return await _in_thread(functools.partial(service.call, request, **options))

    async def refusal(self, service, kind=bb.NoAnswer, request="question", **options):
        with pytest.raises(kind) as raised:
            await self.call(service, request, **options)
        return raised.value

    def start(self, service, request="question", **options):
        return asyncio.create_task(self.call(service, request, **options))

    async def repeat(self, service, times, **options):
        return [await self.call(service, **options) for _ in range(times)]

    async def health(self, service):
        return await service.ahealth() if self.is_async else await _in_thread(service.health)

    def stream(self, service, request="question", **options):
        return (service.astream if self.is_async else service.stream)(request, **options)

    async def next(self, stream):
        """The next chunk, or None at the end."""
        return await anext(stream, None) if self.is_async else await _in_thread(lambda: next(stream, None))

    async def read(self, stream, into=None):
        chunks = [] if into is None else into
        while (chunk := await self.next(stream)) is not None:
            chunks.append(chunk)
        return chunks


async def _next(chunks):
    return await anext(chunks, StopAsyncIteration)


async def _in_thread(function):
    """A thread of its own for each call, since the loop's executor would cap how many are in flight."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(contextvars.copy_context().run, function)
    pool.shutdown(wait=False)
    return await asyncio.wrap_future(future)
