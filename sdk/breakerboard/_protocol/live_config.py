"""The config that an instance polls for, and keeps on disk. docs/protocol.md explains the fields."""

from __future__ import annotations

from typing import Any

from msgspec import UNSET, Struct, UnsetType


class TimedValue(Struct):
    # Any, so that a value of a kind that a newer server has is refused alone, and not the whole config with it.
    value: Any = None
    ttl_s: float | None = None


class LiveSetting(Struct):
    name: str
    target: str = ""
    values: list[TimedValue] = []


class LiveTrial(Struct):
    version: int
    name: str
    target: str
    value: Any
    share: float
    salt: str
    ttl_s: float


class LiveConfig(Struct):
    version: int
    fingerprint: str
    settings: list[LiveSetting] = []
    # Apart from the settings, so that an SDK that knows no trials cannot take its value for everyone's.
    trial: LiveTrial | UnsetType = UNSET
