"""The tables of the config file. A field is a key of the file, unless it is one that reading fills in."""

from dataclasses import dataclass, field
from typing import Literal

import breakerboard as bb

ModelKind = Literal["chat", "embeddings"]

# Marks a field that comes from the environment.
NOT_A_KEY = {"is_key": False}


@dataclass(frozen=True, kw_only=True)
class ProviderPathConfig:
    name: str
    base_url: str
    model: str
    deadline_ms: float
    api_key_env: str | None = None
    api_key_header: str | None = None
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    stall_ms: float | None = None
    hedge_after_ms: float | None = None
    hedge: Literal["prefer", "race"] = "prefer"
    finish_rate: float = 0
    shadow_rate: float = 0
    stream_usage: bool = True
    vector_space: str | None = None
    retry: bb.Retry | None = None
    breaker: bb.BreakerSettings | None = None
    api_key: str | None = field(default=None, repr=False, metadata=NOT_A_KEY)
    proxy: str | None = field(default=None, repr=False, metadata=NOT_A_KEY)


@dataclass(frozen=True, kw_only=True)
class CachePathConfig:
    name: str
    cache: bb.Cache
    deadline_ms: float = 1000


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    name: str
    paths: tuple[ProviderPathConfig | CachePathConfig, ...]
    service: str | None = None
    kind: ModelKind | None = None
    budget_ms: float | None = None
    hedge_budget: float = 0.1
    labels: dict[str, str] = field(default_factory=dict)
    limits: bb.Limits | None = None
    load: bb.Load | None = None

    @property
    def providers(self) -> list[ProviderPathConfig]:
        return [path for path in self.paths if isinstance(path, ProviderPathConfig)]

    def can_embed(self, path: ProviderPathConfig) -> bool:
        """Whether its vectors can be compared with those of the first provider."""
        first = self.providers[0]
        return path is first or (path.vector_space is not None and path.vector_space == first.vector_space)


@dataclass(frozen=True, kw_only=True)
class ClientConfig:
    name: str
    key_env: str
    priority: Literal["normal", "high"] = "normal"
    key: str = field(default="", repr=False, metadata=NOT_A_KEY)


@dataclass(frozen=True, kw_only=True)
class GatewayConfig:
    models: tuple[ModelConfig, ...]
    clients: tuple[ClientConfig, ...] = ()
    max_body_mb: float = 20
    drain_s: int = 25
