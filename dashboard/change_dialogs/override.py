"""Force open, Force closed, Auto and Extend."""

from __future__ import annotations

from functools import cache, partial
from typing import Literal, NoReturn

from controlplane.changes.requests import Extend, SetBreaker
from dashboard.change_dialogs import readiness, rollout_status
from dashboard.change_dialogs.confirm import Proposal, propose
from dashboard.ui import markup
from dashboard.visit import Visit, explained
from model import formats
from model.changes.change import Change

State = Literal["open", "closed", "auto"]

_TITLES: dict[State, str] = {"open": "Force open", "closed": "Force closed", "auto": "Return to Auto"}
_EFFECTS: dict[State, str] = {
    "open": " will take no requests, on any instance of ",
    "closed": " will take requests however often it fails, on every instance of ",
    "auto": " will open and close by itself again, on every instance of ",
}


def open_dialog(visit: Visit, service: str, breaker: str, state: State) -> NoReturn:
    with visit.view(service) as view:
        version, control = view.state.version, view.controls.breaker(breaker)
        told = [markup.line(markup.strong(markup.name(breaker)), _EFFECTS[state], markup.name(service), ".")]
        held = view.state.in_force("forced", breaker, view.now)
        if held and held.value:
            told.append(markup.line(f"It is forced {held.value} now. ", rollout_status.byline(view, held)))
        can_try = any(each.report.runs_trials for each in view.instances)
        danger = control.danger if state == "open" else None
        told += [markup.notice("bad", danger)] if danger else []
        told += [markup.aside(note) for note in control.notes if state != "auto"]

    @cache
    def evidence() -> str:
        with visit.view(service) as view:
            return readiness.of(view, breaker)

    def explain() -> None:
        markup.show(*told)
        if state == "open":
            # The button must work in an outage, whatever becomes of the evidence.
            with explained():
                markup.show(evidence())

    build = partial(SetBreaker, breaker=breaker, state=state)
    holds = state != "auto"
    proposal = Proposal(
        service, version, build, explain, "1h" if holds else None, guardable=holds, may_force=bool(danger)
    )
    proposal.trial = "offered" if state == "open" and can_try else "never"
    propose(visit, _TITLES[state], proposal)


def extend(visit: Visit, change: Change) -> NoReturn:
    def explain() -> None:
        with visit.view(change.service) as view:
            held = view.state.in_force("forced", change.target, view.now)
        if held and held.value and held.expires_at:
            markup.show(
                "The override that forces ",
                markup.strong(markup.name(held.target)),
                f" {held.value} on ",
                markup.name(held.service),
                f" lasts until {visit.zone.moment(held.expires_at)}, ",
                f"with {formats.left(held.expires_at, visit.now())}. ",
                "The time below is added to that.",
                " It keeps its guard." if held.guard else "",
            )

    with visit.view(change.service) as view:
        # If the banner was out of date, the old version brings the conflict to light.
        is_current = view.state.in_force("forced", change.target, view.now) == change
        version = view.state.version if is_current else change.version
    build = partial(Extend, breaker=change.target)
    propose(visit, "Extend the override", Proposal(change.service, version, build, explain, "1h", change.reason))
