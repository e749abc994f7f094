"""Tells from the config and from what a service's sources were before whether any has been corrected."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter

from msgspec.structs import replace

from collectors.polling.endpoints import Endpoint, shown
from collectors.prometheus.config import MetricsSource
from collectors.prometheus.cursor_store import counted_by, origin_of
from store.rollups.corrections import TRAFFIC, Correction, Figure, Ledger, Writer

# How a source is reached, and what it reads of the present only.
_NOT_WRITTEN = dict.fromkeys((*Endpoint.model_fields, "url", "urls", "backfill"), True)
_STATES = {"breaker_state": True, "states": True}
# By what a source is known again, best first. A default name changes with the preset, and with the order in the file.
_SAME: tuple[Callable[[Writer], object], ...] = (
    attrgetter("meaning", "where"),
    attrgetter("name"),
    attrgetter("meaning"),
    attrgetter("where"),
)


def writer(source: MetricsSource, everyone: Sequence[MetricsSource]) -> Writer:
    settings = source.model_dump(mode="json", exclude_defaults=True, exclude={**_NOT_WRITTEN, "queries": _STATES})
    names = [score.name for score in source.rules.scores]
    names += [TRAFFIC] if source.rules.counts and not counted_by(source, everyone) else []
    return Writer(
        name=source.name,
        meaning=_digest({key: value for key, value in settings.items() if value}),
        where=_digest(sorted(map(shown, source.addresses))),
        figures=frozenset((origin_of(source), name) for name in names),
    )


def reconciled(ledger: Ledger, writers: Sequence[Writer], counted: Mapping[str, int], now_ms: int) -> Ledger:
    """`writers` are the sources as they are configured, and `counted` has the newest count under each name."""
    gone, was = list(ledger.writers), {}
    for same in _SAME:
        for each in writers:
            if each.name not in was and (old := next((old for old in gone if same(old) == same(each)), None)):
                was[each.name] = old
                gone.remove(old)
    kept, corrected = [], set()
    for each in writers:
        old = was.get(each.name, each)
        formerly = (old.formerly | {old.name}) - {each.name}
        kept.append(replace(each, figures=each.figures | old.figures, formerly=formerly))
        if old.meaning != each.meaning and newest_count(old, counted):
            corrected.add(each.name)
    orphaned = {*ledger.orphaned, *((figure, newest_count(old, counted)) for old in gone for figure in old.figures)}
    after = replace(ledger, writers=tuple(kept), orphaned=frozenset(orphaned))
    under_way = ledger.correction
    if under_way and under_way.ended_ms is None and after != ledger:
        # The sources have changed under it, so it starts again.
        corrected |= {name for name, old in was.items() if old.name in under_way.sources}
        after.correction = None
    return replace(after, correction=Correction(frozenset(corrected), now_ms)) if corrected else after


def newest_count(of: Writer, counted: Mapping[str, int]) -> int:
    return max(counted.get(name, 0) for name in (of.name, *of.formerly))


def entangled(ledger: Ledger, corrected: frozenset[str]) -> tuple[list[Writer], frozenset[Figure]]:
    """The sources to read again, with the figures to replace. Rollups do not say which source wrote what."""
    group = [each for each in ledger.writers if each.name in corrected]
    while True:
        figures = frozenset(figure for each in group for figure in each.figures)
        if not (more := [each for each in ledger.writers if each.figures & figures and each not in group]):
            return group, figures
        group += more


def _digest(value: object) -> str:
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=8).hexdigest()
