"""Checks the records and scores that the app makes itself, by the rules that the server will apply."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec

from breakerboard._errors import label
from breakerboard._numbers import plain_number
from breakerboard._protocol.records import Record, Score, tidied


def own_record(fields: Mapping[str, Any]) -> Record:
    """Raises, naming the field, if the server would not take it."""
    given = {name: value for name, value in fields.items() if not (isinstance(value, str) and not value)}
    return msgspec.convert(tidied(msgspec.to_builtins(_plain_numbers(given), enc_hook=_plain)), Record)


def score(service: str, request_id: object, name: str, value: Any) -> Score:
    """Raises unless `value` is a finite number."""
    if isinstance(value, str | bytes):
        raise TypeError("a score must be a number, not text")
    return msgspec.convert({"service": service, "request_id": request_id, "name": name, "value": float(value)}, Score)


def _plain_numbers(value: Any) -> Any:
    """msgspec would make text of a Decimal."""
    if isinstance(value, dict):
        return {name: _plain_numbers(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain_numbers(each) for each in value]
    return value if isinstance(value, str) else plain_number(value)


def _plain(value: Any) -> Any:
    if isinstance(value, BaseException):
        return label(value)
    if hasattr(value, "item"):  # A numpy number.
        return value.item()
    raise TypeError(f"a {type(value).__name__} cannot go into a record")
