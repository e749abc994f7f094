"""A service's live settings: the values in its code, under those of the server's config."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, Literal, TypeVar

from breakerboard._concurrency.clock import Clock
from breakerboard._concurrency.fork import ForkAware
from breakerboard._numbers import plain_number
from breakerboard._protocol.live_config import LiveConfig, LiveTrial
from breakerboard._protocol.reports import DeclaredSetting, RefusedSetting, Report
from breakerboard._protocol.tunables import PER_REQUEST, TUNABLES, SettingKey
from breakerboard._trial import RunningTrial

V = TypeVar("V")
ConfigSource = Literal["server", "disk", "code"]


class LiveValue(Generic[V]):
    """One setting of one target. `value` is everyone's, and `of` gives that of a request, which may be in a trial."""

    __slots__ = ("in_code", "on_raise", "value")

    def __init__(self, value: V) -> None:
        self.value = self.in_code = value
        self.on_raise: list[Callable[[], None]] = []

    def of(self, trial: RunningTrial | None) -> V:
        return self.value if trial is None or trial.setting is not self else trial.value


class LiveSettings(ForkAware):
    """Keeps each `LiveValue` up to date. There is no timer: whoever is about to read one calls `refresh` first."""

    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self._clock = clock
        self._values: dict[SettingKey, LiveValue[Any]] = {}
        self._wanted: dict[SettingKey, list[tuple[Any, float]]] = {}
        self._held: dict[SettingKey, object] = {}
        self._refused: tuple[RefusedSetting, ...] = ()
        self._unread: tuple[SettingKey, ...] = ()
        self._wanted_trial: tuple[LiveTrial, float] | None = None
        self.trial: RunningTrial | None = None
        self.version = 0
        self.fingerprint: str | None = None
        self.source: ConfigSource = "code"
        self.next_expiry = math.inf

    def declare(self, name: str, target: str, value: V) -> LiveValue[V]:
        with self._lock:
            if (name, target) not in self._values:
                self._values[name, target] = LiveValue(plain_number(value))
                if (name, target) in self._wanted or self._wanted_trial:
                    self._resolve()
            return self._values[name, target]

    def withdraw(self, target: str, keep: tuple[str, ...]) -> None:
        """Stop offering a target's other settings, which nothing would read."""
        with self._lock:
            self._values = {key: setting for key, setting in self._values.items() if key[1] != target or key[0] in keep}

    def leave_to_app(self, target: str, names: tuple[str, ...]) -> None:
        """Offer only these of the target's settings. They take effect only if the app reads them."""
        self.withdraw(target, keep=names)
        self._unread += tuple((name, target) for name in names)

    def note_read(self, name: str, target: str) -> None:
        if (name, target) in self._unread:
            with self._lock:
                self._unread = tuple(key for key in self._unread if key != (name, target))

    def take(self, config: LiveConfig, source: ConfigSource) -> None:
        now = self._clock.now()
        with self._lock:
            self._wanted = {
                (setting.name, setting.target): [
                    (each.value, math.inf if each.ttl_s is None else now + each.ttl_s) for each in setting.values
                ]
                for setting in config.settings
            }
            self._wanted_trial = (config.trial, now + config.trial.ttl_s) if config.trial else None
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
        key, value = (name, target), plain_number(value)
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

    def describe(self) -> Report:
        """The instance's report, with only its config filled in."""
        with self._lock:
            declared = tuple(DeclaredSetting(*key, setting.in_code) for key, setting in self._values.items())
            return Report(
                config_version=self.version,
                fingerprint=self.fingerprint,
                refused=self._refused,
                settings=declared,
                unread=self._unread,
            )

    def _resolve(self) -> None:
        now, next_expiry, live, refused = self._clock.now(), math.inf, {}, []
        for key, values in self._wanted.items():
            value, ends = next(((value, ends) for value, ends in values if ends > now), (None, math.inf))
            next_expiry = min(next_expiry, ends)
            if value is not None and (why := self._problem(key, value)):
                refused.append(RefusedSetting(*key, why))
            elif value is not None:
                live[key] = _typed(key[0], value)
        trial = None
        if self._wanted_trial and self._wanted_trial[1] > now:
            wanted, ends = self._wanted_trial
            key, next_expiry = (wanted.name, wanted.target), min(next_expiry, ends)
            if why := self._problem(key, wanted.value):
                refused.append(RefusedSetting(*key, why))
            elif wanted.name in PER_REQUEST:
                setting = self._values[key]
                value = setting.in_code if wanted.value is None else _typed(wanted.name, wanted.value)
                trial = RunningTrial(wanted, setting, value, self.trial)
        # Before the values, or a request of a trial that was just promoted would run its value as a control.
        self.trial = trial
        for key, setting in self._values.items():
            before, setting.value = setting.value, self._held.get(key, live.get(key, setting.in_code))
            if setting.on_raise and (setting.value or math.inf) > (before or math.inf):
                for react in setting.on_raise:
                    react()
        self._refused, self.next_expiry = tuple(refused), next_expiry

    def _problem(self, key: SettingKey, value: object) -> str | None:
        name, target = key
        if name not in TUNABLES:
            return f"this instance's SDK has no setting {name}"
        if key in self._values:
            return None if value is None else TUNABLES[name].problem(value)
        scope = TUNABLES[name].scope
        if target and not any(target == known for _, known in self._values):
            return f"this instance has no {scope} {target}"
        return f"{name} does not apply to {target or 'the service'} in this instance's code"


def _typed(name: str, value: Any) -> Any:
    return int(value) if TUNABLES[name].whole else value
