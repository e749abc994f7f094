"""Records and scores as they go on the wire, and the checks on those that the app makes itself."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from breakerboard._answer import Attempt, StageTiming
from breakerboard._errors import label
from breakerboard._validate import NAME_PATTERN

Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
Amount = Annotated[float, Meta(ge=0, le=1e12)]


class Record(Struct, omit_defaults=True, gc=False):
    """A request that the SDK ran. It starts with the fields of its last attempt. `time` is added on sending."""

    path: str
    latency_ms: float
    cause: str | None
    error: str | None
    stages: tuple[StageTiming, ...]
    retries: tuple[str, ...]
    tokens: int | None
    first_chunk_ms: float | None
    service: str
    instance: str
    id: str
    config_version: int
    release: str | None = None
    trace_id: str | None = None
    total_ms: float | None = None
    level: str | None = None
    earlier_attempts: list[Attempt] = []
    kind: str = "request"
    cut_at_ms: float | None = None


class Score(Struct):
    service: str
    request_id: Name
    name: Name
    value: Annotated[float, Meta(ge=-1e15, le=1e15)]


class _OwnStage(Struct, omit_defaults=True):
    name: Name
    latency_ms: Amount
    start_ms: Amount | None = None
    cause: Name | None = None
    error: Name | None = None
    reused: bool = False


class _OwnAttempt(Struct, omit_defaults=True):
    path: Name
    latency_ms: Amount
    cause: Name | None = None
    error: Name | None = None
    stages: Annotated[list[_OwnStage], Meta(max_length=100)] = []
    retries: Annotated[list[Name], Meta(max_length=100)] = []
    tokens: Annotated[int, Meta(ge=0, le=10**12)] | None = None
    first_chunk_ms: Amount | None = None


class OwnRecord(_OwnAttempt, kw_only=True, omit_defaults=True):
    """A record that the app made itself."""

    service: Name
    instance: Name
    id: Name
    config_version: int
    time: Annotated[datetime, Meta(tz=True)] | None = None
    release: Name | None = None
    trace_id: Name | None = None
    total_ms: Amount | None = None
    level: Literal["normal", "high", "critical"] | None = None
    earlier_attempts: Annotated[list[_OwnAttempt], Meta(max_length=100)] = []
    kind: Literal["request", "late", "shadow"] = "request"
    cut_at_ms: Amount | None = None
    scores: dict[str, float] = {}


def own_record(fields: Mapping[str, Any]) -> OwnRecord:
    """Raises, naming the field, if the server would not take it."""
    return msgspec.convert(_tidied(msgspec.to_builtins(fields, enc_hook=_plain)), OwnRecord)


def score(service: str, request_id: object, name: str, value: Any) -> Score:
    """Raises unless `value` is a finite number."""
    if isinstance(value, str | bytes):
        raise TypeError("a score must be a number, not text")
    return msgspec.convert({"service": service, "request_id": request_id, "name": name, "value": float(value)}, Score)


def _tidied(fields: dict[str, Any]) -> dict[str, Any]:
    """Forgives what the server does. An odd `error` must not drop the record, or failures would be undercounted."""
    if isinstance(error := fields.get("error"), str | int) and not isinstance(error, bool):
        fields["error"] = "".join(each if each.isprintable() else " " for each in str(error)[:200]).strip()
    for name in ("earlier_attempts", "stages"):
        if isinstance(parts := fields.get(name), list | tuple):
            fields[name] = [_tidied(part) if isinstance(part, dict) else part for part in parts]
    return {name: value for name, value in fields.items() if value is not None and (value != "" or name == "path")}


def _plain(value: Any) -> Any:
    if isinstance(value, BaseException):
        return label(value)
    if hasattr(value, "item"):  # A numpy number.
        return value.item()
    raise TypeError(f"a {type(value).__name__} cannot go into a record")
