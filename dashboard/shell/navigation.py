"""The bar at the top. Streamlit's own would drop the service and the range from the URL at each change of page."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Sequence

from markupsafe import Markup

from dashboard.shell.page import Page
from dashboard.ui import markup, static
from dashboard.visit import Visit
from model.access import Identity

_BRAND = Markup(
    '<a class="bb-brand" href="/" aria-label="Breakerboard"><img alt="" src="{}"><span>Breakerboard</span></a>'
)
_ICON_URL = f"data:image/svg+xml;base64,{b64encode(static.ICON.encode()).decode()}"


def draw(visit: Visit, who: Identity, pages: Sequence[Page], current: Page) -> None:
    tabs = (
        Markup('<a href="{}"{}>{}</a>').format(
            visit.link(page.path), Markup(' aria-current="page"') if page is current else "", page.title
        )
        for page in pages
    )
    person = markup.tag("span", "bb-who bb-quiet", markup.name(who.name), f", {who.role}") if who.signed_in else ""
    markup.show(markup.tag("div", "bb-top", _BRAND.format(_ICON_URL), markup.tag("nav", "", *tabs), person))
