"""The trial that is running: its two arms side by side, with Promote, Stop and Ramp."""

from __future__ import annotations

import streamlit as st

from dashboard.change_dialogs import outcome, rollout_status
from dashboard.change_dialogs import trial as dialogs
from dashboard.ui import markup
from dashboard.visit import Visit
from model.changes.change import Change
from model.changes.descriptions import describe
from queries.changes.impact import change_impact
from queries.service import ServiceView


def draw(visit: Visit, view: ServiceView, trial: Change) -> None:
    found, may_change = change_impact(view, trial), visit.may_change()
    with st.container(border=True, gap="xsmall", key="trial"):
        with st.container(horizontal=True, vertical_alignment="top"):
            markup.show(
                markup.line(markup.strong(describe(trial), ". "), rollout_status.of(visit, view, trial)),
                markup.line(rollout_status.byline(view, trial)),
            )
            with st.container(horizontal=True, gap="xsmall", width="content"):
                is_good = found.result == "helped" and not (found.trial and found.trial.doubt)
                if st.button(
                    "Promote", key="promote", type="primary" if is_good else "secondary", disabled=not may_change
                ):
                    dialogs.promote(visit, view, trial)
                if not trial.ramp and st.button("Let it ramp", key="ramp", disabled=not may_change):
                    dialogs.let_ramp(visit, view, trial)
                if st.button("Stop", key="stop-trial", disabled=not may_change):
                    dialogs.stop(visit, view, trial)
        markup.show(outcome.of(visit, trial, found), outcome.guard(found.guard))
