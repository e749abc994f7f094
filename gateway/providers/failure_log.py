"""Tells the operator why a path fails, which the dashboard cannot, since it is sent no error's text."""

import logging
import math
import time

from gateway.providers.errors import ProviderError

QUIET_S = 60

log = logging.getLogger("breakerboard.gateway")


class FailureLog:
    """One line a minute for each kind of failure. A provider's message is left out, since it may quote a prompt."""

    def __init__(self, model: str, path: str) -> None:
        self._place = f"model {model!r}, path {path!r}"
        self._said_at: dict[object, float] = {}

    def note(self, error: Exception) -> None:
        kind, now = error.status_code if isinstance(error, ProviderError) else type(error), time.monotonic()
        if now - self._said_at.get(kind, -math.inf) >= QUIET_S:
            self._said_at[kind] = now
            log.warning("%s: %s: %s", self._place, type(error).__name__, error)
