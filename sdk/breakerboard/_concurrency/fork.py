"""State that has to be renewed in the child of a fork."""

from __future__ import annotations

import itertools
import os
import random
import threading
import time
import weakref

_everything: weakref.WeakSet[ForkAware] = weakref.WeakSet()


class ForkAware:
    """Has a lock, and gets a new one after a fork, since the thread that held the old one is gone."""

    def __init__(self) -> None:
        self.renew()
        _everything.add(self)

    def renew(self) -> None:
        """Set up what belongs to one process. Runs at construction and in each child."""
        # Reentrant, because the garbage collector may end a forgotten stream in a thread that holds it.
        self._lock = threading.RLock()


class _RandomSource(ForkAware):
    """Random draws and ids that neither follow the app's `random.seed` nor repeat in a child."""

    def renew(self) -> None:
        self.draw = random.Random().random
        self._process = os.urandom(5).hex()
        self._count = itertools.count()

    def new_id(self) -> str:
        """Unique, and sorted by time, which is the order that the server stores fastest."""
        return f"{time.time_ns() >> 20:011x}{self._process}{next(self._count):07x}"


random_source = _RandomSource()


def _renew_everything() -> None:
    for thing in list(_everything):
        thing.renew()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_everything)
