"""Removes a service, once its name has been typed."""

from __future__ import annotations

from typing import NoReturn

import streamlit as st

from controlplane import removal
from dashboard import dialogs
from dashboard.pages.sources import upload
from dashboard.ui import markup
from dashboard.visit import Visit


def draw(visit: Visit) -> None:
    who = visit.who()
    if who.may("change") and (names := visit.context.plane.service_names(who)):
        markup.show(markup.heading("Remove a service"), markup.aside("For one that was mistyped, or is gone for good."))
        if st.button("Remove a service…"):
            _open_dialog(visit, names)


def _open_dialog(visit: Visit, names: list[str]) -> NoReturn:
    def dialog() -> None:
        first = names.index(visit.selection.service) if visit.selection.service in names else None
        service = st.selectbox("Service to remove", names, first, key=dialogs.key("removed"))
        if service is None:
            return
        with visit.view(service) as view:
            warnings = removal.removal_warnings(view)
        markup.show(
            markup.line(
                "This deletes the requests, charts, alerts and imports of ",
                markup.strong(markup.name(service)),
                ". Its change log stays. ",
                markup.strong("It cannot be undone."),
            ),
            *(markup.notice("warn", markup.name(each)) for each in warnings),
        )
        with st.form(dialogs.key("remove-service"), border=False):
            typed = st.text_input("Type the service's name to confirm", key=dialogs.key("typed-name"))
            trouble = st.container()
            with st.container(horizontal=True):
                confirmed = st.form_submit_button("Remove", type="primary")
                if st.form_submit_button("Cancel"):
                    dialogs.close()
        if confirmed and typed.strip() != service.strip():
            with trouble:
                markup.show(markup.notice("bad", "That is not the service's name, so nothing was removed."))
        elif confirmed:
            removal.remove_service(visit.context.plane, visit.who(), service, visit.context.url)
            upload.forget_outcome()
            if service == visit.selection.service:
                del st.query_params["service"]
            dialogs.close(f"Removed {markup.label(service)}")

    dialogs.show("Remove a service", dialog)
