"""Checks the arguments of a service and of its calls."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Mapping, Sequence
from typing import Literal, TypedDict, TypeVar

from breakerboard import _validate as validate
from breakerboard._numbers import plain_number
from breakerboard._policies.token_bucket import check_amount
from breakerboard._runtime.context import RequestContext
from breakerboard._runtime.path import Path
from breakerboard._sampling.scoring import Scorer

C = TypeVar("C")
R = TypeVar("R")


class CallOptions(TypedDict, total=False):
    deadline_ms: float | None
    request_id: str | None
    trace_id: str | None
    key: Hashable
    tokens: float
    priority: Literal["normal", "high"]
    labels: Mapping[str, object] | None


def apply_options(options: CallOptions, call: RequestContext) -> None:
    if unknown := options.keys() - CallOptions.__optional_keys__:
        raise TypeError(f"{min(unknown)!r} is not an option; there are {', '.join(CallOptions.__annotations__)}")
    if (deadline_ms := plain_number(options.get("deadline_ms"))) is not None and math.isnan(deadline_ms):
        raise ValueError("deadline_ms must be a number, not NaN")
    if (priority := options.get("priority", "normal")) not in ("normal", "high"):
        raise ValueError(f'priority must be "normal" or "high", not {priority!r}')
    check_amount("tokens", tokens := options.get("tokens", 0))
    call.deadline_ms, call.urgent, call.estimate = deadline_ms, priority == "high", float(tokens)
    call.key = options.get("key")
    call.id = id_text(options.get("request_id")) or call.id
    call.trace_id = id_text(options.get("trace_id"), trace=True)


def id_text(given: object, *, trace: bool = False) -> str | None:
    """Ids often come from a client's headers. One that the server would reject must not cost the record."""
    if given is None:
        return None
    text = f"{given:032x}" if trace and isinstance(given, int) else str(given)
    return text if validate.is_name(text) else None


def checked_server(owner: str, url: str | None, token: str | None) -> tuple[str, str]:
    """The server's address and the token, from the environment where not given. Either may be empty."""
    if url := or_environment(url, "URL"):
        validate.url(f"{owner}: url (or BREAKERBOARD_URL)", url, "http://127.0.0.1:8501")
    if (token := or_environment(token, "TOKEN")) and not (token.isascii() and token.isprintable()):
        raise ValueError(f"{owner}: token must be one line, as `breakerboard token create` printed it")
    return (url or "").rstrip("/"), token or ""


def or_environment(value: str | None, variable: str) -> str:
    value = os.environ.get(f"BREAKERBOARD_{variable}", "") if value is None else value
    if not isinstance(value, str):
        raise TypeError(f"Service: {variable.lower()} must be text, not a {type(value).__name__}")
    return value.strip()


def full_name(name: str, env: str) -> str:
    validate.name("a service's name", name)
    full = f"{name}@{env}" if env else name
    validate.name("a service's name with its env", full)
    if "/" in full or not full.strip("."):
        raise ValueError(f"a service's name goes into URLs, so it cannot hold '/' or be only dots: rename {full!r}")
    return full


def checked_paths(owner: str, paths: Sequence[Path[R, C]], scorer: Scorer | None) -> tuple[Path[R, C], ...]:
    paths = validate.listed(owner, "paths", paths, Path)
    if not paths:
        raise ValueError(f"{owner}: paths is empty; give it at least one bb.Path(...)")
    validate.distinct(owner, "paths", [path.name for path in paths])
    if paths[0].shadow_rate:
        raise ValueError(f"{owner}: shadow_rate is for fallbacks; remove it from the primary {paths[0].name!r}")
    for position, path in enumerate(paths):
        if path.hedge_after_ms is not None and not (path.function and any(p.function for p in paths[position + 1 :])):
            raise ValueError(
                f"{owner}: hedge_after_ms starts the next path beside {path.name!r}, so both need a function; "
                "put it on the path that is slow"
            )
        if path.score_rate and scorer is None:
            raise ValueError(f"{owner}: the path {path.name!r} has a score_rate, so give the service a scorer=")
    return paths
