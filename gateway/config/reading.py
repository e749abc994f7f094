"""Reads the config file, and refuses whatever could not be served."""

import dataclasses
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from yarl import URL

import breakerboard as bb
from gateway.config.environment import key_from, proxy_to
from gateway.config.places import keys_of
from gateway.config.schema import CachePathConfig, ClientConfig, GatewayConfig, ModelConfig, ProviderPathConfig
from gateway.config.tables import GatewayConfigError, at, entries, filled, policy, refuse_unknown


def read_config(file: Path) -> GatewayConfig:
    with at(str(file)):
        try:
            table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise GatewayConfigError(f"{error.strerror}; give the gateway's config file with --config") from None
        refuse_unknown(table, keys_of(GatewayConfig))
        models, clients = [], []
        for place, entry in entries(table, "models", "models", "model"):
            with at(place):
                models.append(_model(entry))
        for place, entry in entries(table, "clients", "clients", "client"):
            with at(place):
                clients.append(_client(entry))
        config = filled(GatewayConfig, table, models=tuple(models), clients=tuple(clients))
        _check_whole(config)
        return config


def _check_whole(config: GatewayConfig) -> None:
    if not config.models:
        raise GatewayConfigError("there is no model; add a [[models]] table with a name, and its [[models.paths]]")
    _refuse_repeats("models are named", (model.name for model in config.models))
    _refuse_repeats("models have the service", (model.service or model.name for model in config.models))
    _refuse_repeats("clients are named", (client.name for client in config.clients))
    owners: dict[str, str] = {}
    for client in config.clients:
        if (owner := owners.setdefault(client.key, client.name)) != client.name:
            raise GatewayConfigError(f"the clients {owner!r} and {client.name!r} have the same key; give each its own")
    if not 0 < config.max_body_mb <= 1000:
        raise GatewayConfigError("max_body_mb must be more than 0 and at most 1,000")
    if not 0 <= config.drain_s <= 3600:
        raise GatewayConfigError("drain_s must be from 0 to 3,600")


def _model(table: dict[str, Any]) -> ModelConfig:
    paths = []
    for place, entry in entries(table, "paths", "models.paths", "path"):
        with at(place):
            paths.append(_cache_path(entry) if "cache" in entry else _provider_path(entry))
    limits, load = policy(bb.Limits, table, "limits"), policy(bb.Load, table, "load")
    model = filled(ModelConfig, table, paths=tuple(paths), limits=limits, load=load)
    if not model.providers:
        raise GatewayConfigError("it has no provider; add a [[models.paths]] table with a base_url")
    if load and any(level and level % 1 for level in (load.high_at, load.critical_at)):
        raise GatewayConfigError("load: high_at and critical_at count requests in flight; give whole numbers, as in 50")
    if "/" in (model.service or model.name):
        raise GatewayConfigError('a service\'s name cannot hold "/"; add service = "..." with a name that has none')
    if isinstance(last := model.paths[-1], ProviderPathConfig) and last.hedge_after_ms is not None:
        raise GatewayConfigError(f"hedge_after_ms starts the next path, and {last.name!r} is the last; move it up")
    for path in model.providers:
        if model.kind == "embeddings" and not model.can_embed(path):
            raise GatewayConfigError(
                f"the path {path.name!r} could never answer, since its vectors may not be comparable with those of"
                f" {model.providers[0].name!r}; give both the same vector_space if they are, or else remove it"
            )
    return model


def _provider_path(table: dict[str, Any]) -> ProviderPathConfig:
    retry, breaker = policy(bb.Retry, table, "retry"), policy(bb.BreakerSettings, table, "breaker")
    path = filled(ProviderPathConfig, table, retry=retry, breaker=breaker)
    _check_address(path.base_url)
    if path.api_key_header and path.api_key_env is None:
        raise GatewayConfigError("api_key_header has no key to carry; add api_key_env")
    for name, value in (path.headers | {path.api_key_header or "authorization": ""}).items():
        if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and value.isascii() and value.isprintable()):
            raise GatewayConfigError(f"the header {name!r} cannot be sent; keep its name and value to plain ASCII")
    if secret := next((name for name in path.headers if re.search("authorization|api-?key", name, re.I)), None):
        raise GatewayConfigError(f'headers must hold no key; use api_key_env, with api_key_header = "{secret}"')
    key = None if path.api_key_env is None else key_from("api_key_env", path.api_key_env)
    return dataclasses.replace(path, api_key=key, proxy=proxy_to(path.base_url))


def _check_address(base_url: str) -> None:
    if " " in base_url or not base_url.isprintable():
        raise GatewayConfigError("base_url holds a space or an invisible character; remove it")
    try:
        url = URL(base_url)
    except ValueError:  # Its text quotes the address, which may hold a password.
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise GatewayConfigError("base_url must be an http or https address, such as http://127.0.0.1:8000/v1")
    if url.user or url.password:
        raise GatewayConfigError("base_url must not hold a user or a password; give the key through api_key_env")
    if url.path.rstrip("/").endswith(("/chat/completions", "/embeddings")):
        raise GatewayConfigError("base_url must end before /chat/completions or /embeddings, which the gateway adds")


def _cache_path(table: dict[str, Any]) -> CachePathConfig:
    if "base_url" in table:
        raise GatewayConfigError("a path is a cache or a provider; give the cache a [[models.paths]] table of its own")
    if isinstance(table["cache"], dict) and table["cache"].get("scope", "key") not in ("key", "everyone"):
        raise GatewayConfigError('cache: scope must be "key" or "everyone"')
    return filled(CachePathConfig, table, cache=policy(bb.Cache, table, "cache", scope="key"))


def _client(table: dict[str, Any]) -> ClientConfig:
    client = filled(ClientConfig, table)
    return dataclasses.replace(client, key=key_from("key_env", client.key_env))


def _refuse_repeats(what: str, names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise GatewayConfigError(f"two {what} {name!r}; rename one")
        seen.add(name)
