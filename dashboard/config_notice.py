"""What is wrong with the config file."""

import streamlit as st

from dashboard.ui import markup
from dashboard.visit import REFRESH_S, Visit
from queries.config_warnings import config_status, fault_sentence, restart_sentence, unmatched_names

_MOST_SHOWN = 8


def draw(visit: Visit) -> None:
    """The names in it that match nothing."""
    plane = visit.context.plane
    if found := unmatched_names(plane, visit.who(), plane.audiences):
        more = f"And {len(found) - _MOST_SHOWN:,} more." if len(found) > _MOST_SHOWN else ""
        lines = map(markup.line, (*found[:_MOST_SHOWN], more))
        markup.show(markup.notice("warn", markup.strong("Check the config file."), *lines))


def draw_status(visit: Visit) -> None:
    """Stands on every page while the file is not in force. After a reload it has the whole page drawn again."""
    plane = visit.context.plane
    drawn_for = plane.config_status.in_force_since

    def notices() -> None:
        if plane.config_status.in_force_since != drawn_for:
            st.rerun()
        if (status := config_status(plane, visit.who())) is None:
            return
        if fault := fault_sentence(status, visit.zone.moment):
            markup.show(markup.notice("bad", markup.strong("The config file cannot be used. "), markup.name(fault)))
        if restart := restart_sentence(status):
            markup.show(markup.notice("warn", restart))

    with st.container(key="section-config-status"):
        visit.live(notices, every_s=REFRESH_S)
