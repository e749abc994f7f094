"""Which origin a service's traffic is read from. Origins may see the same requests, so they are never summed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from model.records import Origin
from model.rollups.tally import Cell, Metric

Buckets = Sequence[tuple[int, Sequence[Cell]]]

# Fewer requests than this may be somebody trying things out.
_ENOUGH = 20
# What an origin needs of another's traffic to come before it. Two that see the same requests are far above it, and
# it is no usual rate of sampling.
_SHARE = 0.4
# Retries multiply attempts, which also say the least.
_SHARE_OF_ATTEMPTS, _ENOUGH_SHARE_OF_ATTEMPTS = 0.2, 0.05
# Longer than counters lag behind records, or are spread after them.
_NOW_MS = 180_000
_ANSWERED, _FAILED, _MISS = Metric.ANSWERED.value, Metric.FAILED.value, Metric.MISS.value


def carrier(traffic: Mapping[Origin, float]) -> Origin | None:
    """The first origin that does not have far less than another."""

    def keeps_up(origin: Origin, other: Origin) -> bool:
        share = _SHARE
        if other is Origin.ATTEMPT_COUNTERS:
            share = _ENOUGH_SHARE_OF_ATTEMPTS if traffic[origin] >= _ENOUGH else _SHARE_OF_ATTEMPTS
        return traffic[origin] >= share * traffic[other]

    return next((origin for origin in sorted(traffic) if all(keeps_up(origin, other) for other in traffic)), None)


def carrier_at_the_end(by_origin: Mapping[Origin, Buckets]) -> Origin | None:
    """By the last minutes that had any traffic, and as many before them as it takes to tell."""
    by_start: dict[int, dict[Origin, float]] = defaultdict(dict)
    for origin, buckets in by_origin.items():
        for start_ms, cells in buckets:
            if count := requests(origin, cells):
                by_start[start_ms][origin] = count
    traffic: dict[Origin, float] = {}
    newer_ms, read_ms = max(by_start, default=0), 0
    for start_ms in sorted(by_start, reverse=True):
        # A pause counts for little, or the window could end in the tail that counters have after a burst.
        newer_ms, read_ms = start_ms, read_ms + min(newer_ms - start_ms, _NOW_MS // 3)
        if read_ms >= _NOW_MS and max(traffic.values()) >= _ENOUGH:
            break
        for origin, count in by_start[start_ms].items():
            traffic[origin] = traffic.get(origin, 0) + count
    return carrier(traffic)


def has_traffic(cells: Iterable[Cell]) -> bool:
    return any(cell.metric in (_ANSWERED, _FAILED) for cell in cells)


def requests(origin: Origin, cells: Iterable[Cell]) -> float:
    """About how many requests stand behind the cells. Counters may show them only as the calls to the busiest path."""
    ended = 0.0
    calls: dict[str, float] = defaultdict(float)
    for cell in cells:
        if cell.metric in (_ANSWERED, _FAILED):
            ended += cell.count
        if cell.metric in (_ANSWERED, _MISS):
            calls[cell.path] += cell.count
    busiest = max(calls.values(), default=0)
    if origin is Origin.ATTEMPT_COUNTERS:
        return busiest or ended
    return max(ended, busiest) if origin.is_estimated else ended
