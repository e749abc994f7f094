"""What the config file may say about sources and targets. docs/sources.md explains each key."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from collectors.otlp.config import OtlpRule
from collectors.polling.endpoints import ConfigName, Endpoint, OneUrl, Replicas, address
from collectors.prometheus.config import MetricsSource, PrometheusSource, ScrapeSource
from model.config.fields import Section

_RUNTIME_KEY = re.compile(r"[\w.|:/-]{1,300}", re.ASCII)


class HealthSource(OneUrl):
    kind = "health"

    @property
    def default_name(self) -> str:
        return address(self.url)[:100]


class TargetSettings(Replicas):
    """Something whose breakers the server forces."""

    interval_s: float = Field(default=5, gt=0, le=3600)
    # For each path, its breaker or cluster in the target. Others go by their own names.
    paths: dict[ConfigName, str] = {}

    @field_validator("paths")
    @classmethod
    def _one_each(cls, paths: dict[str, str]) -> dict[str, str]:
        if len(set(paths.values())) < len(paths):
            raise ValueError("maps two paths to the same breaker")
        return paths


class Resilience4jTarget(TargetSettings):
    kind = "resilience4j"


def _runtime_values(shift: Any) -> dict[str, int]:
    values = {shift: 100} if isinstance(shift, str) else dict(_flattened(shift))
    whole = all(type(value) is int and 0 <= value < 2**32 for value in values.values())
    if not (values and whole and all(map(_RUNTIME_KEY.fullmatch, values))):
        raise ValueError(
            'must be a runtime key, or keys with whole numbers, like { "split.a" = 0, "split.b" = 100 }. '
            "A cluster's name with dots needs quotes"
        )
    return values


def _flattened(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads a dotted key that has no quotes as nested tables."""
    if isinstance(value, dict):
        for part, inner in value.items():
            yield from _flattened(inner, f"{key}.{part}" if key else part)
    else:
        yield key, value


class EnvoyTarget(TargetSettings):
    kind = "envoy"

    # For each cluster or path, the runtime values that move its traffic elsewhere.
    shift: dict[str, Annotated[dict[str, int], BeforeValidator(_runtime_values)]] = {}


class SourceSettings(Section):
    """Its fields are top-level keys of the config file."""

    health: list[HealthSource] = []
    prometheus: list[PrometheusSource] = []
    scrape: list[ScrapeSource] = []
    resilience4j: list[Resilience4jTarget] = []
    envoy: list[EnvoyTarget] = []
    otlp: list[OtlpRule] = []

    @property
    def endpoints(self) -> list[Endpoint]:
        return [*self.health, *self.prometheus, *self.scrape, *self.resilience4j, *self.envoy]

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        _refuse_repeats(self.endpoints)
        taken = {(each.service, each.name) for each in self.endpoints}
        tables: list[list[Any]] = [self.health, self.prometheus, self.scrape, self.resilience4j, self.envoy]
        for table in tables:
            for index, each in enumerate(table):
                if not each.name:
                    name, number = each.default_name, 1
                    while (each.service, name) in taken:
                        name = f"{each.default_name} {(number := number + 1)}"
                    taken.add((each.service, name))
                    table[index] = each.model_copy(update={"name": name})
        return self


def _refuse_repeats(endpoints: Sequence[Endpoint]) -> None:
    names: set[tuple[str, str]] = set()
    reads: set[object] = set()
    for each in endpoints:
        if each.name and (each.service, each.name) in names:
            raise ValueError(f"{each.service} has two sources named {each.name!r}")
        names.add((each.service, each.name))
        if isinstance(each, MetricsSource):
            read = each.preset, each.selector, each.queries.model_dump_json(), repr((each.headers, each.headers_env))
            keys = {(each.service, url.rstrip("/"), read) for url in each.addresses}
            if keys & reads:
                raise ValueError(
                    f"{each.service} has the same [[{each.kind}]] twice, which would count its calls twice"
                )
            reads |= keys
