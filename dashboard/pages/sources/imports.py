"""The files that were imported, and the dialog that takes one out again."""

from __future__ import annotations

from typing import NoReturn

import streamlit as st

from controlplane import removal
from dashboard import dialogs
from dashboard.pages.sources import upload
from dashboard.ui import markup
from dashboard.ui.markup import Tone
from dashboard.visit import Visit
from model.imports import Import, ImportState
from queries.imports import imports

_MOST_SHOWN = 20
_STATES: dict[ImportState, tuple[Tone, str]] = {
    "incomplete": ("warn", "Not all of it has arrived"),
    "undoing": ("info", "Being undone"),
}


def draw(visit: Visit) -> None:
    who = visit.who()
    found = imports(visit.context.plane, who, visit.selection.service)
    if not found:
        return
    markup.show(markup.heading("Imports"))
    for each in found[:_MOST_SHOWN]:
        with st.container(horizontal=True, vertical_alignment="center", border=True, key=f"import-{each.id}"):
            markup.show(*_lines(visit, each))
            if who.may("change") and each.state != "undoing" and st.button("Undo", key=f"undo-import-{each.id}"):
                _open_dialog(visit, each)
    if len(found) > _MOST_SHOWN:
        markup.show(markup.quiet(f"{len(found) - _MOST_SHOWN:,} older ones are listed by breakerboard imports list."))


def _lines(visit: Visit, import_: Import) -> tuple[str, str]:
    state = markup.badge(*_STATES[import_.state]) if import_.state in _STATES else ""
    file, service = markup.strong(markup.name(import_.file)), markup.name(import_.service)
    when = f"Import {import_.id}, {visit.zone.moment(import_.time)}, by "
    return (
        markup.line(file, " into ", service, f": {import_.counts} ", state),
        markup.aside(when, markup.name(import_.actor), ", with ", markup.name(import_.arguments)),
    )


def _open_dialog(visit: Visit, import_: Import) -> NoReturn:
    def dialog() -> None:
        effect = "Its requests and scores are taken out, also from the charts. A score that it replaced comes back."
        markup.show(*_lines(visit, import_), markup.line(effect))
        with st.container(horizontal=True):
            confirmed = st.button("Confirm", type="primary")
            if st.button("Cancel"):
                dialogs.close()
        if confirmed:
            with st.spinner("Undoing. It goes on if you leave the page."):
                done = removal.undo_import(visit.context.plane, visit.who(), import_.id)
            upload.forget_outcome()
            dialogs.close(markup.label(done.undone))

    dialogs.show("Undo an import", dialog)
