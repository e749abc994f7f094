"""The fields that make a change undo itself if it does harm."""

from __future__ import annotations

from typing import Any

import streamlit as st

from controlplane.changes.requests import Guard

_USUAL = Guard()


def fields() -> dict[str, Any] | None:
    """The fields of a `Guard`, or None if none is wanted."""

    def percent(label: str, usual: float | None, most: float) -> float | None:
        typed = st.number_input(label, 0.0, most, usual and 100 * usual, 1.0, "%.4g", placeholder="Not watched")
        return None if typed is None else typed / 100

    wanted = st.checkbox("Guard it: undo it automatically if it does harm")
    with st.expander("What counts as harm", type="compact"), st.grid(2, min_column_width=220):
        bounds = {
            "watch_s": 60.0 * st.number_input("Within (minutes)", 1, 1440, round(_USUAL.watch_s / 60)),
            "failed_rise": percent("The share with no answer rises by (points)", _USUAL.failed_rise, 99.0),
            "wait_rise": percent("The p95 wait rises by (%)", _USUAL.wait_rise, 10_000.0),
            "score_drop": percent("A score gets worse by (%)", _USUAL.score_drop, 10_000.0),
        }
    return bounds if wanted else None
