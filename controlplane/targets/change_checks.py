"""Refuses a change that nothing in the service could carry out, and asks for force where callers would suffer."""

from __future__ import annotations

from insights.fleet.controls import NEEDS_SERVER
from model.changes.change import Change
from model.errors import Refused
from queries.service import ServiceView


def check(view: ServiceView, change: Change, force: bool) -> list[str]:
    controls = view.controls
    if not controls.targets or change.value is None or not change.is_for_all:
        return []
    systems = " and ".join(dict.fromkeys(target.poll.system or target.poll.kind for target in controls.targets))
    if change.name != "forced":
        if not controls.takes_settings:
            raise Refused("invalid", f"{systems} can only have breakers forced from here; {change.name} needs the SDK")
        return []
    concerned = [target for target in controls.targets if controls.concerns(target, change.name, change.target)]
    control = controls.breaker(change.target)
    if change.target not in controls.offered:
        if not (concerned or controls.takes_settings):
            known = ", ".join(controls.offered) or "none yet"
            raise Refused("not_found", f"{systems} has no breaker named {change.target!r}. Known: {known}")
    elif change.value not in control.positions:
        why = f". {control.notes[0]}" if control.positions == ("auto",) and control.notes else ""
        raise Refused("invalid", f"{systems} cannot force {change.target} {change.value}{why}")
    warnings = []
    if control.danger and change.value == "open":
        before = view.state.in_force(change.name, change.target, view.now)
        only_extends = before is not None and control.danger in before.warnings
        if not (force or only_extends):
            raise Refused("no_path_left", f"{control.danger}. Use force to do it anyway")
        warnings.append(control.danger)
    if concerned and change.expires_at:
        warnings.append(NEEDS_SERVER.format(systems))
    return warnings
