"""Turns one TOML table into a dataclass, with errors that name the place and the fix."""

import dataclasses
import difflib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import msgspec

from gateway.config.places import POLICY_KEYS, keys_of, move_for

T = TypeVar("T")

_IN_WORDS: dict[object, str] = {
    str: "text in quotes",
    float: "a number",
    int: "a whole number",
    bool: "true or false",
    dict[str, str]: 'a table of text, such as { name = "value" }',
}


class GatewayConfigError(Exception):
    """The gateway cannot start. The text says why, and holds no key."""


@contextmanager
def at(place: str) -> Iterator[None]:
    """Puts the place in front of what is wrong there. The SDK's own checks raise ValueError and TypeError."""
    try:
        yield
    except (GatewayConfigError, ValueError, TypeError) as error:
        raise GatewayConfigError(f"{place}: {error}") from None


def entries(table: dict[str, Any], key: str, header: str, called: str) -> list[tuple[str, dict[str, Any]]]:
    """The tables under `[[header]]`, each with its place: by name if it has one, else by number."""
    found = table.get(key, [])
    if not isinstance(found, list) or not all(isinstance(each, dict) for each in found):
        raise GatewayConfigError(f"write each {called} under [[{header}]], with double brackets")
    return [
        (f"{called} {each['name']!r}" if isinstance(each.get("name"), str) else f"[[{header}]] number {number}", each)
        for number, each in enumerate(found, 1)
    ]


def filled(kind: type[T], table: dict[str, Any], **made: object) -> T:
    """`made` has the fields that the caller has already built from their own tables."""
    refuse_unknown(table, keys_of(kind))
    types, given = get_type_hints(kind), table | made
    for each in dataclasses.fields(kind):  # type: ignore[arg-type]
        if each.name not in given and each.default is each.default_factory is dataclasses.MISSING:
            raise GatewayConfigError(f"{each.name} is missing; add it, as {_in_words(types[each.name])}")
    return kind(**{key: _checked(key, value, types[key]) for key, value in table.items() if key not in made} | made)


def policy(kind: type[T], table: dict[str, Any], key: str, **defaults: object) -> T | None:
    """One of the SDK's settings objects, from the table under `key`. The SDK checks its values."""
    if key not in table:
        return None
    with at(key):
        if not isinstance(table[key], dict):
            raise GatewayConfigError(f"it must be a table, as in {key} = {{ {POLICY_KEYS[key][0]} = ... }}")
        refuse_unknown(table[key], POLICY_KEYS[key])
        return kind(**defaults | table[key])


def refuse_unknown(table: dict[str, Any], known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            move = move_for(key)
            close = difflib.get_close_matches(key, known, n=1, cutoff=0.75 if move else 0.6)
            if move:
                other = f", or did you mean {close[0]}?" if close else ""
                raise GatewayConfigError(f"{key} does not belong here; {move}{other}")
            fix = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(known)}"
            raise GatewayConfigError(f"there is no key {key!r}; {fix}")


def _checked(key: str, value: object, kind: Any) -> Any:
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError:
        raise GatewayConfigError(f"{key} must be {_in_words(kind)}") from None
    return value


def _in_words(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return " or ".join(f'"{each}"' for each in get_args(kind))
    return _IN_WORDS.get(kind) or _in_words(get_args(kind)[0])
