"""The script that Streamlit runs for each visitor: sign-in, the shell, and then one page.

To add a page, write `dashboard/pages/NAME/__init__.py` with a `draw(visit: Visit)`, and give it a row in `PAGES`:

    def draw(visit: Visit) -> None:
        def figures() -> None:
            with visit.view() as view:
                summary = view.summary(visit.range())
            markup.show(markup.heading(markup.name(visit.service)), formats.percent(summary.fallback_share))

        visit.over_range(figures)

- `visit.over_range` and `visit.live` redraw a part at each refresh, check the sign-in again, and explain a refusal or a
  lost store. Keep widgets that are typed in or dragged outside them, and give each a key.
- `visit.range()` is the range on the screen. A download asks for it when it is clicked, not when it is drawn.
- Streamlit reads Markdown in labels, captions and alerts, so users' text goes through `markup` (or `st.text`).
- `model.formats` writes numbers, `visit.zone` times, and `colors.path_color` gives a path its colour.
- `chart.over_time` and `chart.figure` draw charts, `visit.link` makes links, and `dialogs.show` opens a dialog.
  Its form and fields take their keys from `dialogs.key`.
- Offer a button only if `visit.may_change()`, and pass `visit.who()` to whatever makes the change.
- A page's own filters go in `st.query_params`. The toolbar keeps them, and so does Copy link. Their widgets take
  `url_widgets.url_bound`, since a refresh can undo a value that is written straight to `st.session_state`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import streamlit as st

from dashboard import config_notice, dialogs, signin
from dashboard.context import Context
from dashboard.label_choice import LABELLED_PAGES, LabelChoice
from dashboard.pages import alerts, changes, connect, controls, dependencies, overview, requests, service, sources
from dashboard.pages.service import downloads
from dashboard.selection import Selection
from dashboard.shell import banner, demo, navigation, toolbar
from dashboard.shell.page import Page
from dashboard.shown_range import ShownRange
from dashboard.streamlit_compat import url_widgets
from dashboard.ui import markup, static
from dashboard.ui.time_zone import Zone
from dashboard.visit import REFRESH_S, Visit, explained, unreachable
from model.access import Identity
from model.errors import Refused, StoreUnavailable

PAGES = (
    Page("Overview", "", overview.draw, service="none"),
    Page("Service", "service", service.draw, compares=True, tools=downloads.draw),
    Page("Dependencies", "dependencies", dependencies.draw, service="none"),
    Page("Controls", "controls", controls.draw, ranged=False),
    Page("Changes", "changes", changes.draw, service="any", ranged=False),
    Page("Requests", "requests", requests.draw),
    Page("Alerts", "alerts", alerts.draw, service="any", ranged=False),
    Page("Sources", "sources", sources.draw, service="any", ranged=False, works_empty=True),
)


def run(context: Context) -> None:
    page = _asked_page()
    st.set_page_config(f"{page.title} · Breakerboard", static.ICON, layout="wide")
    st.html(static.STYLE)
    dialogs.remove_closed()
    try:
        who = signin.current(context)
        if who is None:
            return signin.page(context)
        services = context.plane.service_names(who)
    except Refused as refusal:
        return signin.page(context, refusal.message)
    except StoreUnavailable as error:
        markup.show(unreachable(error))
        return _run_again_once(context.authenticator.refresh)
    signin.forget_failure()
    with explained():
        _draw(context, who, page, services)
    return None


def _asked_page() -> Page:
    """Streamlit only matches the URL to a row; the shell does the drawing."""
    rows = [
        st.Page(lambda: None, title=page.title, url_path=page.path or None, default=not page.path) for page in PAGES
    ]
    path = st.navigation(rows, position="hidden").url_path
    return next(page for page in PAGES if page.path == path)


def _draw(context: Context, who: Identity, page: Page, services: list[str]) -> None:
    url_widgets.apply_edits()
    problem = None
    try:
        selection = Selection.from_query(st.query_params.to_dict())
    except ValueError as error:
        selection, problem = Selection(st.query_params.get("service") or None), str(error)
    if selection.service and not selection.service.isprintable() and selection.service not in services:
        selection = replace(selection, service=None)
    if page.service == "one" and selection.service is None and services:
        selection = replace(selection, service=services[0])
    labels = LabelChoice.from_query(url_widgets.current_query() if page.path in LABELLED_PAGES else {})
    visit = Visit(context, selection, ShownRange(selection, context.plane), Zone.of_browser(), labels)
    with st.container(key="chrome"):
        navigation.draw(visit, who, PAGES, page)
        static.mount("shell", key="shell")
    with st.container():
        toolbar.draw(visit, page, services)
        if problem:
            markup.show(markup.notice("warn", f"This link's range cannot be used: {problem}."))
    if context.demo:
        demo.draw(visit, context.demo)
    config_notice.draw_status(visit)
    banner.draw(visit, with_trial=page.path != "controls")
    with st.container(key=f"page-{page.title.lower()}"), explained():
        if services or page.works_empty:
            page.draw(visit)
        else:
            connect.draw(visit)
            _run_again_once(lambda: context.plane.service_names(visit.who()) or False)
    dialogs.draw_open(visit)


def _run_again_once(probe: Callable[[], object]) -> None:
    """Runs the whole script again once `probe` reaches the store, and gives anything but False."""
    is_first = True

    @st.fragment(run_every=REFRESH_S / 2)
    def watch() -> None:
        nonlocal is_first
        if is_first:
            is_first = False
            return
        try:
            if probe() is not False:
                st.rerun()
        except StoreUnavailable:
            pass

    watch()
