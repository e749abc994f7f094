"""A path's autopilot: what it is doing, its settings, and the switch that stops it."""

from __future__ import annotations

from functools import partial
from typing import Any, NoReturn

import streamlit as st

from controlplane.changes.requests import SetAutopilot
from controlplane.changes.submit import submit
from dashboard import dialogs
from dashboard.change_dialogs.confirm import Proposal, propose
from dashboard.ui import markup
from dashboard.visit import Visit
from model import formats
from model.changes.change import AUTOPILOT, AutopilotSettings
from model.changes.descriptions import describe
from queries.changes import trials
from queries.changes.autopilot import next_move
from queries.service import ServiceView

_MODES = {"suggest": "Only suggest deadlines", "apply": "Try them on a share of requests, and promote those that help"}


def draw(visit: Visit, view: ServiceView, path: str, may_change: bool) -> None:
    armed = view.state.autopilots.get(path)
    settings = armed.autopilot if armed and armed.autopilot and armed.autopilot.mode != "off" else None
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key=f"autopilot-{path}"):
        if armed and settings:
            bounds = f" From {formats.latency(settings.min_ms)} to {formats.latency(settings.max_ms)}. "
            badge = markup.badge("info", "Autopilot suggests" if settings.mode == "suggest" else "Autopilot is on")
            since = view.state.log[armed.version :]
            suggested = [each for each in since if (each.name, each.target) == (AUTOPILOT, path)][-1:]
            markup.show(
                markup.line(badge, bounds, next_move(view, path).why),
                *(markup.aside(f"{describe(s)}, {formats.ago(s.time, view.now)}. {s.reason}") for s in suggested),
            )
        if st.button("Change" if settings else "Autopilot", key=f"arm-{path}", size="small", disabled=not may_change):
            _open_dialog(visit, view, path, settings)
        # No dialog: whoever wants it off wants it off now.
        if settings and st.button("Switch off", key=f"disarm-{path}", size="small", disabled=not may_change):
            off = SetAutopilot(path=path, mode="off", reason="Switched off on the Controls page")
            submit(visit.context.plane, visit.who(), view.name, off)
            st.rerun()


def _open_dialog(visit: Visit, view: ServiceView, path: str, settings: AutopilotSettings | None) -> NoReturn:
    live_ms = view.number("deadline_ms", path) or 1000
    first = settings or AutopilotSettings("suggest", max(1, round(0.75 * live_ms)), round(1.5 * live_ms))
    told = markup.line(
        "Autopilot looks for the deadline of ",
        markup.strong(markup.name(path)),
        " that gives the most good answers in time. It moves at most once an hour, stands still during an outage "
        "or an override, and yields to any change by a person.",
    )

    modes = list(_MODES) if trials.can_run(view) or first.mode == "apply" else ["suggest"]

    def fields() -> dict[str, Any]:
        mode = st.radio("Mode", modes, modes.index(first.mode), _MODES.__getitem__, dialogs.key("mode"))
        with st.container(horizontal=True):
            bounds = {
                name: st.number_input(label, value=float(ms or 1), step=50.0, format="%.15g", key=dialogs.key(name))
                for name, label, ms in (
                    ("min_ms", "Shortest (ms)", first.min_ms),
                    ("max_ms", "Longest (ms)", first.max_ms),
                )
            }
        return {"mode": mode, **bounds}

    build, explain = partial(SetAutopilot, path=path), partial(markup.show, told)
    propose(visit, "Autopilot", Proposal(view.name, view.state.version, build, explain, duration=None, more=fields))
