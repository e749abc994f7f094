"""OTLP's two encodings: binary protobuf, and JSON."""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Iterable
from typing import Any, TypeVar

from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from collectors.push.bodies import TooLarge, Unreadable, check_nesting, too_many_bytes, unpacked
from model import limits

PROTOBUF = "application/x-protobuf"
JSON = "application/json"
COMPRESSIONS = ("identity", "gzip", "deflate")
# Spans or log records in one export, and all its attributes and other parts together.
MOST_ITEMS = 50_000
_MOST_PARTS = 1_000_000
# An attribute that holds a map takes four levels for each of its own.
_NESTING = 100
_ID_KEYS = ("traceId", "spanId", "parentSpanId", "trace_id", "span_id", "parent_span_id")
_SCALARS = ("string_value", "bool_value", "int_value", "double_value")

Export = TypeVar("Export", bound=Message)
Attributes = dict[str, str | bool | int | float]


def decode(body: bytes, media_type: str, compression: str, kind: type[Export]) -> Export:
    """Raises `Unreadable` or `TooLarge`."""
    body = _inflated(body) if compression == "deflate" else unpacked(body)
    export = kind()
    try:
        if media_type == PROTOBUF:
            export.ParseFromString(body)
        elif body.strip():
            json_format.ParseDict(_json_object(body), export, ignore_unknown_fields=True)
    except (DecodeError, json_format.ParseError, ValueError, TypeError, OverflowError) as error:
        # The parser's own message can quote a value, which could be a prompt; it goes back only to its sender.
        raise Unreadable(f"the body is not an OTLP {kind.DESCRIPTOR.name} in {media_type}: {error!s:.300}") from None
    return export


def encode(message: Message, media_type: str) -> bytes:
    if media_type == PROTOBUF:
        return message.SerializeToString()
    return json_format.MessageToJson(message, indent=None).encode()


def check_count(counts: Iterable[int], what: str) -> None:
    if sum(counts) > MOST_ITEMS:
        raise TooLarge(f"an export holds at most {MOST_ITEMS:,} {what}; send smaller batches")


def scalars(attributes: Iterable[KeyValue]) -> Attributes:
    """Lists, maps, bytes and empty text are left out."""
    return {
        each.key: value
        for each in attributes
        if (kind := each.value.WhichOneof("value")) in _SCALARS and (value := getattr(each.value, kind)) != ""
    }


def hex_id(raw: bytes, size: int) -> str | None:
    """An id of another size, or of zeros only, stands for none."""
    return raw.hex() if len(raw) == size and any(raw) else None


def _json_object(body: bytes) -> dict[str, Any]:
    check_nesting(body, _NESTING)
    parts = 0

    def with_ids_in_base64(part: dict[str, Any]) -> dict[str, Any]:
        """OTLP writes ids in hex, where protobuf's JSON has base64."""
        nonlocal parts
        if (parts := parts + 1) > _MOST_PARTS:
            raise TooLarge(f"an export in JSON holds at most {_MOST_PARTS:,} objects; send smaller batches")
        for key in _ID_KEYS:
            if isinstance(written := part.get(key), str):
                try:
                    part[key] = base64.b64encode(bytes.fromhex(written)).decode()
                except ValueError:
                    del part[key]  # which costs only this span
        return part

    whole = json.loads(body, object_hook=with_ids_in_base64)
    if not isinstance(whole, dict):
        raise ValueError("it must be one JSON object")
    return whole


def _inflated(body: bytes) -> bytes:
    stream = zlib.decompressobj()
    try:
        plain = stream.decompress(body, limits.BODY_BYTES + 1)
    except zlib.error as error:
        raise Unreadable(f"the deflated body is damaged: {error}") from None
    if len(plain) > limits.BODY_BYTES:
        raise too_many_bytes()
    if not stream.eof:
        raise Unreadable("the deflated body is cut short")
    return plain
