"""Records and scores, as they are sent and as they are kept. Decoding into these types validates them."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct

from model import limits

# NUL cannot be kept by PostgreSQL, nor a lone surrogate by anything.
UNPRINTABLE = r"\x00-\x1f\x7f\ud800-\udfff"
Name = Annotated[str, Meta(min_length=1, max_length=limits.NAME_LENGTH, pattern=rf"^[^{UNPRINTABLE}]*$(?!\n)")]
# A name that stands as one segment of a URL.
SegmentName = Annotated[
    str, Meta(min_length=1, max_length=limits.NAME_LENGTH, pattern=rf"^(?!\.\.?$)[^/{UNPRINTABLE}]*$(?!\n)")
]
Milliseconds = Annotated[float, Meta(ge=0, le=1e9)]
ScoreValue = Annotated[float, Meta(ge=-1e15, le=1e15)]
ConfigVersion = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Level = Literal["normal", "high", "critical"]
RecordKind = Literal["request", "late", "shadow"]


class Origin(IntEnum):
    """Where numbers came from. Origins are never summed; traffic is read from the first that has any."""

    RECORDS = 0
    OTLP = 1
    PROMETHEUS = 2
    # Prometheus counters of calls to each backend. One request may make several, so they give no fallback share.
    ATTEMPT_COUNTERS = 3
    CHECKS = 9

    @property
    def label(self) -> str:
        return "prometheus" if self is Origin.ATTEMPT_COUNTERS else self.name.lower()


class StageTiming(Struct, omit_defaults=True, gc=False):
    name: Name
    latency_ms: Milliseconds
    start_ms: Milliseconds | None = None
    cause: Name | None = None
    error: Name | None = None
    reused: bool = False


class Attempt(Struct, omit_defaults=True, kw_only=True, gc=False):
    path: Name
    latency_ms: Milliseconds
    cause: Name | None = None
    error: Name | None = None
    stages: Annotated[tuple[StageTiming, ...], Meta(max_length=200)] = ()
    retries: Annotated[tuple[Name, ...], Meta(max_length=200)] = ()
    tokens: Annotated[float, Meta(ge=0, le=1e12)] | None = None
    first_chunk_ms: Milliseconds | None = None


class Record(Attempt, omit_defaults=True, kw_only=True, gc=False):
    """One request; its own attempt fields describe the last attempt.

    Once stored, it has a `time` and a `total_ms`, and every attempt that gave no answer has a `cause`.
    """

    service: SegmentName
    id: Name | None = None
    time: Annotated[datetime, Meta(tz=True)] | None = None
    instance: Name | None = None
    release: Name | None = None
    config_version: ConfigVersion | None = None
    total_ms: Milliseconds | None = None
    earlier_attempts: Annotated[tuple[Attempt, ...], Meta(max_length=100)] = ()
    scores: dict[Name, ScoreValue] = {}
    trace_id: Name | None = None
    level: Level | None = None
    kind: RecordKind = "request"
    cut_at_ms: Milliseconds | None = None

    @property
    def attempts(self) -> tuple[Attempt, ...]:
        return (*self.earlier_attempts, self)


class Score(Struct, gc=False):
    service: SegmentName
    request_id: Name
    name: Name
    value: ScoreValue


class Rejection(Struct):
    index: int
    error: str


class Receipt(Struct):
    accepted: int
    duplicates: int
    rejected: list[Rejection]


@dataclass(frozen=True, slots=True)
class RequestFilter:
    """Each part that is given narrows the choice."""

    kind: RecordKind = "request"
    origin: Origin | None = None
    request_id: str | None = None
    # The last attempt's path.
    path: str | None = None
    # The cause of any attempt.
    cause: str | None = None
    answered: bool | None = None
    instance: str | None = None
    config_version: int | None = None
    total_ms_min: float | None = None
    # With `score`, whether that score is missing; otherwise whether all are.
    unscored: bool | None = None
    score: str | None = None
    score_min: float | None = None
    score_max: float | None = None


@dataclass(frozen=True, slots=True)
class RecordPage:
    """Records, newest first. `next` continues after them, and is None on the last page."""

    records: list[Record]
    next: str | None
