"""The files that have been imported."""

from model.access import Identity
from model.imports import Import
from queries.reader import Reader
from store import import_log


def imports(reader: Reader, who: Identity, service: str | None = None) -> list[Import]:
    """Those that have not been undone, newest first."""
    who.require("read", service)
    with reader.store.read() as session:
        return [each for each in import_log.listed(session, import_log.NOT_UNDONE, service) if who.covers(each.service)]
