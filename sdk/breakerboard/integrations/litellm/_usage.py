"""The tokens and cost of one call, read from its reply or its stream."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from breakerboard._protocol.records import Attempt
from breakerboard._runtime.replies import Reading, read_reply
from breakerboard._runtime.usage import UsageLog
from breakerboard._validate import is_name

Pricer = Callable[[Mapping[str, Any], Attempt], float | None]
"""LiteLLM's price in US dollars for an attempt's tokens on a deployment, if it has one."""


class CallUsage:
    def __init__(self) -> None:
        self._counts: dict[str, Any] = {}
        self._cost_usd: float | None = None
        self._is_final = self._is_cached = False
        self._last_notes: Mapping[str, Any] = {}

    @property
    def has_counts(self) -> bool:
        return bool(self._counts)

    def read_whole(self, reply: object) -> None:
        notes = _notes(reply)
        self.note_cache(reply)
        self._cost_usd = notes.get("response_cost")
        self._read({"usage": _at(reply, "usage") or _geminis_usage(reply)})

    def note_cache(self, reply: object) -> None:
        """Whether LiteLLM's own cache gave this reply or stream."""
        details = getattr(getattr(reply, "logging_obj", None), "model_call_details", None) or {}
        self._is_cached = bool(_notes(reply).get("cache_hit") or details.get("cache_hit"))

    def read_chunk(self, chunk: object) -> None:
        if isinstance(chunk, bytes | str):
            data = chunk.encode() if isinstance(chunk, str) else chunk
            for line in data.splitlines() if b'"usage' in data else ():
                with suppress(msgspec.DecodeError):
                    self._read_event(msgspec.json.decode(line.removeprefix(b"data:")))
        elif getattr(chunk, "object", None) != "chat.completion.chunk":
            self._read(chunk)
        elif usage := getattr(chunk, "usage", None):
            self._read({"usage": usage})
            self._cost_usd = getattr(usage, "cost", None)
        else:
            # Usage that the caller did not ask for, and the provider sent anyway, is put here when the stream ends.
            self._last_notes = _notes(chunk)

    def written_into(
        self, attempt: Attempt, deployment: Mapping[str, Any], price: Pricer, *, is_named: bool, is_cut: bool
    ) -> Attempt:
        model = (deployment.get("model_info") or {}).get("base_model") or deployment["litellm_params"]["model"]
        model = model if is_named and is_name(model) else None
        if self._is_cached:
            return replace(attempt, model=model, tokens=0)
        if not self._counts and (usage := self._last_notes.get("usage")) and getattr(usage, "total_tokens", 0):
            self._read({"usage": usage})
        is_partial = not self._is_final and (is_cut or attempt.first_chunk_ms is not None)
        if self._counts:
            log = UsageLog()
            log.add(Reading(None, self._counts))
            attempt = log.written_into(attempt, is_cut=False)
        # LiteLLM gives 0 for a model that it has no price for, and the server may have one.
        cost_usd = self._cost_usd or (price(deployment, attempt) if self._counts else None) or None
        return replace(attempt, model=model, cost_usd=cost_usd, usage_partial=is_partial, model_calls=())

    def _read_event(self, event: object) -> None:
        if usage := _geminis_usage(event):
            self._read({"usage": usage})
            # Each chunk has the counts so far.
            self._is_final = all(_at(each, "finishReason") for each in _at(event, "candidates") or ())
        else:
            self._read(event)

    def _read(self, reply: object) -> None:
        with suppress(ValueError):  # It has no usage, as a picture or a piece of text has none.
            if reading := read_reply(reply):
                counts = {name: count for name, count in reading.fields.items() if name != "model"}
                self._counts |= counts
                self._is_final |= reading.is_final and bool(counts)


def _geminis_usage(reply: object) -> dict[str, Any] | None:
    """In OpenAI's words. It is a dict as it came, unless Google's own package is there to parse it."""
    given = _at(reply, "usageMetadata") or _at(reply, "usage_metadata")
    counts = given.model_dump(by_alias=True) if hasattr(given, "model_dump") else given
    if not _at(counts, "promptTokenCount"):
        return None
    return {
        "prompt_tokens": counts["promptTokenCount"],
        "prompt_tokens_details": {"cached_tokens": counts.get("cachedContentTokenCount")},
        "completion_tokens": (counts.get("candidatesTokenCount") or 0) + (counts.get("thoughtsTokenCount") or 0),
    }


def _notes(reply: object) -> Mapping[str, Any]:
    notes = _at(reply, "_hidden_params")
    return notes if isinstance(notes, Mapping) else {}


def _at(holder: object, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
