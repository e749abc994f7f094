"""Every error that a client can get, in OpenAI's shape."""

import json
import math
from collections.abc import Mapping
from typing import Any

import breakerboard as bb
from gateway.drain import SHUTTING_DOWN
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


def for_shutdown() -> ErrorReply:
    return ErrorReply(503, SHUTTING_DOWN, "The gateway is stopping. Please try again.")


def for_no_answer(refusal: bb.NoAnswer, asked_waits_s: Mapping[str, float]) -> ErrorReply:
    """It names each path's cause. What a provider said of its own trouble is not the client's to see."""
    if isinstance(refusal, bb.RateLimited):
        message = f"{refusal.message} The limit is {refusal.limit}."
        if refusal.retry_after_s is None:
            return ErrorReply(413, "request_over_limit", message)
        wait_s = str(math.ceil(refusal.retry_after_s))
        return ErrorReply(429, "rate_limit_exceeded", message).with_header("retry-after", wait_s)
    if isinstance(refusal, bb.Overloaded):
        return ErrorReply(503, "overloaded", refusal.message)
    if any(each.cause == SHUTTING_DOWN for each in refusal.attempts):
        return for_shutdown()
    causes = "; ".join(f"{each.path}: {_why(each)}" for each in refusal.attempts)
    code = "stream_broken" if isinstance(refusal, bb.StreamBroken) else "no_answer"
    reply = ErrorReply(503, code, f"{refusal.message} ({causes})")
    failed = {each.path for each in refusal.attempts if each.cause in ("error", "deadline", "budget")}
    if failed and failed <= asked_waits_s.keys():
        reply.with_header("retry-after", str(math.ceil(min(asked_waits_s.values()))))
    return reply


def _why(attempt: bb.Attempt) -> str | None:
    return "the prompt is too long for its model" if attempt.cause == "too_long" else attempt.error or attempt.cause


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
