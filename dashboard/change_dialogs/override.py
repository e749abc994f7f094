"""Force open, Force closed, Auto and Extend."""

from __future__ import annotations

from datetime import timedelta
from functools import cache, partial
from typing import Any, Literal, NoReturn

from controlplane.changes.requests import SetBreaker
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
    propose(visit, _TITLES[state], proposal)


def extend(visit: Visit, change: Change) -> NoReturn:
    def explain() -> None:
        markup.show(
            markup.strong(markup.name(change.target)),
            f" is forced {change.value} on ",
            markup.name(change.service),
            f", with {formats.left(change.expires_at, visit.now())}. The time below is added to that.",
        )

    def build(ttl_s: float | None, **fields: Any) -> SetBreaker:
        left = max(timedelta(), (change.expires_at or visit.now()) - visit.now())
        ttl_s = ttl_s and ttl_s + left.total_seconds()
        return SetBreaker(
            breaker=change.target, state="open" if change.value == "open" else "closed", ttl_s=ttl_s, **fields
        )

    with visit.view(change.service) as view:
        # If the banner was out of date, the old version brings the conflict to light.
        is_current = view.state.in_force("forced", change.target, view.now) == change
        version = view.state.version if is_current else change.version
    propose(visit, "Extend the override", Proposal(change.service, version, build, explain, "1h", change.reason))
