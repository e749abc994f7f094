"""Judges an exception: whether to try again and when, whose fault it is, and what to call it.

An exception group is judged by what it holds, and a verdict must be true of all of it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from breakerboard._error_fields import ErrorFields, error_headers, fields_of, lower_headers
from breakerboard._error_words import AWS_RETRIES, NO_ACCESS, OUT_OF_CREDIT, PASSING_FAULT, TOO_LONG

# 501 and 505 say what the server cannot do, which no wait will change.
_TRANSIENT_STATUS = frozenset({408, 409, 429, *range(500, 600)}) - {501, 505}
_REFUSED_STATUS = (400, 413, 422)


def is_transient(error: Exception) -> bool:
    """Whether another try may succeed, as the providers' own clients judge it.

    That is after a lost connection, a timeout, throttling, status 408, 409, 429 or any 5xx but 501 and 505, or such a
    fault inside a stream. An `x-should-retry` header has the last word. Used-up credit is not transient.
    This is what `Retry` retries unless told otherwise.
    """
    return all(_is_transient(each, fields_of(each)) for each in leaves(error))


def is_caller_error(error: Exception) -> bool:
    """Whether the provider refused the request itself, with status 400, 413 or 422. Made for `passthrough=`.

    No credit, a bad key, a retired model and throttling are reasons to fall back, whatever status they come with.
    """
    return all(_is_callers(each, fields_of(each)) for each in leaves(error))


def exceeds_context(error: BaseException) -> bool:
    """Whether the request does not fit this model, so that another model may still take it."""
    return all(_is_too_long(fields_of(each)) for each in leaves(error))


def status_of(error: BaseException) -> int | None:
    """The HTTP status, or the one that an error inside a stream names."""
    statuses = {fields_of(each).status for each in leaves(error)}
    return statuses.pop() if len(statuses) == 1 else None


def label(error: BaseException) -> str:
    """The type and any status code. The text stays in the app: it may quote a prompt or a key."""
    if isinstance(error, BaseExceptionGroup):
        return ", ".join(sorted({label(each) for each in leaves(error)}))[:200]
    name, status = type(error).__name__[:190], status_of(error)
    return name if status is None else f"{name} {status}"


def asked_wait_s(error: BaseException) -> float | None:
    """The wait that an error asks for before another try. For a group, the longest."""
    return max((wait_s for each in leaves(error) if (wait_s := _asked_wait_s(each)) is not None), default=None)


def retry_after_s(response: object) -> float | None:
    """The wait that an HTTP response asks for, in any of its three spellings."""
    return _retry_after_s(lower_headers(getattr(response, "headers", None)))


def leaves(error: BaseException) -> Iterator[BaseException]:
    """The exception itself, or all that a group holds at any depth."""
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from leaves(each)
    else:
        yield error


def _is_transient(error: BaseException, fields: ErrorFields) -> bool:
    # The headers of a stream that began well say nothing of a later fault.
    has_status = fields.status not in (None, 200)
    if has_status and (told := error_headers(error).get("x-should-retry", "").lower()) in ("true", "false"):
        return told == "true"
    if OUT_OF_CREDIT.match(fields) or _is_too_long(fields):
        return False
    return AWS_RETRIES.name(fields) or (
        fields.status in _TRANSIENT_STATUS if has_status else PASSING_FAULT.name(fields)
    )


def _is_callers(error: BaseException, fields: ErrorFields) -> bool:
    if _is_too_long(fields):
        return True
    return fields.status in _REFUSED_STATUS and not (
        OUT_OF_CREDIT.match(fields) or NO_ACCESS.match(fields) or _is_transient(error, fields)
    )


def _is_too_long(fields: ErrorFields) -> bool:
    # A rate limit on tokens is told in much the same words.
    may_be = fields.status in (None, 200, *_REFUSED_STATUS) and not AWS_RETRIES.name(fields)
    return TOO_LONG.match(fields) if may_be else TOO_LONG.name(fields)


def _asked_wait_s(error: BaseException) -> float | None:
    if (wait_s := _retry_after_s(error_headers(error))) is not None:
        return wait_s
    # Google gives it in the body, and LiteLLM's router tells how long its deployments are cooling down.
    delays = [str(each["retryDelay"]).removesuffix("s") for each in fields_of(error).details if "retryDelay" in each]
    return _seconds(delays[0] if delays else vars(error).get("cooldown_time"))


def _retry_after_s(headers: Mapping[str, str]) -> float | None:
    if (milliseconds := _seconds(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    if not (text := headers.get("retry-after", "")).endswith("GMT"):
        return _seconds(text)
    try:
        return _seconds((parsedate_to_datetime(text) - datetime.now(UTC)).total_seconds())
    except (TypeError, ValueError, OverflowError):
        return None


def _seconds(value: object) -> float | None:
    try:
        seconds = float(str(value))
    except ValueError:
        return None
    return None if math.isnan(seconds) else max(seconds, 0)
