"""Changing a deadline or any other tunable."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import streamlit as st
from markupsafe import Markup

from breakerboard._protocol.tunables import PER_REQUEST, TUNABLES
from controlplane.changes.requests import SetDeadline, SetSetting
from dashboard import dialogs
from dashboard.change_dialogs import forecast, rollout_status
from dashboard.change_dialogs.confirm import Proposal, propose
from dashboard.ui import markup
from dashboard.visit import Visit
from insights.whatif.deadline_preview import DeadlinePreview
from model.changes.descriptions import format_value
from queries.service import ServiceView, Setting
from queries.whatif.predictions import deadline_preview


def open_deadline_dialog(
    visit: Visit,
    view: ServiceView,
    path: str,
    deadline_ms: float | None,
    version: int,
    draw_prediction: Callable[[], None],
    *,
    as_trial: bool = False,
) -> NoReturn:
    """A deadline of None returns to the code's value. `draw_prediction` draws the prediction."""
    setting = view.config.get(("deadline_ms", path))
    current = _current_value(view, setting)
    goal = "the code's value" if deadline_ms is None else format_value("deadline_ms", deadline_ms)

    def explain() -> None:
        subject = markup.join(["The deadline of ", markup.strong(markup.name(path)), " on ", markup.name(view.name)])
        markup.show(
            markup.line(subject, " becomes ", markup.strong(goal), " for a share of requests." if as_trial else "."),
            current,
        )
        draw_prediction()

    build = partial(SetDeadline, path=path, deadline_ms=deadline_ms)
    proposal = Proposal(view.name, version, build, explain, guardable=True, trial="always" if as_trial else "never")
    propose(visit, "Try a deadline" if as_trial else "Change the deadline", proposal)


def open_dialog(visit: Visit, view: ServiceView, setting: Setting, proposed: float | None = None) -> NoReturn:
    is_hedge = setting.name in ("hedge_after_ms", "hedge") and setting.target in view.chain.paths
    known = deadline_preview(view, setting.target) if is_hedge else None
    tunable, current = TUNABLES[setting.name], _current_value(view, setting)

    def explain() -> None:
        owner = markup.join([markup.name(setting.target), " on "]) if setting.target else ""
        markup.show(markup.line(markup.strong(tunable.label), " of ", owner, markup.name(view.name)), current)

    def value() -> dict[str, Any]:
        label, live = f"New value ({tunable.unit})" if tunable.unit else "New value", proposed or setting.live_value
        key = dialogs.key("typed-value")
        chosen: float | str | None
        if tunable.choices:
            index = tunable.choices.index(live) if isinstance(live, str) and live in tunable.choices else None
            chosen = st.selectbox(
                label, tunable.choices, index, key=key, placeholder="As in the code", format_func=str.capitalize
            )
        else:
            # Only a field with no default can be cleared.
            st.session_state.setdefault(key, None if isinstance(live, str) or live is None else float(live))
            step = 0.05 if tunable.high <= 1 else 1.0
            chosen = st.number_input(
                label, value=None, key=key, step=step, format="%.15g", placeholder="As in the code"
            )
        in_code = setting.change is not None and st.checkbox("Return to the code's value")
        if known:
            _draw_hedged(known, setting.name, setting.code_value if in_code or chosen is None else chosen)
        return {"value": None if in_code else chosen}

    build = partial(SetSetting, name=setting.name, target=setting.target)
    proposal = Proposal(view.name, view.state.version, build, explain, more=value, guardable=True)
    proposal.trial = "offered" if setting.name in PER_REQUEST else "never"
    propose(visit, "Change a setting", proposal)


def _draw_hedged(known: DeadlinePreview, name: str, value: float | str | None) -> None:
    if known.live_ms is None or (value is not None and TUNABLES[name].problem(value)):
        return
    then = known.hedged(**{name: value}).at(known.live_ms)
    title = f'Predicted with "{then.hedge.mode}"' if then.hedge else "Predicted with no hedge"
    figures = forecast.tiles(title, then, known.at(known.live_ms)) if then.failed_share.high is not None else ""
    markup.show(figures, figures and forecast.bill_line(then.bill), *(markup.notice("warn", w) for w in then.warnings))


def values(setting: Setting | None) -> Markup:
    """The live value beside the code's."""
    if setting is None:
        return markup.quiet("No instance has declared it")
    if setting.live_value is None:
        return markup.quiet("not set")
    live = markup.strong(format_value(setting.name, setting.live_value))
    if not setting.declared:
        return markup.join([live, markup.quiet(" · not in effect, since no instance declares it")])
    in_code = f"{format_value(setting.name, setting.code_value)} in the code"
    return markup.join([live, " live", markup.quiet(f" · {in_code}")])


def _current_value(view: ServiceView, setting: Setting | None) -> Markup:
    by = markup.line(rollout_status.byline(view, setting.change)) if setting and setting.change else ""
    return markup.line(values(setting)) + by
