"""A path that answers from the primary's earlier answers."""

from __future__ import annotations

import asyncio
import copy
import hashlib
import inspect
import math
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import msgspec

from breakerboard import _validate as validate
from breakerboard._concurrency.background import Background, call_within
from breakerboard._concurrency.drivers import Driver
from breakerboard._concurrency.fork import ForkAware
from breakerboard._concurrency.workers import Workers
from breakerboard._log import Warnings
from breakerboard._numbers import make_plain
from breakerboard._settings import LiveSettings, LiveValue
from breakerboard._snapshot import copied
from breakerboard._trial import RunningTrial

Vector = tuple[float, ...]
CacheKey = tuple[Hashable, bytes]
_Identity = tuple[object, CacheKey | None]

# Told the age in seconds of the answer that is served.
OnHit = Callable[[float], None]

EMBED_WITHIN_S = 30


class CachedRequest(Protocol):
    request: Any
    key: Hashable
    streaming: bool
    driver: Driver
    trial: RunningTrial | None
    cache_keys: Mapping[object, Any]
    """What each cache's `identify` gave, before any path had the request."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Cache:
    """Give it to a `Path` in place of a function. The primary's answers fill it, and a miss is `empty`.

    `scope` says who may be given whose answer, and has no default: a function of the request that gives, say, the
    user's id; `"key"` for the call's `key=`; or `"everyone"`. A request whose scope is None is never cached.

    `question(request)` picks what must match, by default the whole request. With `embed(question)`, the nearest
    question in the scope also matches, if its cosine similarity is at least `threshold`.

    It keeps the newest `max_entries` answers, in this instance's memory, and serves none older than `max_age_s`.
    """

    scope: Callable[[Any], Hashable] | Literal["key", "everyone"]
    question: Callable[[Any], object] | None = None
    max_age_s: float = 3600
    max_entries: int = 1000
    embed: Callable[[Any], Iterable[float] | Awaitable[Iterable[float]]] | None = None
    threshold: float = 0.95

    def __post_init__(self) -> None:
        make_plain(self)
        if self.scope not in ("key", "everyone") and not callable(self.scope):
            raise ValueError(f'Cache: scope must be a function of the request, "key" or "everyone", not {self.scope!r}')
        validate.function("Cache", "scope", self.scope if callable(self.scope) else None, plain=True)
        validate.function("Cache", "question", self.question, plain=True)
        validate.function("Cache", "embed", self.embed)
        validate.setting("Cache", "cache_max_age_s", self.max_age_s, called="max_age_s")
        validate.setting("Cache", "cache_threshold", self.threshold, called="threshold")
        validate.number("Cache", "max_entries", self.max_entries, 1, 10_000_000, whole=True)


@dataclass(slots=True)
class _Entry:
    value: Any
    saved_at: float
    vector: Vector | None


class CacheStore(ForkAware):
    """A cache's entries in one service."""

    def __init__(self, path: str, code: Cache, settings: LiveSettings) -> None:
        super().__init__()
        self._code = code
        self._max_age_s = settings.declare("cache_max_age_s", path, code.max_age_s)
        self._threshold = settings.declare("cache_threshold", path, code.threshold) if code.embed else LiveValue(1.0)
        self._entries: OrderedDict[CacheKey, _Entry] = OrderedDict()
        self._scopes: dict[Hashable, dict[bytes, _Entry]] = {}
        self._embedding = Background("cache", 2, backlog=100)
        self._embedders = Workers("embed", 4)

    def identify(self, call: CachedRequest) -> _Identity | Exception:
        """The question and its key. An error is kept until the cache is used, so that it costs no other path."""
        code = self._code
        try:
            scope = code.scope(call.request) if callable(code.scope) else call.key if code.scope == "key" else ""
            if scope is None:
                return None, None
            question = code.question(call.request) if code.question else call.request
            digest = hashlib.sha256(msgspec.json.encode(question, enc_hook=_fields, order="sorted")).digest()
        except Exception as error:
            return error
        # A stream's chunks and a call's value are different kinds of answer.
        return copied(question) if code.embed else None, ((scope, call.streaming), digest)

    def prepare(self, call: CachedRequest, value: Any, warnings: Warnings) -> Callable[[], None] | None:
        """Copy an answer. Gives the function that puts it in, or None if it is not to be cached."""
        try:
            question, key = self._identity(call)
            if key is None:
                return None
            hash(key)
            # Copied both ways, so that what one caller does to its answer never reaches another.
            entry = _Entry(copy.deepcopy(value), call.driver.clock.now(), None)
        except Exception as error:
            warnings.once("cache", f"an answer could not be cached: {error!r}")
            return None

        def fill() -> None:
            self._put(key, entry)
            if self._code.embed and entry.vector is None:
                self._embedding.start(self._embed, call, question, entry, warnings)

        return fill

    def look_up(self, call: CachedRequest, on_hit: OnHit) -> Any:
        """The answer, or None. With an async `embed` it gives a coroutine, which the job goes on with."""
        question, key = self._identity(call)
        if key is None:
            return None
        if (exact := self._entries.get(key)) and exact.saved_at >= self._oldest(call):
            return _serve(call, on_hit, exact)
        if self._code.embed is None or key[0] not in self._scopes:
            return None
        vector = self._code.embed(question)
        if inspect.isawaitable(vector):
            return self._nearest_later(call, on_hit, key[0], vector)
        return self._nearest(call, on_hit, key[0], vector)

    def _identity(self, call: CachedRequest) -> _Identity:
        identity: _Identity | Exception = call.cache_keys[self]
        if isinstance(identity, Exception):
            raise identity
        return identity

    def _put(self, key: CacheKey, entry: _Entry) -> None:
        with self._lock:
            if before := self._entries.pop(key, None):
                entry.vector = before.vector
            self._entries[key] = self._scopes.setdefault(key[0], {})[key[1]] = entry
            if len(self._entries) > self._code.max_entries:
                (scope, digest), _ = self._entries.popitem(last=False)
                del self._scopes[scope][digest]
                if not self._scopes[scope]:
                    del self._scopes[scope]

    async def _embed(self, call: CachedRequest, question: object, entry: _Entry, warnings: Warnings) -> None:
        assert self._code.embed is not None
        try:
            embed, pool = self._code.embed, self._embedders
            entry.vector = _unit(
                await call_within(EMBED_WITHIN_S, embed, (question,), copy_context(), call.driver, pool)
            )
        except Exception as error:
            warnings.once("embed", f"the cache's embed failed with {error!r}; such answers match only exactly")

    async def _nearest_later(
        self, call: CachedRequest, on_hit: OnHit, scope: Hashable, vector: Awaitable[Iterable[float]]
    ) -> Any:
        return await asyncio.to_thread(self._nearest, call, on_hit, scope, await vector)

    def _nearest(self, call: CachedRequest, on_hit: OnHit, scope: Hashable, vector: Iterable[float]) -> Any:
        wanted, oldest = _unit(vector), self._oldest(call)
        with self._lock:
            entries = list(self._scopes.get(scope, {}).values())
        # Between unit vectors the distance gives the cosine, and math.dist is the one fast loop in the library.
        best, within = None, math.sqrt(2 - 2 * self._threshold.of(call.trial)) + 1e-9
        for entry in entries:
            if entry.vector and entry.saved_at >= oldest and (distance := math.dist(wanted, entry.vector)) <= within:
                best, within = entry, distance
        return best and _serve(call, on_hit, best)

    def _oldest(self, call: CachedRequest) -> float:
        return call.driver.clock.now() - self._max_age_s.of(call.trial)


def _serve(call: CachedRequest, on_hit: OnHit, entry: _Entry) -> Any:
    on_hit(call.driver.clock.now() - entry.saved_at)
    return copy.deepcopy(entry.value)


def _unit(vector: Iterable[float]) -> Vector:
    numbers = [float(each) for each in vector]
    length = math.hypot(*numbers)
    return tuple([each / length for each in numbers])


def _fields(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump()
    raise TypeError(f"a {type(value).__name__} cannot be compared; give the Cache a question= that picks plain data")
