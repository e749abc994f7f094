"""The Controls page: breakers, deadlines and every other setting, and whether a change has landed."""

from __future__ import annotations

from datetime import timedelta

import streamlit as st

from dashboard import diagnosis_notice
from dashboard.change_dialogs import rollout_status
from dashboard.pages.controls import breakers, deadlines, running_trial, settings
from dashboard.ui import markup
from dashboard.visit import REFRESH_S, Visit
from model.changes.descriptions import describe
from model.times import Range
from queries.diagnosis.headline import diagnosis

# An operator is waiting for this one.
_LANDING_REFRESH_S = 2
_DIAGNOSED = timedelta(minutes=5)


def draw(visit: Visit) -> None:
    with visit.view() as view:
        takes_settings = view.controls.takes_settings

    def state() -> None:
        with visit.view() as view:
            diagnosis_notice.draw(visit, view, diagnosis(view, Range.last(_DIAGNOSED, view.now)))

    def newest_change() -> None:
        with visit.view() as view:
            if view.state.log and view.state.log[-1] is not view.state.trial(view.now):
                change = view.state.log[-1]
                told = markup.join([markup.strong(describe(change), ". "), rollout_status.of(visit, view, change)])
                more = markup.link(visit.link("changes"), "Did it help?" if change.has_outcome else "The change log")
                is_active = view.state.status_of(change, view.now) == "active"
                warnings = (markup.line(markup.badge("warn", each)) for each in change.warnings if is_active)
                by = markup.line(rollout_status.byline(view, change), " ", more)
                markup.show(markup.tag("div", "bb-landing", markup.notice("info", told, by, *warnings)))

    def trial() -> None:
        with visit.view() as view:
            if running := view.state.trial(view.now):
                running_trial.draw(visit, view, running)

    visit.live(state, every_s=REFRESH_S)
    with st.container(key="landing"):
        visit.live(newest_change, every_s=_LANDING_REFRESH_S)
        visit.live(trial, every_s=_LANDING_REFRESH_S)
    if not visit.may_change():
        markup.show(markup.notice("quiet", "You can look and preview. Making a change needs the operator role."))
    with st.grid(2, min_column_width=520, gap="medium"):
        with st.container():
            breakers.draw(visit)
            if takes_settings:
                settings.draw(visit)
        with st.container():
            if takes_settings:
                deadlines.draw(visit)
            else:
                told = "No SDK instance runs this service, so it has no deadlines or other settings to change here."
                markup.show(markup.heading("Deadlines"), markup.quiet(told))
