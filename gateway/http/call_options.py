"""What the SDK is told about a request besides its body: whose it is, its labels, its deadline and its trace."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from gateway.http.access import GatewayClient
from gateway.http.errors import ErrorReply
from gateway.model_request import ModelRequest

_TRACEPARENT = re.compile(rb"[0-9a-f]{2}-([0-9a-f]{32})-")
# Breakerboard sets these itself, and its diagnoses and the verdicts of trials rest on them.
_OWN_LABEL = re.compile(r"instance|model|host|release|bb[_:]trial.*")
LONGEST_LABEL_NAME = 200


@dataclass(frozen=True, slots=True)
class CallerKey:
    """Limits and caches compare keys, so they go by client. A trial draws a request's arm from the key's text.

    A gateway has few clients, too few to split, so that text is the end user's id or else the request's.
    """

    client: bytes
    drawn_by: str = field(compare=False)

    def __str__(self) -> str:
        return self.drawn_by


def call_options(
    request: ModelRequest, headers: Mapping[bytes, bytes], client: GatewayClient, request_id: str
) -> dict[str, Any]:
    options = {
        "request_id": request_id,
        "key": CallerKey(client.key_digest, request.user.decode(errors="replace") or request_id),
        "tokens": request.estimated_tokens,
        "priority": client.priority,
    }
    labels = _labels(given) if (given := headers.get(b"x-breakerboard-labels")) else {}
    if client.name:
        labels["client"] = client.name
    if labels:
        options["labels"] = labels
    if deadline := headers.get(b"x-breakerboard-deadline-ms"):
        options["deadline_ms"] = _deadline_ms(deadline)
    if trace := _TRACEPARENT.match(headers.get(b"traceparent", b"")):
        options["trace_id"] = trace[1].decode()
    return options


def _labels(header: bytes) -> dict[str, str]:
    """As in the SDK, an odd label costs only itself."""
    pairs = (each.partition("=") for each in header.decode(errors="replace").split(","))
    labels = {unquote(name).strip(): unquote(value).strip() for name, _, value in pairs}
    return {name: value for name, value in labels.items() if _is_for_clients(name)}


def _is_for_clients(name: str) -> bool:
    """The SDK tidies a name that is long or unprintable, which could make it one of Breakerboard's own."""
    return name.isprintable() and len(name) <= LONGEST_LABEL_NAME and not _OWN_LABEL.fullmatch(name)


def _deadline_ms(header: bytes) -> float:
    try:
        deadline_ms = float(header)
    except ValueError:
        deadline_ms = math.nan
    if not math.isfinite(deadline_ms):
        raise ErrorReply(400, "invalid_header", "x-breakerboard-deadline-ms must be a number, such as 2000.")
    return deadline_ms
