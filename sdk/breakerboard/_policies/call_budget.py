"""Bounds the calls that a policy adds, such as retries and hedges, to a share of those that are made anyway."""

from __future__ import annotations

from breakerboard._concurrency.fork import ForkAware
from breakerboard._settings import LiveValue

RESERVE = 10


class CallBudget(ForkAware):
    def __init__(self, share: LiveValue[float]) -> None:
        super().__init__()
        self._share = share
        self.spent = 0.0

    def earn(self) -> None:
        """For a call that is made anyway."""
        self.give_back(self._share.value)

    def take(self, at_least: float = 0) -> bool:
        """Whether one more call may be added. The reserve holds `at_least` that many."""
        with self._lock:
            if not self._share.value or self.spent + 1 > max(RESERVE, at_least):
                return False
            self.spent += 1
            return True

    def give_back(self, calls: float) -> None:
        with self._lock:
            self.spent = max(self.spent - calls, 0)
