"""Every error that a client can get, in OpenAI's shape."""

import json
import math
from typing import Any

import breakerboard as bb
from gateway.providers.errors import ProviderError

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ErrorReply(Exception):
    def __init__(self, status: int, code: str | None, message: str, *, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers: dict[str, str] = {}
        kind = "server_error" if status >= 500 else _TYPES.get(status, "invalid_request_error")
        self.error: dict[str, Any] = {"message": message, "type": kind, "param": param, "code": code}

    def with_header(self, name: str, value: str) -> "ErrorReply":
        self.headers[name] = value
        return self

    @property
    def body(self) -> bytes:
        return json.dumps({"error": self.error}).encode()


def for_no_answer(refusal: bb.NoAnswer) -> ErrorReply:
    """It names each path's cause. What a provider said of its own trouble is not the client's to see."""
    if isinstance(refusal, bb.RateLimited):
        message = f"{refusal.message} The limit is {refusal.limit}."
        if refusal.retry_after_s is None:
            return ErrorReply(413, "request_over_limit", message)
        wait_s = str(math.ceil(refusal.retry_after_s))
        return ErrorReply(429, "rate_limit_exceeded", message).with_header("retry-after", wait_s)
    if isinstance(refusal, bb.Overloaded):
        return ErrorReply(503, "overloaded", refusal.message)
    causes = "; ".join(f"{each.path}: {each.error or each.cause}" for each in refusal.attempts)
    code = "stream_broken" if isinstance(refusal, bb.StreamBroken) else "no_answer"
    return ErrorReply(503, code, f"{refusal.message} ({causes})")


def for_callers_mistake(error: ProviderError) -> ErrorReply:
    """The provider's own status and error object, with any of OpenAI's four fields that it lacks."""
    body = error.body[0] if isinstance(error.body, list) and error.body else error.body
    said = body.get("error", body) if isinstance(body, dict) else body
    status = error.status_code if error.status_code >= 400 else 400
    reply = ErrorReply(status, None, "The provider refused the request.")
    if isinstance(said, dict) and isinstance(said.get("message"), str):
        reply.error |= {name: value for name, value in said.items() if value not in (None, "")}
    elif said:
        reply.error["message"] = said if isinstance(said, str) else json.dumps(said)
    return reply
