"""Which of a target's switches the server holds, and what to do to make them match the overrides."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct


class SavedValue(Struct, frozen=True):
    found: str
    # Noted before each write, so after a crash the switch may be at any of these.
    written: tuple[str, ...]


class SavedValues(Struct, frozen=True):
    switches: dict[str, SavedValue] = {}
    # For each breaker, the fingerprint of the last Auto that was carried out.
    autos: dict[str, str] = {}


def plan(
    held: Mapping[str, SavedValue], actual: Mapping[str, str], wanted: Mapping[str, str], neutral: str
) -> tuple[dict[str, SavedValue], dict[str, str]]:
    """The holds to store, and then the switches to set. A hold is kept until its switch is seen to be back."""
    holds, writes = {}, {}
    for key in {**held, **wanted}:
        value, hold = actual.get(key, neutral), held.get(key)
        # Anything else was put there by a restart or a person. That is then the value to leave, or go back to.
        ours = hold if hold and value in hold.written else None
        if key in wanted:
            found, written = (ours.found, ours.written) if ours else (value, ())
            holds[key] = SavedValue(found, tuple(dict.fromkeys((*written, wanted[key]))))
            goal = wanted[key]
        elif ours and value != ours.found:
            holds[key], goal = ours, ours.found
        else:
            continue
        if value != goal:
            writes[key] = goal
    return holds, writes
