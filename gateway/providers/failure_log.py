"""Tells the operator why a path fails, which the dashboard cannot, since it is sent no error's text."""

import logging
import math
import time

import breakerboard as bb

QUIET_S = 60
_WITH_NO_ERROR = {
    "deadline": "it missed its deadline",
    "budget": "it was cut off by budget_ms or by the request's own deadline",
    "empty": "its reply had no text and no tool call",
}

log = logging.getLogger("breakerboard.gateway")


class FailureLog:
    """One line a minute for each kind of failure. A provider's message is left out, since it may quote a prompt."""

    def __init__(self, model: str, path: str) -> None:
        self._place = f"model {model!r}, path {path!r}"
        self._said_at: dict[object, float] = {}

    def note(self, error: Exception) -> None:
        self._say(type(error), f"{type(error).__name__}: {error}")

    def note_status(self, status: int, url: str) -> None:
        advice = "; check base_url and model" if status == 404 else ""
        self._say(status, f"ProviderError: status {status} from {url}{advice}")

    def note_attempt(self, attempt: bb.Attempt) -> None:
        """For the failures that the SDK judges, in which the call itself raises nothing."""
        if attempt.cause == "deadline" and attempt.first_chunk_ms is not None:
            self._say("stall", "its stream paused for longer than stall_ms")
        elif attempt.cause in _WITH_NO_ERROR and attempt.latency_ms:
            self._say(attempt.cause, _WITH_NO_ERROR[attempt.cause])

    def _say(self, kind: object, text: str) -> None:
        now = time.monotonic()
        if now - self._said_at.get(kind, -math.inf) >= QUIET_S:
            self._said_at[kind] = now
            log.warning("%s: %s", self._place, text)
