"""The deadline that the operator is trying out, and the slider that moves it."""

from __future__ import annotations

import math
import secrets
from dataclasses import dataclass

import msgspec
import streamlit as st

from breakerboard._protocol.tunables import TUNABLES
from dashboard.ui import static
from queries.service import ServiceView

_LOW_MS, _HIGH_MS = int(TUNABLES["deadline_ms"].low), int(TUNABLES["deadline_ms"].high)


@dataclass
class Draft:
    """Until the operator moves it, it follows the live deadline."""

    key: str
    ms: int
    # The live deadline and the config version that it started from.
    base_ms: int
    version: int
    # Names the last time that the page, and not the operator, set `ms`. A move made before that is void.
    placing: str = ""
    # Why what stands in the exact entry cannot be used.
    problem: str = ""

    @classmethod
    def of(cls, view: ServiceView, path: str, live_ms: int) -> Draft:
        key = f"{view.name}/{path}"
        draft: Draft | None = st.session_state.get(f"draft-{key}")
        # Streamlit forgets a widget that has been off the page, and then the draft goes with it.
        is_new = draft is None or static.state_key("slider", key) not in st.session_state
        if draft is None or is_new or (draft.base_ms != live_ms and draft.ms in (draft.base_ms, live_ms)):
            draft = st.session_state[f"draft-{key}"] = cls(key, live_ms, live_ms, view.state.version)
            proposed = st.query_params.get("deadline_ms", "") if is_new and st.query_params.get("path") == path else ""
            draft.place(int(proposed) if proposed.isdecimal() and len(proposed) < 10 else live_ms)
        if draft.base_ms == live_ms:
            # Otherwise someone has changed this deadline meanwhile, and the old version brings the conflict to light.
            draft.version = view.state.version
        return draft

    def place(self, ms: float) -> None:
        self.ms, self.placing, self.problem = round(min(max(ms, _LOW_MS), _HIGH_MS)), secrets.token_hex(4), ""

    def draw(self) -> None:
        step = int(10 ** max(0, math.floor(math.log10(self.base_ms * 1.25 / 20))))
        top = min(_HIGH_MS, step * math.ceil(2.5 * self.base_ms / step / 10) * 10)
        data = {"placing": self.placing, "ms": self.ms, "step": step, "top": top, "low": _LOW_MS, "high": _HIGH_MS}
        static.mount("slider", key=self.key, data=msgspec.json.encode(data), on_moved_change=self._moved)

    def _moved(self) -> None:
        moved = st.session_state[static.state_key("slider", self.key)].get("moved") or {}
        if moved.get("placing") != self.placing:
            return
        if isinstance(ms := moved.get("ms"), int) and _LOW_MS <= ms <= _HIGH_MS:
            self.ms, self.problem = ms, ""
        else:
            self.problem = f"Give the deadline as a whole number from {_LOW_MS:,} to {_HIGH_MS:,} ms."
