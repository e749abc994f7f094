"""Describes, for OpenAPI, the bodies that routes read and write themselves, and which FastAPI therefore cannot see."""

from collections.abc import Mapping
from typing import Any

import msgspec
from pydantic import TypeAdapter


def documented(*, takes: Any = None, gives: Any = None, status: int = 200) -> dict[str, Any]:
    """A route's `openapi_extra`. Each is a msgspec type, or a pydantic `TypeAdapter`."""
    extra: dict[str, Any] = {}
    if takes is not None:
        extra["requestBody"] = {"required": True, "content": _content(takes)}
    if gives is not None:
        extra["responses"] = {str(status): {"description": "Done", "content": _content(gives)}}
    return extra


def _content(kind: Any) -> dict[str, Any]:
    if isinstance(kind, TypeAdapter):
        schema = kind.json_schema(ref_template="{model}")
        parts = schema.pop("$defs", {})
        # A model's tag has a default, but a body must say which of the models it is.
        if tag := schema.pop("discriminator", None):
            for choice in tag["mapping"].values():
                parts[choice]["required"].append(tag["propertyName"])
    else:
        [schema], parts = msgspec.json.schema_components([kind], ref_template="{name}")
    return {"application/json": {"schema": _inlined(schema, parts)}}


def _inlined(node: Any, parts: Mapping[str, Any]) -> Any:
    if isinstance(node, dict):
        if "$ref" in node:
            return _inlined(parts[node["$ref"]], parts)
        # The patterns are Python's, and only keep out control characters.
        return {key: _inlined(value, parts) for key, value in node.items() if key != "pattern"}
    return [_inlined(item, parts) for item in node] if isinstance(node, list) else node
