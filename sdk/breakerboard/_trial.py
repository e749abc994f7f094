"""A value that is being tried on a share of requests, and the draw that puts a request in one of its two arms."""

from __future__ import annotations

from collections.abc import Hashable
from hashlib import blake2b
from typing import Any

from breakerboard._concurrency.fork import random_source
from breakerboard._protocol.live_config import LiveTrial
from breakerboard._protocol.trials import ARM_LABEL, KEY_BUCKETS, KEYS_LABEL, arm_name


class RunningTrial:
    def __init__(self, wanted: LiveTrial, setting: object, value: Any, before: RunningTrial | None) -> None:
        """`setting` is the `LiveValue` that `value` stands in for."""
        self.version = wanted.version
        self.setting = setting
        self.value = value
        self._share = wanted.share
        self._salt = wanted.salt
        self._arms = {is_tried: arm_name(wanted.version, is_tried=is_tried) for is_tried in (False, True)}
        self.breakers: dict[str, Any] = before.breakers if before and before._salt == wanted.salt else {}
        """The trial arm's own, by name. They last while the trial is widened."""

    def assign(self, key: Hashable) -> tuple[bool, dict[str, str]]:
        """Whether the request gets the tried value, and its labels. A key has the same arm on every instance."""
        if key is None:
            is_tried = random_source.draw() < self._share
            return is_tried, {ARM_LABEL: self._arms[is_tried]}
        digest = blake2b(f"{self._salt}:{_text(key)}".encode(errors="replace"), digest_size=16).digest()
        is_tried = int.from_bytes(digest[:8]) / 2**64 < self._share
        arm = self._arms[is_tried]
        return is_tried, {ARM_LABEL: arm, KEYS_LABEL: f"{arm} {int.from_bytes(digest[8:]) % KEY_BUCKETS}"}


def _text(key: Hashable) -> str:
    try:
        return str(key)
    except Exception:
        return str(id(key))
