"""The fields that make a change undo itself if it does harm."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import streamlit as st

from controlplane.changes.requests import Guard
from dashboard import dialogs

_USUAL = Guard()


class _Bound(NamedTuple):
    label: str
    # How much of the field's value one unit in the label is.
    unit: float
    least: float
    most: float


_BOUNDS = {
    "watch_s": _Bound("Within (minutes)", 60, 1, 1440),
    "failed_rise": _Bound("The share with no answer rises by (points)", 0.01, 0, 99),
    "fallback_rise": _Bound("The fallback share rises by (points)", 0.01, 0, 99),
    "wait_rise": _Bound("The p95 wait rises by (%)", 0.01, 0, 10_000),
    "score_drop": _Bound("A score gets worse by (%)", 0.01, 0, 10_000),
}


def fields(*, for_trial: bool = False) -> dict[str, float | None] | None:
    """As they were typed, or None if no guard is wanted. Editing a bound asks for the guard. A trial always has one."""
    edits = dialogs.key("guard-edits")

    def edited() -> None:
        st.session_state[edits] = st.session_state.get(edits, 0) + 1

    def typed(name: str, bound: _Bound) -> float | None:
        # With a default, a field cannot be cleared. With limits, it keeps its old value when one is passed.
        usual = getattr(_USUAL, name)
        st.session_state.setdefault(key := dialogs.key(name), usual and usual / bound.unit)
        empty = "" if name == "watch_s" else "Not watched"
        return st.number_input(bound.label, None, None, None, 1.0, "%.6g", key, on_change=edited, placeholder=empty)

    count = st.session_state.get(edits, 0)
    wanted = for_trial or st.checkbox("Guard it: undo it automatically if it does harm", count > 0, f"{edits}-{count}")
    title = "It is stopped automatically if it does harm. What counts as harm" if for_trial else "What counts as harm"
    with st.expander(title, type="compact"), st.grid(2, min_column_width=220):
        bounds = {name: typed(name, bound) for name, bound in _BOUNDS.items() if not (for_trial and name == "watch_s")}
    return bounds if wanted else None


def checked(typed: Mapping[str, float | None]) -> dict[str, float | None]:
    """The fields of a `Guard`. Raises `ValueError`."""
    for name, value in typed.items():
        label, _, least, most = _BOUNDS[name]
        if not (name != "watch_s" if value is None else least <= value <= most):
            raise ValueError(f'"{label}" must be from {least:,} to {most:,}')
    return {name: value and round(value * _BOUNDS[name].unit, 12) for name, value in typed.items()}
