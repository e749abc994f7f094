"""Each breaker's state, with Force open, Force closed and Auto."""

from __future__ import annotations

import streamlit as st

from dashboard.change_dialogs import override
from dashboard.ui import badges, colors, markup
from dashboard.visit import REFRESH_S, Visit
from model import formats
from queries import fleet
from queries.fleet import FleetBreaker
from queries.service import ServiceView

_LABELS = {"open": "Force open", "closed": "Force closed", "auto": "Auto"}
_MOST_SHOWN = 16


def draw(visit: Visit) -> None:
    markup.show(markup.heading("Breakers"))
    with visit.view() as view:
        is_crowded = len(fleet.breakers(view)) > _MOST_SHOWN
    text = st.text_input("Find a breaker", key="find-breaker", live=True).strip().casefold() if is_crowded else ""

    def rows() -> None:
        may_change = visit.may_change()
        with visit.view() as view:
            found = [each for each in fleet.breakers(view) if text in each.name.casefold()]
            if len(found) > _MOST_SHOWN:
                found.sort(key=lambda each: not (each.override or "open" in each.states))
            with st.container(gap=None):
                for breaker in found[:_MOST_SHOWN]:
                    _row(visit, view, breaker, may_change)
        if not found:
            markup.show(markup.quiet("No breaker has that name." if text else "This service has reported no breaker."))
        elif len(found) > _MOST_SHOWN:
            markup.show(markup.quiet(f"and {len(found) - _MOST_SHOWN:,} more. Type a name to find one."))

    visit.live(rows, every_s=REFRESH_S)


def _row(visit: Visit, view: ServiceView, breaker: FleetBreaker, may_change: bool) -> None:
    name, paths = breaker.name, view.chain.paths
    control = view.controls.breaker(name)
    named = markup.swatch(colors.path_color(paths, name), name) if name in paths else markup.name(name)
    needed_by = f"Needed by {formats.some(breaker.paths)}" if breaker.paths and name not in paths else ""
    notes = (
        control.notes if control.positions else ("Read-only: no connected instance or target can force this breaker.",)
    )
    if name in view.uncounted:
        notes = ("Its calls cannot be counted while it is forced.", *notes)
    held = breaker.override.value if breaker.override else "auto"
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key=f"breaker-{name}"):
        title = markup.line(markup.strong(named), " ", badges.breaker(breaker, view.now))
        markup.show(title, markup.aside(needed_by), *map(markup.aside, notes))
        with st.container(horizontal=True, gap="xsmall", width="content"):
            for position in control.positions:
                # An outside system may be held by other hands, and Auto must still be able to release it.
                is_moot = position == held and not (position == "auto" and breaker.forced)
                if st.button(
                    _LABELS[position], key=f"{position}-{name}", disabled=is_moot or not may_change, size="small"
                ):
                    override.open_dialog(visit, view.name, name, position)
