"""A service's live settings: the values in its code, under those of the server's config."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, Literal, TypeVar

from msgspec import Struct

from breakerboard._concurrency.clock import Clock
from breakerboard._concurrency.fork import ForkAware
from breakerboard._protocol.tunables import TUNABLES

V = TypeVar("V")
ConfigSource = Literal["server", "disk", "code"]
Key = tuple[str, str]


class TimedValue(Struct):
    value: Any = None
    ttl_s: float | None = None


class LiveSetting(Struct):
    name: str
    target: str = ""
    values: list[TimedValue] = []


class LiveConfig(Struct):
    version: int
    fingerprint: str
    settings: list[LiveSetting] = []


class LiveValue(Generic[V]):
    """One setting of one target. A request just reads `value`."""

    __slots__ = ("in_code", "on_raise", "value")

    def __init__(self, value: V) -> None:
        self.value = self.in_code = value
        self.on_raise: list[Callable[[], None]] = []


class LiveSettings(ForkAware):
    """Turns the dials. There is no timer: whoever is about to read them calls `refresh` first."""

    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self._clock = clock
        self._dials: dict[Key, LiveValue[Any]] = {}
        self._wanted: dict[Key, list[tuple[Any, float]]] = {}
        self._held: dict[Key, object] = {}
        self._refused: list[dict[str, str]] = []
        self.version = 0
        self.fingerprint: str | None = None
        self.source: ConfigSource = "code"
        self.next_expiry = math.inf

    def declare(self, name: str, target: str, value: V) -> LiveValue[V]:
        with self._lock:
            if (name, target) not in self._dials:
                self._dials[name, target] = LiveValue(value)
                if (name, target) in self._wanted:
                    self._resolve()
            return self._dials[name, target]

    def withdraw(self, target: str, keep: tuple[str, ...]) -> None:
        """Stop offering a target's other settings, which nothing would read."""
        with self._lock:
            self._dials = {key: dial for key, dial in self._dials.items() if key[1] != target or key[0] in keep}

    def take(self, config: LiveConfig, source: ConfigSource) -> None:
        now = self._clock.now()
        with self._lock:
            self._wanted = {
                (setting.name, setting.target): [
                    (each.value, math.inf if each.ttl_s is None else now + each.ttl_s) for each in setting.values
                ]
                for setting in config.settings
            }
            self._resolve()
            # Last, so that whoever sees the new version also sees its values.
            self.fingerprint, self.source, self.version = config.fingerprint, source, config.version

    def refresh(self) -> None:
        if self._clock.now() >= self.next_expiry:
            with self._lock:
                self._resolve()

    @contextmanager
    def holding(self, name: str, target: str, value: object) -> Iterator[None]:
        """Keep one setting at `value`, whatever the code and the server say."""
        key = (name, target)
        if why := self._problem(key, value):
            raise ValueError(why)
        with self._lock:
            before, self._held = self._held, {**self._held, key: value}
            self._resolve()
        try:
            yield
        finally:
            with self._lock:
                self._held = before
                self._resolve()

    def describe(self) -> dict[str, Any]:
        """This part of the instance's report."""
        with self._lock:
            return {
                "config_version": self.version,
                "fingerprint": self.fingerprint,
                "refused": self._refused,
                "settings": [
                    {"name": name, "target": target, "value": dial.in_code}
                    for (name, target), dial in self._dials.items()
                ],
            }

    def _resolve(self) -> None:
        now, next_expiry, live, refused = self._clock.now(), math.inf, {}, []
        for key, values in self._wanted.items():
            value, ends = next(((value, ends) for value, ends in values if ends > now), (None, math.inf))
            next_expiry = min(next_expiry, ends)
            if value is not None and (why := self._problem(key, value)):
                refused.append({"name": key[0], "target": key[1], "why": why})
            elif value is not None:
                live[key] = int(value) if TUNABLES[key[0]].whole else value
        for key, dial in self._dials.items():
            before, dial.value = dial.value, self._held.get(key, live.get(key, dial.in_code))
            if dial.on_raise and (dial.value or math.inf) > (before or math.inf):
                for react in dial.on_raise:
                    react()
        self._refused, self.next_expiry = refused, next_expiry

    def _problem(self, key: Key, value: object) -> str | None:
        name, target = key
        if name not in TUNABLES:
            return f"this instance's SDK has no setting {name}"
        if key in self._dials:
            return None if value is None else TUNABLES[name].problem(value)
        scope = TUNABLES[name].scope
        if target and not any(target == known for _, known in self._dials):
            return f"this instance has no {scope} {target}"
        return f"{name} does not apply to {target or 'the service'} in this instance's code"
