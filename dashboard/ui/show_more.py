"""A long list that is shown a part at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import streamlit as st

T = TypeVar("T")


@dataclass(frozen=True)
class ShowMore(Generic[T]):
    key: str
    items: Sequence[T]
    at_first: int

    @property
    def shown(self) -> Sequence[T]:
        return self.items[: st.session_state.get(self.key, self.at_first)]

    def offer_more(self) -> None:
        if left := len(self.items) - len(self.shown):
            more = {self.key: len(self.shown) + 2 * self.at_first}
            st.button(f"Show more ({left:,} left)", key="more", on_click=st.session_state.update, args=(more,))
