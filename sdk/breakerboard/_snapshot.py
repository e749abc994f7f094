"""Keeps a value as it was, while code that may change it has the value itself."""

from __future__ import annotations

import copy
from collections import deque
from dataclasses import fields, is_dataclass
from typing import Any

from msgspec import Struct

# More than this is taken for something that the value only refers to, such as an index, and is shared.
MOST_ITEMS = 10_000
IMMUTABLE = frozenset({str, bytes, int, float, bool, type(None)})
_CONTAINERS = (dict, list, tuple, set, deque, bytearray)


class ValueSnapshot:
    __slots__ = ("_as_it_was", "_value")

    def __init__(self, value: Any) -> None:
        self._value = value
        self._as_it_was = copied(value)

    def restored(self, *, is_in_use: bool) -> Any:
        """The value itself, unless it has changed or other code may yet change it."""
        try:
            if not is_in_use and (self._value == self._as_it_was) is True:
                return self._value
        except Exception:  # Arrays have no single truth value.
            pass
        return copied(self._as_it_was)


def copied(value: Any) -> Any:
    """With containers, dataclasses, and pydantic and msgspec models copied to any depth. Other objects are shared.

    `copy.deepcopy` is slower, and would also copy a client or fail on a lock that the value holds.
    """
    try:
        return _copy(value, {})
    except Exception:  # Nested too deep, changed by another thread meanwhile, or of a class that refuses.
        return value


def _copy(value: Any, seen: dict[int, Any]) -> Any:
    kind = type(value)
    if kind in IMMUTABLE:
        return value
    if (address := id(value)) in seen:
        return seen[address]
    is_plain = kind is dict or kind is list
    if not (is_plain or isinstance(value, _CONTAINERS)):
        return _copy_model(value, seen) if len(seen) <= MOST_ITEMS else value
    if len(value) > MOST_ITEMS or len(seen) > MOST_ITEMS:
        return value
    if not is_plain and isinstance(value, tuple):
        return _copy_tuple(value, seen)
    seen[address] = new = value.copy() if is_plain else copy.copy(value)
    if isinstance(value, dict):
        for key, item in value.items():
            if type(item) not in IMMUTABLE:
                new[key] = _copy(item, seen)
    elif not isinstance(value, set) and not IMMUTABLE.issuperset(map(type, value)):
        for position, item in enumerate(value):
            new[position] = _copy(item, seen)
    return new


def _copy_tuple(value: tuple[Any, ...], seen: dict[int, Any]) -> Any:
    items, kind = [_copy(each, seen) for each in value], type(value)
    return value if all(a is b for a, b in zip(items, value, strict=True)) else getattr(kind, "_make", kind)(items)


def _copy_model(value: Any, seen: dict[int, Any]) -> Any:
    if hasattr(type(value), "__pydantic_fields_set__"):
        seen[id(value)] = new = copy.copy(value)
        for attributes in (vars(new), new.__pydantic_extra__ or {}):
            attributes.update({name: _copy(item, seen) for name, item in attributes.items()})
        return new
    # One that is equal only to itself is a thing with a state, such as a session, and no copy could stand in for it.
    if isinstance(value, Struct) and value.__struct_config__.eq:
        return type(value)(**{name: _copy(getattr(value, name), seen) for name in value.__struct_fields__})
    if not is_dataclass(value) or isinstance(value, type) or type(value).__eq__ is object.__eq__:
        return value
    seen[id(value)] = new = copy.copy(value)
    for field in fields(value):
        object.__setattr__(new, field.name, _copy(getattr(value, field.name), seen))
    return new
