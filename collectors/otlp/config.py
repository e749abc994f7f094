"""`[[otlp]]` in the config file: which spans are requests, for apps that cannot add `breakerboard.path`."""

from __future__ import annotations

from collections.abc import Mapping
from fnmatch import fnmatchcase

from pydantic import Field

from breakerboard._protocol.fields import NAME_LENGTH
from model.config.fields import Section


class OtlpRule(Section):
    """`service`, `span`, the values of `where` and the keys of `paths` are patterns, in which * is any text."""

    service: str = Field(min_length=1)
    span: str = "*"
    where: dict[str, str | bool | int] = {}
    # The attribute whose value names the path.
    path_from: str = Field(min_length=1)
    # The path for each value. A value that none of these fits is the path's name itself.
    paths: dict[str, str] = {}

    def path_of(self, service: str, span: str, attributes: Mapping[str, object]) -> str | None:
        """None unless the rule picks this span."""
        picked = (
            _fits(service, self.service)
            and _fits(span, self.span)
            and all(name in attributes and _fits(attributes[name], wanted) for name, wanted in self.where.items())
        )
        value = attributes.get(self.path_from) if picked else None
        if picked and value is None and self.path_from == "gen_ai.response.model":
            # A call that failed has no response, and must count all the same.
            value = attributes.get("gen_ai.request.model")
        if value is None:
            return None
        exact = self.paths.get(str(value))
        return exact or next((path for pattern, path in self.paths.items() if _fits(value, pattern)), str(value))


def _fits(value: object, pattern: object) -> bool:
    # Span names hold brackets of their own, such as `GET /docs/[id]`.
    return fnmatchcase(_text(value)[: 10 * NAME_LENGTH], _text(pattern).replace("[", "[[]"))


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
