"""Keywords that carry this package's own values through LangChain, which hands a model's methods nothing else."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

CONFIG, MEMBERS, PARSING = "breakerboard_config", "breakerboard_members", "breakerboard_parsing"


class _Carried:
    """Opaque, because some versions of LangChain give a call's keywords to tracers, and a config may hold a key."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __repr__(self) -> str:
        return "..."


def carry(keyword: str, value: object) -> dict[str, Any]:
    return {keyword: _Carried(value)}


def carried(kwargs: Mapping[str, Any], keyword: str) -> Any:
    return kwargs[keyword].value if keyword in kwargs else None


def for_the_models(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in kwargs.items() if not isinstance(value, _Carried)}
