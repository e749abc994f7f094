"""The Service page: what is happening, what it costs, and the charts behind that."""

from __future__ import annotations

import streamlit as st

from dashboard.pages.service import causes, fleet, headline, latency, load, scores
from dashboard.pages.service.page_data import PageData
from dashboard.ui import markup
from dashboard.visit import Visit
from model import formats
from model.times import Range
from store.rollups import ranges

_OF_TRAFFIC = (
    headline.figures,
    headline.share_chart,
    headline.paths_table,
    causes.draw,
    latency.draw,
    latency.stages,
    scores.draw,
    load.draw,
)
_OF_NOW = (fleet.breakers_and_health, fleet.instances)


def draw(visit: Visit) -> None:
    def sections() -> None:
        with visit.view() as view:
            scene = PageData(visit, view)
            of_range = _OF_TRAFFIC if scene.summary.requests else (_no_traffic, scores.draw)
            for section in (headline.diagnose, *of_range, *_OF_NOW):
                # Each keeps its place on the page, so one that comes or goes makes no other start afresh.
                with st.container(key=f"section-{section.__module__}-{section.__name__}"), visit.section():
                    section(scene)

    visit.live(sections)


def _no_traffic(scene: PageData) -> None:
    newest = ranges.last_traffic(scene.view.session, scene.view.name)
    if newest is None:
        return markup.show(markup.notice("quiet", "This service has reported no requests yet."))
    url = scene.visit.link("service", range_=Range.last(scene.range.length, newest))
    return markup.show(
        markup.notice(
            "quiet",
            markup.strong("No requests in this range. "),
            f"The newest came {formats.ago(newest, scene.view.now)}. ",
            markup.link(url, "Show that time"),
        )
    )
