"""Takes out an import or a whole service. The API and the dashboard both come through here."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass

from controlplane.alerting import evaluate
from controlplane.plane import ControlPlane
from model import formats
from model.access import Identity
from model.changes.descriptions import describe
from model.errors import Refused
from model.imports import Import
from queries.service import ServiceView
from store import import_log, import_undo, removal

log = logging.getLogger("breakerboard")


@dataclass(frozen=True, slots=True)
class RemovedService:
    service: str
    warnings: list[str]


def undo_import(plane: ControlPlane, who: Identity, import_id: int) -> Import:
    """Returns once it is undone. If this is cut short, `unfinished_steps` does the rest. Raises `Refused`."""
    who.require("change")
    with plane.store.write() as session:
        import_ = import_log.locked(session, import_id)
        if import_ is None or not who.covers(import_.service):
            raise Refused("not_found", f"there is no import {import_id}; `breakerboard imports list` shows them")
        if import_.state == "undone":
            raise Refused("not_found", f"import {import_id} has already been undone")
        import_undo.begin(session, import_)
    log.info("%s: import %d is undone, by %s", import_.service, import_id, who.name)
    for _ in import_undo.steps(plane.store, import_, plane.clock()):
        pass
    with plane.store.read() as session:
        return import_log.get(session, import_id) or import_


def removal_warnings(view: ServiceView) -> list[str]:
    """What removing the service will not end."""
    running = [each.name for each in view.instances if each.kind == "instance" and each.is_live(view.now)]
    polled = [each.name for each in view.reporters if each.kind != "instance"]
    changes = (setting.change for setting in view.config.values())
    in_force = [f"version {each.version} ({describe(each)})" for each in changes if each and each.value is not None]
    warnings = [f"It comes back, empty, as long as these instances run: {formats.some(running)}."] * bool(running)
    warnings += [f"It comes back as long as the config file has its sources: {formats.some(polled)}."] * bool(polled)
    if in_force:
        warnings.append(f"Still in force if it comes back, unless undone: {formats.some(in_force)}.")
    return warnings


def remove_service(plane: ControlPlane, who: Identity, service: str, url: str) -> RemovedService:
    """`url` is where the links lead in the notifications that end its alerts. Raises `Refused` or `UnknownService`."""
    who.require("change", service)
    with plane.store.write() as session:
        removal.lock(session, service)
        now = plane.clock()
        warnings = removal_warnings(ServiceView(session, service, plane.settings(service), now))
        evaluate.end_as_removed(plane, session, service, url, now)
        removal.remove(session, service, now)
    log.info("%s: the service is removed, by %s", service, who.name)
    return RemovedService(service, warnings)


def unfinished_steps(plane: ControlPlane) -> Iterator[object]:
    """Of the undos that have begun, and of deleting what removed services held."""
    with plane.store.read() as session:
        begun = import_log.listed(session, ["undoing"])
    for import_ in begun:
        yield from import_undo.steps(plane.store, import_, plane.clock())
    yield from removal.purge(plane.store)
