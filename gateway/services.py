"""Makes an SDK service of each model in the config."""

import dataclasses
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import breakerboard as bb
from gateway.config.schema import CachePathConfig, GatewayConfig, ModelConfig, ProviderPathConfig
from gateway.config.tables import at
from gateway.model_request import ModelRequest

ModelService = bb.Service[ModelRequest, Any]
MakeFunction = Callable[[str, ProviderPathConfig], Callable[[ModelRequest], Any]]


def service_of(model: ModelConfig, make_function: MakeFunction, *, url: str | None = None) -> ModelService:
    """It waits up to half a second for Breakerboard's config."""
    paths = [
        _cache(path) if isinstance(path, CachePathConfig) else _provider(model, path, make_function)
        for path in model.paths
    ]
    return bb.Service(
        model.service or model.name,
        paths,
        budget_ms=model.budget_ms,
        hedge_budget=model.hedge_budget,
        labels=model.labels,
        limits=model.limits,
        load=model.load,
        passthrough=bb.is_caller_error,
        url=url,
    )


def check_services(config: GatewayConfig) -> None:
    """Has the SDK judge the values, with no connection to anything."""
    for model in config.models:
        with at(f"model {model.name!r}"):
            service_of(model, lambda *_: repr, url="")


def _provider(model: ModelConfig, path: ProviderPathConfig, make_function: MakeFunction) -> bb.Path[ModelRequest, Any]:
    return bb.Path(
        path.name,
        make_function(model.name, path),
        deadline_ms=path.deadline_ms,
        stall_ms=path.stall_ms,
        hedge_after_ms=path.hedge_after_ms,
        hedge=path.hedge,
        retry=path.retry,
        breaker=path.breaker,
        finish_rate=path.finish_rate,
        shadow_rate=path.shadow_rate,
        commit_on=None if model.kind == "embeddings" else attrgetter("commits"),
        when=None if model.can_embed(path) else _is_chat,
    )


def _cache(path: CachePathConfig) -> bb.Path[ModelRequest, Any]:
    cache = dataclasses.replace(path.cache, question=ModelRequest.question)
    return bb.Path(path.name, cache, deadline_ms=path.deadline_ms)


def _is_chat(request: ModelRequest) -> bool:
    return request.kind == "chat"
