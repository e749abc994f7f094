"""Makes autopilot's moves, each as a change like any other."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from controlplane.changes.requests import AnyRequest, Guard, Promote, SetDeadline, Suggest, Undo
from controlplane.changes.submit import submit
from controlplane.plane import ControlPlane
from insights.autopilot.moves import LONGEST_TRIAL, TRIAL_SHARE, AutopilotMove
from model.access import AUTOPILOT_ITSELF
from model.errors import Refused
from queries.changes.autopilot import next_move
from queries.changes.overrides import states

# The wait is for the operator's bounds and the goal to limit.
_GUARD = Guard(wait_rise=None)
# A trial outlasts its time a little, so that autopilot can end it and log why.
_TRIAL_TTL_S = 1.1 * LONGEST_TRIAL.total_seconds()


def tuned(plane: ControlPlane) -> list[tuple[str, str]]:
    """Each service and path whose autopilot is on."""
    found = [
        (service, path)
        for service, state in states(plane).items()
        for path, change in state.autopilots.items()
        if change.autopilot and change.autopilot.mode != "off"
    ]
    listed = set(plane.service_names(AUTOPILOT_ITSELF)) if found else ()
    return [(service, path) for service, path in found if service in listed]


def advance(plane: ControlPlane, service: str, path: str) -> None:
    with plane.view(AUTOPILOT_ITSELF, service) as view:
        move, version = next_move(view, path), view.state.version
    # Someone has made a change just now, or the step would leave no path. The next look decides anew.
    with suppress(Refused):
        if request := _request(move, path, reason=move.why[:2000], expected_version=version):
            submit(plane, AUTOPILOT_ITSELF, service, request)


def _request(move: AutopilotMove, path: str, **shared: Any) -> AnyRequest | None:
    if move.version is not None:
        if move.action == "promote":
            return Promote(version=move.version, guard=_GUARD, **shared)
        return Undo(version=move.version, **shared)
    if move.deadline_ms is None:
        return None
    if move.action == "suggest":
        return Suggest(path=path, deadline_ms=move.deadline_ms, **shared)
    return SetDeadline(
        path=path, deadline_ms=move.deadline_ms, share=TRIAL_SHARE, ttl_s=_TRIAL_TTL_S, guard=_GUARD, **shared
    )
