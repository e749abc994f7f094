"""The overrides in force, across all services."""

from __future__ import annotations

from functools import lru_cache

from model.access import Identity
from model.changes.change import Change
from model.changes.config_state import ConfigState
from queries.reader import Reader
from store.changes import changelog
from store.engine.database import Store


def active_overrides(reader: Reader, who: Identity) -> list[Change]:
    """Newest first."""
    who.require("read")
    now = reader.clock()
    held = (change for name, state in states(reader).items() if who.covers(name) for change in state.overrides(now))
    return sorted(held, key=lambda change: change.time, reverse=True)


def states(reader: Reader) -> dict[str, ConfigState]:
    """The config of each service that has changes. Every open page asks, so the logs are read only once they grow."""
    with reader.store.read() as session:
        watermark = changelog.watermark(session)
    return _states(reader.store, watermark)


@lru_cache(maxsize=1)
def _states(store: Store, _watermark: object) -> dict[str, ConfigState]:
    with store.read() as session:
        return {name: ConfigState(log) for name, log in changelog.of_all_services(session).items()}
