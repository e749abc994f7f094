"""Checks on what the app passes at construction. Each error says the fix."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import httpx

from breakerboard._numbers import plain_number
from breakerboard._protocol.fields import NAME_PATTERN
from breakerboard._protocol.tunables import TUNABLES

T = TypeVar("T")
ErrorTest = Callable[[Exception], object] | type[Exception] | tuple[type[Exception], ...]


def is_name(value: object) -> bool:
    return isinstance(value, str) and bool(NAME_PATTERN.fullmatch(value)) and not value.isspace()


def name(what: str, value: object) -> None:
    if not is_name(value):
        raise ValueError(f"{what} must be text of 1 to 200 characters with no control characters, not {value!r:.60}")


def url(what: str, value: object, example: str) -> None:
    try:
        parts = httpx.URL(value) if isinstance(value, str) else None
    except httpx.InvalidURL:
        parts = None
    if parts is None or parts.scheme not in ("http", "https") or not parts.host:
        raise ValueError(f"{what} must be an http or https address, such as {example}")


def setting(owner: str, tunable: str, value: object, *, called: str = "", optional: bool = False) -> None:
    """Hold a value in the code to the same bounds as a live change. `called` is its name in the constructor."""
    if value is None and optional:
        return
    if problem := TUNABLES[tunable].problem(plain_number(value)):
        raise ValueError(f"{owner}: {problem.replace(tunable, called or tunable)}, not {value!r}")


def number(owner: str, field: str, value: object, low: float, high: float, *, whole: bool = False) -> None:
    value = plain_number(value)
    if isinstance(value, bool) or not isinstance(value, int if whole else int | float) or not low <= value <= high:
        kind = "a whole number" if whole else "a number"
        raise ValueError(f"{owner}: {field} must be {kind} from {low:,.15g} to {high:,.15g}, not {value!r}")


def instance(owner: str, field: str, value: object, kind: type) -> None:
    if value is not None and not isinstance(value, kind):
        raise TypeError(f"{owner}: {field} must be a bb.{kind.__name__}(...), not {value!r:.60}")


def listed(owner: str, field: str, values: Iterable[T], kind: type) -> tuple[T, ...]:
    items = tuple(values) if isinstance(values, Iterable) else None
    if items is None or not all(isinstance(item, kind) for item in items):
        raise TypeError(f"{owner}: {field} must be a list of bb.{kind.__name__}(...), not {values!r:.60}")
    return items


def distinct(owner: str, what: str, names: list[str]) -> None:
    for repeated in (each for each in names if names.count(each) > 1):
        raise ValueError(f"{owner}: two {what} are named {repeated!r}; rename one")


def function(owner: str, field: str, value: object, *, plain: bool = False, required: bool = False) -> None:
    """`plain` is for quick tests that are called inline, where a coroutine would only ever count as true."""
    if value is None and not required:
        return
    if not callable(value):
        raise TypeError(f"{owner}: {field} must be a function, not {value!r:.60}; pass it without calling it")
    if plain and is_async(value):
        raise TypeError(f"{owner}: {field} must be a plain function; remove its `async`")


def error_test(owner: str, field: str, test: ErrorTest) -> Callable[[Exception], bool]:
    """One predicate from exception types or the app's own test. A test that itself raises says no.

    An exception group passes if it does so itself, or if all that it holds does.
    """
    if isinstance(test, type | tuple | list):
        types = (test,) if isinstance(test, type) else tuple(test)
        if not all(isinstance(each, type) and issubclass(each, Exception) for each in types):
            raise TypeError(f"{owner}: {field} must be exception types, or a function of the exception")
        return error_test(owner, field, lambda error: isinstance(error, types))
    function(owner, field, test, plain=True, required=True)

    def matches(error: Exception) -> bool:
        with suppress(Exception):
            if test(error):
                return True
        return isinstance(error, ExceptionGroup) and all(map(matches, error.exceptions))

    return matches


def is_async(value: object) -> bool:
    return inspect.iscoroutinefunction(value) or inspect.iscoroutinefunction(type(value).__call__)
