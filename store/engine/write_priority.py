"""Lets urgent work go ahead of the other threads that use a store, with which it would otherwise share the GIL."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class WritePriority:
    def __init__(self, longest_s: float = 0.25) -> None:
        """Urgent work that takes more than `longest_s` is stuck on something else, and holds nobody up any more."""
        self._longest_s = longest_s
        self._claims: dict[int, tuple[threading.Event, float]] = {}

    @contextmanager
    def claimed(self) -> Iterator[None]:
        thread, done = threading.get_ident(), threading.Event()
        self._claims[thread] = done, time.monotonic() + self._longest_s
        try:
            yield
        finally:
            del self._claims[thread]
            done.set()

    def give_way(self) -> None:
        """Waits for the claims that stand now and not for later ones, so that a run of them starves nobody.

        The caller must hold no lock that urgent work needs.
        """
        if self._claims and threading.get_ident() not in self._claims:
            for done, until in self._claims.copy().values():
                done.wait(until - time.monotonic())
