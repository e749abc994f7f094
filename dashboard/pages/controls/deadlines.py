"""A card for each path's deadline: try a value, see its preview, apply it."""

from __future__ import annotations

from functools import partial

import streamlit as st

from dashboard.change_dialogs import setting as changing
from dashboard.change_dialogs.confirm import FIRST_SHARE_PERCENT
from dashboard.pages.controls import autopilot, what_if
from dashboard.pages.controls.draft import Draft
from dashboard.ui import colors, markup
from dashboard.visit import REFRESH_S, Visit
from model import formats
from queries.changes import trials
from queries.service import ServiceView

# Where the slider starts for a path whose deadline no instance has declared.
_UNKNOWN_MS = 1000


def draw(visit: Visit) -> None:
    with visit.view() as view:
        paths, is_run = view.chain.paths, view.chain.is_run
    if is_run:
        told = (
            "These are runs. Deadlines and breakers belong to the services that they call; a run has only its budget."
        )
        return markup.show(markup.heading("Deadlines"), markup.quiet(told))
    markup.show(markup.heading("Deadlines"), "" if paths else markup.quiet("This service has named no path yet."))

    def cards() -> None:
        may_change = visit.may_change()
        with visit.view() as view:
            for path in view.chain.paths:
                with st.container(border=True, gap="xsmall", key=f"deadline-{path}"):
                    _card(visit, view, path, may_change)

    return visit.live(cards, every_s=REFRESH_S)


def _hedge_text(view: ServiceView, path: str) -> str:
    if (after_ms := view.number("hedge_after_ms", path)) is None:
        return ""
    mode = view.config.get(("hedge", path))
    rule = "the first answer wins" if mode and mode.live_value == "race" else "this one is preferred until its deadline"
    return f"The next path starts after {formats.millis(after_ms)}, and {rule}."


def _card(visit: Visit, view: ServiceView, path: str, may_change: bool) -> None:
    setting, live_ms = view.config.get(("deadline_ms", path)), view.number("deadline_ms", path)
    draft = Draft.of(view, path, round(live_ms or _UNKNOWN_MS))
    is_moved = draft.ms != live_ms
    named = markup.swatch(colors.path_color(view.chain.paths, path), path)
    markup.show(markup.tag("div", "bb-spread", markup.strong(named), markup.tag("span", "", changing.values(setting))))
    with st.container(horizontal=True, vertical_alignment="center", gap="small"):
        draft.draw()
        # Never disabled for want of a move: a number that was typed but not yet entered counts at the click.
        is_applied = st.button(
            "Apply", key=f"apply-{draft.key}", type="primary" if is_moved else "secondary", disabled=not may_change
        )
        is_tried = trials.can_run(view) and st.button(
            f"Try on {FIRST_SHARE_PERCENT}%", key=f"try-{draft.key}", disabled=not may_change
        )
        if (is_applied or is_tried) and not draft.problem:
            draw_prediction = partial(what_if.figures, what_if.preview(view, path), draft.ms)
            changing.open_deadline_dialog(
                visit, view, path, draft.ms, draft.version, draw_prediction, as_trial=is_tried
            )
    with st.container(gap="xsmall"):
        if draft.problem:
            markup.show(markup.notice("bad", draft.problem))
        elif draft.ms != draft.base_ms or path == view.chain.paths[0]:
            what_if.draw(view, path, draft.ms, draft.place)
    if setting and setting.live_value != setting.code_value:
        label = "Return to the code's value"
        if st.button(label, key=f"default-{draft.key}", size="small", disabled=not may_change):
            changing.open_deadline_dialog(visit, view, path, None, view.state.version, lambda: None)
    if view.offers("hedge_after_ms", path) and (path == view.chain.paths[0] or _hedge_text(view, path)):
        with st.container(horizontal=True, vertical_alignment="center", gap="small"):
            markup.show(markup.line(markup.strong("Hedge. "), _hedge_text(view, path) or markup.quiet("None.")))
            for name, label in (("hedge_after_ms", "Delay"), ("hedge", "Mode")):
                if st.button(label, key=f"{name}-{path}", size="small", disabled=not may_change):
                    changing.open_dialog(visit, view, view.config[name, path])
    if path in view.state.autopilots or (path == view.chain.paths[0] and view.offers("deadline_ms", path)):
        autopilot.draw(visit, view, path, may_change)
