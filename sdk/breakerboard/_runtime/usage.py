"""The model calls of one attempt, as its code reports them."""

from __future__ import annotations

import asyncio
import threading
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from breakerboard._policies.token_bucket import check_amount
from breakerboard._protocol.fields import NAME_PATTERN
from breakerboard._protocol.records import MOST_MODEL_CALLS, MOST_TOKENS, MOST_USD, Attempt, ModelCall
from breakerboard._runtime.replies import Reading

_SUMMED = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")


@dataclass(eq=False)
class _ReportedCall:
    id: str | None
    thread: int
    is_stream: bool
    model: str | None = None
    amounts: dict[str, Any] = field(default_factory=dict)
    # Those that an earlier record of the attempt holds.
    written: dict[str, Any] = field(default_factory=dict)
    is_final: bool = False

    @property
    def is_only_named(self) -> bool:
        """The app has said which model it is about to call."""
        return not (self.is_stream or self.is_final or self.amounts)

    @property
    def totals(self) -> dict[str, Any]:
        totals = {name: amount for name, amount in self.amounts.items() if name != "unsplit_tokens"}
        if (apart := totals.pop("apart_tokens", None)) is not None:
            inside = apart + totals.get("cached_tokens", 0) + totals.get("cache_write_tokens", 0)
            totals.setdefault("input_tokens", min(inside, round(MOST_TOKENS)))
        return totals

    @property
    def tokens(self) -> int:
        totals = self.totals
        return int(
            totals.get("input_tokens", 0) + totals.get("output_tokens", 0) or self.amounts.get("unsplit_tokens", 0)
        )

    def take(self) -> ModelCall | None:
        """What no record holds yet."""
        written, self.written = self.written, self.totals
        if self.written == written and (written or self.model is None):
            return None
        return ModelCall(self.model, **{name: max(0, n - written.get(name, 0)) for name, n in self.written.items()})


class UsageLog:
    """A path may report from several threads, and go on reporting while its attempt is written down."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls: list[_ReportedCall] = []
        self._has_gap = False

    def add(self, reading: Reading) -> int | None:
        """How many tokens it adds, or None if it counts none. Raises for a value that could not be stored."""
        amounts = {name: _amount(name, value) for name, value in reading.fields.items() if name != "model"}
        model = reading.fields.get("model")
        if model is not None and not (isinstance(model, str) and NAME_PATTERN.fullmatch(model)):
            raise ValueError("model must be a name of at most 200 printable characters")
        with self._lock:
            call = self._call_of(reading)
            before = call.tokens
            call.model = model or call.model
            call.amounts |= amounts
            call.is_final |= reading.is_final
            more = call.tokens - before
        return more if amounts.keys() - {"cost_usd"} else None

    def begin_retry(self) -> None:
        """A call that was only named has raised, and is judged by its error. The next may run in another thread."""
        with self._lock:
            self._calls = [call for call in self._calls if not call.is_only_named]

    def note_gap(self) -> None:
        self._has_gap = True

    @property
    def has_output(self) -> bool:
        return any(call.is_final and call.amounts.get("output_tokens") for call in self._calls)

    def written_into(self, attempt: Attempt, *, is_cut: bool) -> Attempt:
        """With the usage that no earlier record holds, so that a late record repeats nothing."""
        with self._lock:
            calls = [taken for call in self._calls if (taken := call.take())]
            # Those of a call that has its parts or its cost.
            tokens = sum(call.tokens for call in self._calls if call.totals)
            # A call that was only named, and then raised, is judged by its error.
            has_raised = attempt.cause == "error"
            is_open = not all(call.is_final or (has_raised and call.is_only_named) for call in self._calls)
        fields: dict[str, Any] = {
            name: min(sum(counts), round(MOST_TOKENS))
            for name in _SUMMED
            if (counts := [count for call in calls if (count := getattr(call, name)) is not None])
        }
        if calls and all(call.cost_usd is not None for call in calls):
            fields["cost_usd"] = min(sum(call.cost_usd or 0 for call in calls), MOST_USD)
        if len(calls) > 1 or any(call.cache_write_1h_tokens for call in calls):
            fields["model_calls"] = tuple(calls[:MOST_MODEL_CALLS])
        # The one that wrote the answer, and not the embedding before it.
        named = sorted((call for call in calls if call.model), key=lambda call: bool(call.output_tokens))
        has_other_tokens = (attempt.tokens or 0) > tokens
        return replace(
            attempt,
            model=named[-1].model if named else None,
            usage_partial=is_cut or is_open or self._has_gap or has_other_tokens or len(calls) > MOST_MODEL_CALLS,
            **fields,
        )

    def _call_of(self, reading: Reading) -> _ReportedCall:
        thread = _thread_or_task()
        streams = [call for call in self._calls if call.is_stream]
        if reading.event == "delta":
            streams = [call for call in streams if "apart_tokens" in call.amounts]
            streams = [call for call in streams if call.thread == thread] or streams
        else:
            # A whole reply with a stream's id is that stream, put together by the client.
            can_continue = reading.event == "chunk" or (reading.event is None and reading.id is not None)
            streams = [call for call in streams if can_continue and call.id == reading.id]
        if streams:
            return streams[-1]
        call = _ReportedCall(reading.id, thread, is_stream=reading.event is not None)
        if named := [each for each in self._calls if each.is_only_named and each.thread == thread]:
            call.model = named[-1].model
            self._calls.remove(named[-1])
        self._calls.append(call)
        return call


def _thread_or_task() -> int:
    try:
        return id(asyncio.current_task())
    except RuntimeError:
        return threading.get_ident()


def _amount(name: str, value: Any) -> float:
    check_amount(name.replace("apart", "input"), value)
    if name == "cost_usd" and value > MOST_USD:
        raise ValueError(f"cost_usd must be at most {MOST_USD:,.0f}")
    return float(value) if name == "cost_usd" else round(float(value))
