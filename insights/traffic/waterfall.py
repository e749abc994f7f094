"""Lays one request's attempts and stages out along the time that its caller waited."""

from __future__ import annotations

from dataclasses import dataclass

from breakerboard._protocol.records import Attempt, Record, StageTiming


@dataclass(frozen=True, slots=True)
class AttemptBar:
    """An attempt. Its start, and that of each stage, counts from the start of the request."""

    attempt: Attempt
    start_ms: float
    stages: tuple[tuple[StageTiming, float], ...]


@dataclass(frozen=True, slots=True)
class Waterfall:
    attempts: tuple[AttemptBar, ...]
    length_ms: float
    # What the caller waited beyond the attempts, such as in a queue.
    elsewhere_ms: float


def waterfall(record: Record) -> Waterfall:
    """An attempt or a stage that has no start follows the one before."""
    attempts, end_ms, busy_until_ms, busy_ms = [], record.total_ms or 0.0, 0.0, 0.0
    for start_ms, attempt in record.timeline:
        stages, next_ms = [], start_ms
        for stage in attempt.stages:
            at_ms = next_ms if stage.start_ms is None else start_ms + stage.start_ms
            stages.append((stage, at_ms))
            next_ms = at_ms + stage.latency_ms
            end_ms = max(end_ms, next_ms)
        attempts.append(AttemptBar(attempt, start_ms, tuple(stages)))
        busy_ms += max(0, attempt.latency_ms - max(0, busy_until_ms - start_ms))
        busy_until_ms = max(busy_until_ms, start_ms + attempt.latency_ms)
    return Waterfall(tuple(attempts), max(end_ms, busy_until_ms), max(0.0, (record.total_ms or 0) - busy_ms))
