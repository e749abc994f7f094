"""Which keys each table of the config file takes, and so where a misplaced one belongs."""

import dataclasses
from typing import Any

import breakerboard as bb
from gateway.config.schema import CachePathConfig, ClientConfig, GatewayConfig, ModelConfig, ProviderPathConfig


def keys_of(kind: Any) -> list[str]:
    return [each.name for each in dataclasses.fields(kind) if each.metadata.get("is_key", True)]


POLICY_KEYS = {
    "limits": keys_of(bb.Limits),
    "load": ["high_at", "critical_at", "leave_ratio", "high_path", "critical_path"],
    "retry": ["max_retries", "base_s", "factor", "cap_s", "budget"],
    "breaker": keys_of(bb.BreakerSettings),
    "cache": ["max_age_s", "max_entries", "scope"],
}
_PLACES = {
    "to [[models]], above its first [[models.paths]]": keys_of(ModelConfig),
    "to a provider's [[models.paths]]": keys_of(ProviderPathConfig),
    "to a [[models.paths]] of its own": keys_of(CachePathConfig),
    "to [[clients]]": keys_of(ClientConfig),
    "to the top of the file, above every table": keys_of(GatewayConfig),
    **{f"into {name} = {{ ... }}": keys for name, keys in POLICY_KEYS.items()},
}


def move_for(key: str) -> str | None:
    """What to do with a key that some other table takes."""
    if key == "paths":
        return "write each path under [[models.paths]]"
    return next((f"move it {place}" for place, keys in _PLACES.items() if key in keys), None)
