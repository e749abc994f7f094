"""Reads the exceptions of HTTP and model clients by their shape, without importing them. Nothing here raises."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

# A provider says what is wrong first. What follows may be the whole prompt.
_MESSAGE_LENGTH = 1000


class ErrorFields(NamedTuple):
    """What an exception says, wherever its client keeps it."""

    # The names of its class and of that class's bases.
    types: frozenset[str]
    # The response's. If there is none or it was a success, as for an error inside a stream, any that the body gives.
    status: int | None
    # The provider's own words for the error, in lower case.
    codes: frozenset[str]
    # The provider's, in lower case. Empty for an exception that has neither a status nor a body.
    message: str
    # What Google adds to an error.
    details: list[Mapping[str, Any]]


def fields_of(error: BaseException) -> ErrorFields:
    body = _body(error)
    details = body.get("details")
    details = [each for each in details if isinstance(each, Mapping)] if isinstance(details, list) else []
    codes = [
        *(body.get(name) for name in ("code", "status", "status_code", "type", "Code")),
        # aiohttp has `code` as an old name of `status`, and warns when it is read.
        None if isinstance(_read(error, "status"), int) else _read(error, "code"),
        *(_read(error, name) for name in ("type", "reason")),
        *(each.get("reason") for each in details),
    ]
    status = _response_status(error)
    if status is None or status < 300:
        status = next(filter(None, map(_error_status, codes)), status)
    return ErrorFields(
        frozenset(kind.__name__ for kind in type(error).__mro__),
        status,
        frozenset(code.lower() for code in codes if isinstance(code, str)),
        _message(error, body) if status or body else "",
        details,
    )


def error_headers(error: BaseException) -> dict[str, str]:
    """Those of the response that failed. LiteLLM makes up a response, and keeps the real headers beside it."""
    response = _read(error, "response")
    return (
        lower_headers(_read(_read(response, "ResponseMetadata"), "HTTPHeaders"))
        | lower_headers(_read(response, "headers"))
        | lower_headers(_read(error, "headers"))
        | lower_headers(_read(error, "litellm_response_headers"))
    )


def lower_headers(headers: Any) -> dict[str, str]:
    try:
        return {name.lower(): str(value).strip() for name, value in headers.items()}
    except Exception:
        return {}


def _response_status(error: BaseException) -> int | None:
    response = _read(error, "response")
    for status in (
        _read(error, "status_code"),
        _read(response, "status_code"),
        _read(error, "status"),
        _read(_read(response, "ResponseMetadata"), "HTTPStatusCode"),
    ):
        if isinstance(status, int) and 100 <= status <= 599:
            return int(status)
    return None


def _error_status(code: object) -> int | None:
    if isinstance(code, str) and len(code) == 3 and code.isdecimal():
        code = int(code)
    return int(code) if isinstance(code, int) and 400 <= code <= 599 else None


def _body(error: BaseException) -> Mapping[str, Any]:
    """The provider's error object, out of its envelope."""
    try:
        body = _read(error, "body") or _parsed(error)
        if isinstance(body, list):  # Gemini's streaming and OpenAI-style endpoints
            body = body[0]
        if isinstance(body, Mapping):
            body = body.get("error") or body.get("Error") or body
    except Exception:  # No body, one that was not read, or one that is not JSON.
        return {}
    return body if isinstance(body, Mapping) else {"message": body} if isinstance(body, str) else {}


def _parsed(error: BaseException) -> object:
    if isinstance(details := _read(error, "details"), Mapping):  # google-genai
        return details
    if isinstance(response := _read(error, "response"), Mapping):  # botocore
        return response
    # In a stream that began well, the body is the stream. One that requests has not read yet would be waited for.
    if not _error_status(_read(response, "status_code")) or _read(response, "_content_consumed") is False:
        return None
    return None if inspect.iscoroutinefunction(response.json) else response.json()


def _message(error: BaseException, body: Mapping[str, Any]) -> str:
    for text in (body.get("message"), body.get("Message"), body.get("detail")):
        if isinstance(text, str) and text:
            return text[:_MESSAGE_LENGTH].lower()
    with suppress(Exception):
        # With a body, the exception's text is all of it, and a list of invalid fields quotes what the user wrote.
        return "" if body else str(error)[:_MESSAGE_LENGTH].lower()
    return ""


def _read(thing: object, name: str) -> Any:
    try:
        return thing.get(name) if isinstance(thing, dict) else getattr(thing, name, None)
    except Exception:  # Some clients' properties raise when unset.
        return None
