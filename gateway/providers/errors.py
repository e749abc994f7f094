"""How a call to a provider fails. The SDK reads these by their shape, and the dashboard shows their names."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from gateway.providers.redaction import Redactor

LONGEST_TEXT = 2000


class ProviderResponse(NamedTuple):
    headers: Mapping[str, str]


class ProviderError(Exception):
    """The provider answered with an error: by its status, or inside a reply or a stream with status 200."""

    def __init__(self, path: str, status: int, headers: Mapping[str, str], content: bytes, redactor: Redactor) -> None:
        super().__init__(f"status {status}")
        self.path = path
        self.status_code = status
        self.response = ProviderResponse(headers)
        text = content.decode(errors="replace")
        try:
            self.body: Any = redactor.error(json.loads(text))
        except (ValueError, RecursionError):
            self.body = {"error": {"message": redactor.error(text)[:LONGEST_TEXT]}}


class ProviderUnreachable(ConnectionError):
    """No connection could be made, or it was lost before the reply began."""


class ReplyCutShort(ConnectionError):
    """A reply or a stream stopped before its end."""


class UnreadableReply(Exception):
    """A reply with status 200 is not OpenAI's JSON."""
