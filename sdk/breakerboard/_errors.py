"""Reads the exceptions of httpx and the OpenAI and Anthropic clients by their shape, without importing them."""

from __future__ import annotations

import math
import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

_TRANSIENT_STATUS = frozenset({408, 429, 500, 502, 503, 504, 529})
_TRANSIENT_TYPES = frozenset(
    {"ConnectionError", "TimeoutError", "TimeoutException", "NetworkError", "RemoteProtocolError", "APIConnectionError"}
)
_TRANSIENT_CODES = ("overloaded_error", "rate_limit_error", "api_error", "server_error", "rate_limit_exceeded")
_TOO_LONG = re.compile("context.(length|window)|(prompt|input) is too long|input token count", re.IGNORECASE)


def is_transient(error: Exception) -> bool:
    """Whether another try may succeed: a lost connection, a timeout, or status 408, 429, 500, 502 to 504 or 529.

    So may one after an overload that a provider reports inside a stream. A 429 for a used-up quota is not transient.
    This is what `Retry` retries unless told otherwise.
    """
    if (status := status_of(error)) is not None and status != 200:
        return status in _TRANSIENT_STATUS and "insufficient_quota" not in _codes(error)
    by_type = any(kind.__name__ in _TRANSIENT_TYPES for kind in type(error).__mro__)
    return by_type or any(code in _TRANSIENT_CODES for code in _codes(error))


def is_caller_error(error: Exception) -> bool:
    """Whether the provider refused the request itself, with status 400, 413 or 422. Made for `passthrough=`.

    401, 403 and 404 are left out: a revoked key or a retired model is a reason to fall back.
    """
    return status_of(error) in (400, 413, 422)


def exceeds_context(error: BaseException) -> bool:
    """Whether the request does not fit this model, so that another model may still take it."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(exceeds_context, error.exceptions))
    if any(kind.__name__ == "ContextWindowExceededError" for kind in type(error).__mro__):
        return True
    return status_of(error) in (400, 413, 422) and bool(_TOO_LONG.search(f"{_codes(error)} {error}"))


def status_of(error: BaseException) -> int | None:
    for status in (_read(error, "status_code"), _read(_read(error, "response"), "status_code"), _read(error, "status")):
        if isinstance(status, int) and 100 <= status <= 599:
            return int(status)
    return None


def label(error: BaseException) -> str:
    """The type and any status code. The text stays in the app: it may quote a prompt or a key."""
    name, status = type(error).__name__[:190], status_of(error)
    return name if status is None else f"{name} {status}"


def retry_after_s(response: object) -> float | None:
    """The wait that an HTTP response asks for, in any of its three spellings."""
    headers = _read(response, "headers")
    try:
        if (milliseconds := headers.get("retry-after-ms")) is not None:
            seconds = float(milliseconds) / 1000
        elif (text := str(headers.get("retry-after") or headers.get("Retry-After"))).endswith("GMT"):
            seconds = (parsedate_to_datetime(text) - datetime.now(UTC)).total_seconds()
        else:
            seconds = float(text)
    except (AttributeError, TypeError, ValueError):
        return None
    return None if math.isnan(seconds) else max(seconds, 0)


def _codes(error: BaseException) -> tuple[object, object]:
    """The `type` and `code` in the provider's error object, with or without its envelope."""
    try:
        body = _read(error, "body") or _read(error, "response").json()
        body = body.get("error", body)
        return body.get("type"), body.get("code")
    except Exception:  # No body, one that was not read, or another shape.
        return None, _read(error, "code")


def _read(thing: object, name: str) -> Any:
    try:
        return getattr(thing, name, None)
    except Exception:  # Some clients' properties raise when unset.
        return None
