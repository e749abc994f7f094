"""Widgets that show a part of the URL, and change it.

A refresh carries every widget's value as the browser last knew it, and Streamlit takes any difference for an edit. So a
refresh can bring an old value after the page has moved on, or bring an edit ahead of the run that was meant to draw it.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import streamlit as st

_MIRRORS = "mirrors"


@dataclass
class _Mirror:
    key: str
    shown: object
    # What the user last entered, which the page may have put into other words since.
    entered: object
    waiting: Callable[[], object] | None = None
    is_edited: bool = False

    def note(self, on_edit: Callable[[Any], object]) -> None:
        value = st.session_state.get(self.key)
        if value == self.shown:
            self.entered, self.waiting = value, None
        elif value != self.entered:
            self.entered, self.waiting = value, partial(on_edit, value)


def mirroring(name: str, value: object, on_edit: Callable[[Any], object]) -> dict[str, Any]:
    """The arguments that make a widget outside any fragment show `value`, and hand the user's edits to `on_edit`."""
    mirror = _mirrors().get(name)
    if mirror is None or mirror.key not in st.session_state or (value != mirror.shown and not mirror.is_edited):
        # Under a new key, since the old value may still come in under the old one.
        mirror = _mirrors()[name] = _Mirror(f"{name}-{secrets.token_hex(4)}", value, value)
    st.session_state[mirror.key] = mirror.shown = value
    mirror.is_edited = False
    return {"key": mirror.key, "on_change": partial(mirror.note, on_edit)}


def apply_edits() -> None:
    """The shell calls this before it reads the URL. What a refresh wrote there, the next request would overwrite."""
    for mirror in _mirrors().values():
        if edit := mirror.waiting:
            mirror.waiting, mirror.is_edited = None, True
            edit()


def _mirrors() -> dict[str, _Mirror]:
    mirrors: dict[str, _Mirror] = st.session_state.setdefault(_MIRRORS, {})
    return mirrors
