"""Every other live setting, one owner at a time."""

from __future__ import annotations

import streamlit as st

from breakerboard._protocol.tunables import TUNABLES
from dashboard.change_dialogs import rollout_status
from dashboard.change_dialogs import setting as changing
from dashboard.ui import markup
from dashboard.visit import REFRESH_S, Visit
from queries.service import ServiceView, Setting

_SHOWN_ELSEWHERE = ("deadline_ms", "forced")
_WHOLE, _CHANGED = "The whole service", "All that differ from the code"


def draw(visit: Visit) -> None:
    with visit.view() as view:
        owners = sorted(dict.fromkeys(_owner(view, each) for each in _settings(view)), key=lambda name: name != _WHOLE)
    if not owners:
        return
    markup.show(markup.heading("Other settings"))
    owner = st.selectbox("Settings of", [*owners, _CHANGED], key=f"owner-{visit.service}")

    def rows() -> None:
        may_change = visit.may_change()
        with visit.view() as view, st.container(gap=None):
            is_changes = owner == _CHANGED
            shown = [
                each for each in _settings(view) if (_differs(each) if is_changes else _owner(view, each) == owner)
            ]
            for setting in shown:
                _row(visit, view, setting, may_change, _owner(view, setting) if is_changes else "")
            if not shown:
                markup.show(markup.quiet("Each of these settings has the code's value."))

    visit.live(rows, every_s=REFRESH_S)


def _settings(view: ServiceView) -> list[Setting]:
    offered = (each for each in view.config.values() if each.name in TUNABLES and each.name not in _SHOWN_ELSEWHERE)
    return sorted(offered, key=lambda each: list(TUNABLES).index(each.name))


def _differs(setting: Setting) -> bool:
    return setting.change is not None and setting.change.value is not None


def _owner(view: ServiceView, setting: Setting) -> str:
    scope = TUNABLES[setting.name].scope
    if scope == "service":
        return _WHOLE
    if scope == "check":
        return f"Health check {setting.target}"
    return f"{'Path' if scope != 'stage' and setting.target in view.chain.paths else 'Stage'} {setting.target}"


def _row(visit: Visit, view: ServiceView, setting: Setting, may_change: bool, owner: str) -> None:
    key = f"{setting.name}-{setting.target}"
    label = markup.tag("span", "", TUNABLES[setting.name].label, markup.aside(owner))
    by = markup.line(rollout_status.byline(view, setting.change)) if setting.change and _differs(setting) else ""
    with st.container(horizontal=True, vertical_alignment="center", gap="small", wrap=False, key=f"setting-{key}"):
        markup.show(markup.tag("div", "bb-spread", label, markup.tag("span", "", changing.values(setting))), by)
        if st.button("Change", key=f"change-{key}", size="small", disabled=not may_change):
            changing.open_dialog(visit, view, setting)
