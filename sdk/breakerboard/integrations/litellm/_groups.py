"""Reads a router's model groups: their fallbacks, timeouts and cooldowns."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from breakerboard._protocol.fields import NAME_LENGTH
from breakerboard._protocol.reports import BreakerState
from breakerboard._protocol.tunables import HOUR_MS
from breakerboard._validate import is_name

MOST_PATHS = 50
UNKNOWN_GROUP = "(other)"
_FALLBACK_KINDS = ("fallbacks", "context_window_fallbacks", "content_policy_fallbacks")

FallbackLookup = Callable[[list[Any], str], list[Any] | None]
"""LiteLLM's own choice, from one of a router's lists of fallbacks, of those for a group."""


def service_name(group: str) -> str:
    """It goes into URLs, and leaves room for an env."""
    name = group.replace("/", "-")[: NAME_LENGTH - 50]
    return name if name.strip(".") else name.replace(".", "-")


class ModelGroups:
    """The router's config as it was when this was made. Only cooldowns are read afresh."""

    def __init__(self, router: Any, look_up: FallbackLookup) -> None:
        self._router = router
        self._look_up = look_up
        self._lists = [list(each) for kind in _FALLBACK_KINDS if (each := getattr(router, kind, None))]
        served = [*(each["model_name"] for each in list(router.model_list)), *(router.model_group_alias or ())]
        named = [name for entries in self._lists for entry in entries for name in _names_in(entry)]
        deployments = {
            name: router.get_model_list(model_name=name) or []
            for name in dict.fromkeys([*served, *named])
            if is_name(name)
        }
        self._timeouts_ms = {name: _timeout_ms(router, each) for name, each in deployments.items()}
        self._ids = {name: [one["model_info"]["id"] for one in each] for name, each in deployments.items()}
        # The most specific first, as LiteLLM tries them.
        patterns = sorted({name for name in served if "*" in name and is_name(name)}, key=len, reverse=True)
        self._patterns = [(name, re.compile(re.escape(name).replace(r"\*", ".*"))) for name in patterns]

    def chains(self) -> dict[str, dict[str, float]]:
        """For each group that has fallbacks: itself and then those, each with its timeout in ms."""
        chains = {group: self._chain(group) for group, ids in self._ids.items() if ids}
        return {
            group: {path: self._timeouts_ms[path] for path in chain}
            for group, chain in chains.items()
            if len(chain) > 1
        }

    def name_of(self, model: object) -> str:
        """Always a name from the config, since what a caller asks for may be any text."""
        if not isinstance(model, str):
            return UNKNOWN_GROUP
        if model in self._ids:
            return model
        return next((name for name, pattern in self._patterns if pattern.match(model)), UNKNOWN_GROUP)

    def state(self, group: str) -> BreakerState:
        """Open while all its deployments cool down. It reads the router's memory, and never waits for its Redis."""
        try:
            cooldowns, now = self._router.cooldown_cache, time.time()
            held = cooldowns.in_memory_cache.cache_dict
            entries = [held.get(cooldowns.get_cooldown_cache_key(each)) for each in self._ids.get(group, ())]
            are_cooling = [bool(each) and now < each["timestamp"] + each["cooldown_time"] for each in entries]
        except Exception:
            return "unknown"
        return "open" if are_cooling and all(are_cooling) else "closed"

    def _chain(self, group: str) -> list[str]:
        """In LiteLLM's order, in which a fallback's own fallbacks come before the next one."""
        chain: list[str] = []
        waiting = [group]
        while waiting and len(chain) < MOST_PATHS:
            if (path := waiting.pop(0)) not in chain and path in self._ids:
                chain.append(path)
                waiting[:0] = self._fallbacks(path)
        return chain

    def _fallbacks(self, group: str) -> Iterator[str]:
        for entries in self._lists:
            is_for_all = all(_target(entry) for entry in entries)
            yield from filter(None, map(_target, entries if is_for_all else self._look_up(entries, group) or ()))


def _target(entry: object) -> str | None:
    """A fallback is a group's name, or the arguments of a call to one."""
    name = entry.get("model") if isinstance(entry, Mapping) else entry
    return name if isinstance(name, str) else None


def _names_in(entry: object) -> Iterator[str]:
    if name := _target(entry):
        yield name
    elif isinstance(entry, Mapping):
        for group, targets in entry.items():
            if group != "*":
                yield group
            yield from filter(None, map(_target, targets if isinstance(targets, list | tuple) else ()))


def _timeout_ms(router: Any, deployments: list[Any]) -> float:
    """The longest of its deployments', within the bounds of a deadline."""
    default = getattr(router, "request_timeout", None) or router.timeout
    given = [each["litellm_params"] for each in deployments] or [{}]
    try:
        longest_s = max(float(each.get("timeout") or each.get("request_timeout") or default) for each in given)
    except (TypeError, ValueError):  # None, or httpx's object with a timeout for each phase.
        return float(HOUR_MS)
    return float(min(max(round(longest_s * 1000), 1), HOUR_MS))
