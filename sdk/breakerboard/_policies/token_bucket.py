"""A token bucket. It takes `now`, and leaves locking to its owner."""

from __future__ import annotations

import math


def check_amount(what: str, amount: float) -> None:
    if isinstance(amount, bool) or not hasattr(amount, "__float__") or not 0 <= amount < 1e12:
        raise ValueError(f"{what} must be a number from 0 up, not {amount!r}")


class TokenBucket:
    """Holds up to `size`, starts full, and refills from empty in `period_s`. Its level can go below zero."""

    __slots__ = ("_at", "_period_s", "level", "size")

    def __init__(self, size: float, period_s: float, now: float) -> None:
        _check_size(size)
        self.size = self.level = size
        self._period_s = period_s
        self._at = now

    def refill(self, now: float) -> None:
        if now > self._at:
            self.level = min(self.level + (now - self._at) * self.size / self._period_s, self.size)
            self._at = now

    def idle(self, now: float) -> bool:
        """Whether it is full again, and has been left alone for a minute, in which a request can still settle."""
        unused_s = now - self._at
        return unused_s >= 60 and self.level + unused_s * self.size / self._period_s >= self.size

    def resize(self, size: float) -> None:
        """Keeps how full it is: an edit neither fills an empty bucket nor drains a full one."""
        if size != self.size:
            _check_size(size)
            if self.level > 0:
                self.level = size * (self.level / self.size)
            self.size = size

    def wait_s(self, cost: float) -> float:
        """How long until `cost` can be taken: 0 for now, infinity for never.

        A cost above the size is taken from a full bucket and paid off afterwards. That lets an instance whose share
        of a limit is less than one request serve any at all, and still keep to the rate.
        """
        check_amount("a cost", cost)
        if not self.size:
            return math.inf
        short = min(cost, self.size) - self.level
        # Rounding must not refuse a caller who waited exactly as long as told.
        return short * self._period_s / self.size if short > self.size * 1e-9 else 0

    def take(self, cost: float) -> None:
        check_amount("a cost", cost)
        self.level -= cost

    def give_back(self, amount: float) -> None:
        check_amount("a refund", amount)
        self.level = min(self.level + amount, self.size)


def _check_size(size: float) -> None:
    if not 0 <= size < math.inf:
        raise ValueError(f"a rate must be a number from 0 up, not {size!r}")
