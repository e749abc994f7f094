"""What a request gives back: an answer, or an exception that says why there is none."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from msgspec import Struct

from breakerboard._protocol.records import Attempt

T_co = TypeVar("T_co", covariant=True)


class Answer(Struct, Generic[T_co], frozen=True):
    """The value that a path returned, and how the request came by it.

    `latency_ms` is that path's time and `total_ms` the caller's whole wait. An answer from any path but the primary
    is `degraded`, and has a `notice` that is safe to show an end user. One from a cache has its `age_s`.
    """

    value: T_co
    path: str
    latency_ms: float
    total_ms: float
    degraded: bool
    request_id: str
    attempts: tuple[Attempt, ...]
    notice: str | None = None
    age_s: float | None = None


class NoAnswer(Exception):
    """No path answered. Raised from the last error, if there was one. `message` is safe to show an end user."""

    message = "The service cannot answer right now. Please try again shortly."
    _summary = "no path answered"

    def __init__(self, attempts: Sequence[Attempt] = (), request_id: str = "") -> None:
        super().__init__()
        self.attempts = tuple(attempts)
        self.request_id = request_id

    def __str__(self) -> str:
        causes = (f"{each.path}: {each.cause}" + (f" ({each.error})" if each.error else "") for each in self.attempts)
        return f"{self._summary}: {', '.join(causes)}"


class RateLimited(NoAnswer):
    """The request is over the `limit` of that name. It fits in `retry_after_s`, or never if that is None."""

    message = "Too many requests. Please try again shortly."
    limit: str
    retry_after_s: float | None


class Overloaded(NoAnswer):
    """The load level is critical, and the request was neither served nor queued."""

    message = "The service is too busy to take this request. Please try again shortly."


class Queued(NoAnswer):
    """The load level is critical, and the app's queue took the request. `ticket` is what `enqueue` returned."""

    message = "The service is busy. Your request has been queued."
    ticket: Any


class StreamBroken(NoAnswer):
    """A stream failed or stalled after its path was committed to, so the chunks so far are not a whole answer."""

    message = "The answer was cut short. Please try again."
    _summary = "the stream broke after it had begun"


class StageUnavailable(Exception):
    """Raised inside a path when `stage` was refused or passed its deadline. Uncaught, `cause` is the attempt's."""

    def __init__(self, stage: str, cause: str) -> None:
        super().__init__(stage, cause)
        self.stage = stage
        self.cause = cause
