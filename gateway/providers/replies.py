"""Reads the little that the gateway must know of a completion, a chunk or a list of embeddings."""

import json
import re
from typing import Any

import msgspec

import breakerboard as bb
from gateway.providers.errors import UnreadableReply

# The request's own doing. Another model would do no better, and the breaker is not to blame.
_GOOD_REASONS_FOR_NOTHING = ("length", "content_filter")
# LiteLLM repeats the reasoning in provider_specific_fields.
_NOT_AN_ANSWER = ("role", "reasoning", "thinking", "provider_specific_fields")
_FILLED_LIST = re.compile(rb"\[\s*[^\s\]]")


class ReplyOutline(msgspec.Struct):
    id: Any = None
    model: Any = None
    usage: Any = None
    error: Any = None
    object: Any = None
    choices: list[dict[str, Any]] | None = None
    # Left undecoded, since the vectors may be megabytes of numbers.
    data: msgspec.Raw = msgspec.Raw()

    @property
    def is_error(self) -> bool:
        return bool(self.error) or self.object == "error"

    @property
    def says_something(self) -> bool:
        """Whether it holds more than a role. A provider in trouble answers 200 with nothing in it."""
        return any(map(_says_something, self.choices or ())) or bool(_FILLED_LIST.match(self.data))

    @property
    def has_finish_reason(self) -> bool:
        return any(choice.get("finish_reason") for choice in self.choices or ())

    def report_usage(self, *, is_chunk: bool) -> None:
        if self.usage:
            kind = "chat.completion.chunk" if is_chunk else None
            said = {"id": self.id, "object": kind, "model": self.model, "usage": self.usage}
            bb.report_usage(said | {"data": ()} if self.data else said)


_decode = msgspec.json.Decoder(ReplyOutline).decode


def outline(content: bytes) -> ReplyOutline:
    try:
        try:
            return _decode(content)
        except ValueError:
            # Python's own decoder also takes the -Infinity of a logprob, and half of a surrogate pair.
            lenient = json.loads(content, parse_constant=str)
            return _decode(json.dumps(lenient, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        raise UnreadableReply("the reply is not a JSON object in OpenAI's form") from None


def _says_something(choice: dict[str, Any]) -> bool:
    """Reasoning is no answer, but it does begin a stream: apps show it, and it may last longer than any deadline."""
    part = choice.get("message") or choice.get("delta")
    left_out = "role" if "delta" in choice else _NOT_AN_ANSWER
    for name, value in part.items() if isinstance(part, dict) else ():
        if value and not name.startswith(left_out) and not (isinstance(value, str) and value.isspace()):
            return True
    return choice.get("finish_reason") in _GOOD_REASONS_FOR_NOTHING
