"""A client's request as the paths get it. Its fields stay undecoded, so each reaches the provider byte for byte."""

import json
import re
from contextlib import suppress
from typing import Annotated, Any

import msgspec

from gateway.config.schema import ModelKind

ROUTES: dict[ModelKind, str] = {"chat": "chat/completions", "embeddings": "embeddings"}

BYTES_A_TOKEN = 4
USUAL_OUTPUT_TOKENS = 500
ATTACHMENT_TOKENS = 1000
# Images, audio and files, whose length says nothing of their tokens.
_ATTACHMENTS = [re.compile(start + rb'[^"]{4000,}') for start in (b";base64,", b'"data": ?"(?!data:)')]

_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_READ: dict[str, tuple[Any, str]] = {
    "model": (str, "the name of a model"),
    "stream": (bool | None, "true or false"),
    "stream_options": (dict[str, msgspec.Raw] | None, "an object"),
}
_DECODERS = {name: msgspec.json.Decoder(kind).decode for name, (kind, _) in _READ.items()}
_count = msgspec.json.Decoder(Annotated[int, msgspec.Meta(gt=0, lt=10**9)]).decode


class MalformedRequest(Exception):
    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class ModelRequest:
    """All the paths of a request share it. They change only `asked_waits_s`, each provider's Retry-After by path."""

    __slots__ = ("_fields", "_stream_options", "asked_waits_s", "estimated_tokens", "kind", "model", "streams")

    def __init__(self, kind: ModelKind, body: bytes) -> None:
        try:
            self._fields = _fields_of(body)
        except (ValueError, RecursionError) as error:
            raise MalformedRequest(f"The body must be a JSON object: {error}.") from None
        self.kind = kind
        self.asked_waits_s: dict[str, float] = {}
        self.model: str = self._read("model")
        self.streams = kind == "chat" and bool(self._read("stream"))
        self._stream_options: dict[str, msgspec.Raw] = (self._read("stream_options") if self.streams else None) or {}
        self.estimated_tokens = _input_tokens(body) + (self._most_output_tokens() if kind == "chat" else 0)

    @property
    def wants_usage(self) -> bool:
        return bytes(self._stream_options.get("include_usage", b"")) == b"true"

    @property
    def user(self) -> bytes:
        """Whom the app says that it is asking for, or nothing."""
        named = (bytes(self._fields.get(name, b"null")) for name in ("safety_identifier", "user"))
        return next((each for each in named if each not in (b"null", b'""')), b"")

    def question(self) -> object:
        """What must be the same for a cached answer to be given. The cache sorts keys, and keeps streams apart."""
        return self.kind, {name: _decoded(value) for name, value in self._fields.items() if name != "stream"}

    def body_for(self, model: str, *, add_usage: bool) -> bytes:
        fields: dict[str, object] = {**self._fields, "model": model}
        if add_usage:
            fields["stream_options"] = {**self._stream_options, "include_usage": True}
        return msgspec.json.encode(fields)

    def _read(self, name: str) -> Any:
        try:
            return _DECODERS[name](self._fields.get(name, b"null"))
        except ValueError:
            raise MalformedRequest(f"'{name}' must be {_READ[name][1]}.", name) from None

    def _most_output_tokens(self) -> int:
        for name in ("max_completion_tokens", "max_tokens"):
            if name in self._fields:
                # An odd value is for the provider to judge.
                with suppress(ValueError):
                    return int(_count(self._fields[name]))
        return USUAL_OUTPUT_TOKENS


def _fields_of(body: bytes) -> dict[str, msgspec.Raw]:
    try:
        return _split(body)
    except msgspec.ValidationError:
        raise
    except ValueError:
        # JavaScript writes half of a surrogate pair for text that was cut inside an emoji, and msgspec refuses that.
        if not isinstance(fields := json.loads(body), dict):
            raise
        return {
            name.encode().decode(): msgspec.Raw(json.dumps(value, allow_nan=False)) for name, value in fields.items()
        }


def _decoded(value: msgspec.Raw) -> object:
    try:
        return msgspec.json.decode(value)
    except (ValueError, RecursionError):
        return value


def _input_tokens(body: bytes) -> int:
    attachments = [found.end() - found.start() for pattern in _ATTACHMENTS for found in pattern.finditer(body)]
    return max(len(body) - sum(attachments), 0) // BYTES_A_TOKEN + ATTACHMENT_TOKENS * len(attachments)
