"""Counts that come from outside counters. They commit with how far the counters were read, so none is added twice."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace
from sqlmodel import Session

from model.records import Origin
from model.rollups.tally import Cell, Metric
from store import catalog
from store.catalog import Mention
from store.engine import key_values
from store.rollups.delta import RollupDelta

# Stands in for a path, cause or error that is past the limit on names.
OTHER = "other"


class CounterSample(Struct, array_like=True, gc=False):
    """The newest sample of one series. A histogram has a value for each bucket."""

    first_ms: int
    last_ms: int
    values: tuple[float, ...]
    rose_ms: int = 0


class Cursor(Struct):
    # Differs once the source reads other series, which makes the readings useless.
    fingerprint: str
    # Nothing up to here is counted: it is too old, or was counted under another name or other settings.
    since_ms: int
    until_ms: int
    # By scrape target, then by a digest of the series.
    readings: dict[str, dict[str, CounterSample]] = {}
    # Rises with each commit.
    serial: int = 0


class _Serial(Struct):
    serial: int


def cursor(session: Session, service: str, source: str) -> Cursor | None:
    return key_values.get(session, _cursor_key(service, source), Cursor)


def counted_until(session: Session, service: str, origin: Origin, *, but: Collection[str]) -> int:
    """The time in ms of the newest count that any source of the service ever added, apart from these."""
    return max((ms for source, ms in _counted(session, service, origin).items() if source not in but), default=0)


def add(
    session: Session,
    service: str,
    source: str,
    origin: Origin,
    advanced: Cursor,
    cells: Sequence[tuple[int, Cell]],
    now: datetime,
) -> list[str] | None:
    """Says which names were over a limit. Gives None, and adds nothing, if another server moved the cursor first."""
    catalog.lock_services(session, [service])
    key = _cursor_key(service, source)
    if (key_values.get(session, key, _Serial) or _Serial(0)).serial != advanced.serial:
        return None
    key_values.put(session, key, replace(advanced, serial=advanced.serial + 1))
    if not cells:
        return []
    service_id = catalog.admit_service(session, service, now)
    mentions: dict[Mention, int] = {}
    for time_ms, cell in sorted(cells, key=lambda entry: entry[0]):
        for mention in _mentions(cell).values():
            mentions.setdefault(mention, time_ms)
    refused = catalog.admit_names(session, service_id, mentions, now)
    delta = RollupDelta(service_id, origin)
    for time_ms, cell in cells:
        if refused:
            if cell.metric == Metric.SCORE and ("score", cell.label) in refused:
                continue
            cell = replace(cell, **{part: OTHER for part, mention in _mentions(cell).items() if mention in refused})
        delta.add_cell(time_ms, cell)
    delta.write(session, key_values.horizons(session))
    newest_ms = max((each.rose_ms for target in advanced.readings.values() for each in target.values()), default=0)
    counted = _counted(session, service, origin)
    key_values.put(session, _counted_key(service, origin), counted | {source: max(newest_ms, counted.get(source, 0))})
    return sorted(map(catalog.over_limit, refused))


def _mentions(cell: Cell) -> dict[str, Mention]:
    """By the part of the cell that holds the name."""
    mentions: dict[str, Mention] = {"path": ("path", cell.path)}
    if cell.metric == Metric.SCORE:
        mentions["label"] = "score", cell.label
    elif cell.metric in (Metric.MISS, Metric.FAILED):
        mentions |= {"label": ("cause", cell.label), "detail": ("error", cell.detail)}
    return {part: mention for part, mention in mentions.items() if mention[1]}


def _counted(session: Session, service: str, origin: Origin) -> dict[str, int]:
    return key_values.get(session, _counted_key(service, origin), dict[str, int]) or {}


def _cursor_key(service: str, source: str) -> str:
    return f"cursor/{service}/{source}"


def _counted_key(service: str, origin: Origin) -> str:
    return f"counted/{service}/{origin.value}"
