"""Takes the next step of a trial that ramps. All of its state is in the change log."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict

from controlplane.changes.requests import AnyRequest, Guard, Promote, Undo, Widen
from controlplane.changes.submit import submit
from controlplane.plane import ControlPlane
from model.access import SERVER
from model.changes.change import Change
from model.errors import Refused
from queries.changes.impact import trial_so_far
from queries.changes.overrides import states


def ramping(plane: ControlPlane) -> list[Change]:
    now = plane.clock()
    return [trial for state in states(plane).values() if (trial := state.trial(now)) and trial.ramp]


def advance(plane: ControlPlane, trial: Change) -> None:
    with plane.view(SERVER, trial.service) as view:
        (*_, progress), version = trial_so_far(view, trial), view.state.version
    if (step := progress.ramp) is None or step.action == "wait":
        return
    shared = {"reason": f"Ramp: {step.why}"[:2000], "version": trial.version, "expected_version": version}
    request: AnyRequest
    if step.action == "stop":
        request = Undo.model_validate(shared)
    elif step.action == "widen":
        request = Widen.model_validate(shared | {"share": step.share})
    else:
        request = Promote.model_validate(shared | {"guard": guard_after(trial)})
    # Someone has made a change just now, or the step would leave no path. The next look decides anew.
    with suppress(Refused):
        submit(plane, SERVER, trial.service, request)


def guard_after(trial: Change) -> Guard:
    """For its promotion: the same bounds, for the usual time."""
    assert trial.guard is not None
    return Guard(**asdict(trial.guard) | {"watch_s": Guard().watch_s})
