"""Turns whatever a stream's path returns into chunks."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Generator, Iterable, Mapping
from typing import Any

from breakerboard._concurrency.thread_hook import hooked

_END = object()


def needs_loop(source: Any) -> bool:
    only_async = hasattr(source, "__aenter__") and not hasattr(source, "__enter__")
    return only_async or inspect.isawaitable(source) or isinstance(source, AsyncIterable)


def needs_thread(source: Any) -> bool:
    """Entering a plain context manager blocks, and it must be left in the thread that entered it."""
    return hasattr(source, "__enter__") and not (hasattr(source, "__aenter__") or isinstance(source, AsyncIterable))


def chunks_of(source: Any) -> Iterable[Any]:
    """A path that returns a whole answer, such as a fixed text, gives a stream of one chunk."""
    whole = isinstance(source, str | bytes | Mapping) or hasattr(source, "model_dump")
    if isinstance(source, Iterable) and not whole:
        return source
    return () if source is None else (source,)


def achunks_of(source: Any) -> AsyncIterable[Any]:
    return source if isinstance(source, AsyncIterable) else _off_the_loop(chunks_of(source))


def entered(manager: Any) -> Generator[Any]:
    """The chunks of what a context manager gives. Closing this leaves the manager."""
    with manager as given:
        source = _source(manager, given)
        if _is_response(source):
            if getattr(source, "is_error", False):
                source.read()  # Or the error could not say whose fault it is.
                source.raise_for_status()
            source = source.iter_lines()
        if isinstance(source, AsyncIterable) and not isinstance(source, Iterable):
            raise TypeError("a plain context manager gave an async stream; enter it in an `async def` path that yields")
        try:
            # Not `yield from`, which would close a stream that the manager is about to close.
            for chunk in chunks_of(source):  # noqa: UP028
                yield chunk
        finally:
            if inspect.isgenerator(source):
                source.close()


async def aentered(manager: Any) -> AsyncGenerator[Any]:
    async with manager as given:
        source = _source(manager, given)
        if _is_response(source):
            if getattr(source, "is_error", False):
                await source.aread()
                source.raise_for_status()
            source = getattr(source, "aiter_lines", source.iter_lines)()
        try:
            async for chunk in achunks_of(source):
                yield chunk
        finally:
            if inspect.isasyncgen(source):
                await source.aclose()


def _source(manager: Any, given: Any) -> Any:
    return manager if given is None and isinstance(manager, Iterable | AsyncIterable) else given


def _is_response(source: Any) -> bool:
    """One of httpx, or the raw one of a client that is built on it."""
    return hasattr(source, "iter_lines") and not isinstance(source, Iterable | AsyncIterable)


async def _off_the_loop(chunks: Iterable[Any]) -> AsyncIterator[Any]:
    iterator, in_memory = iter(chunks), isinstance(chunks, list | tuple)
    while True:
        chunk = next(iterator, _END) if in_memory else await asyncio.to_thread(hooked, next, iterator, _END)
        if chunk is _END:
            return
        yield chunk
