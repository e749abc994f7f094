"""Reads a router's model groups: their fallbacks, timeouts and cooldowns."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from breakerboard._protocol.fields import NAME_LENGTH
from breakerboard._protocol.reports import BreakerState
from breakerboard._protocol.tunables import HOUR_MS
from breakerboard._validate import is_name

MOST_PATHS = 50
UNKNOWN_GROUP = "(other)"
_CONDITIONAL_KINDS = ("context_window_fallbacks", "content_policy_fallbacks")

FallbackLookup = Callable[[list[Any], str], list[Any] | None]
"""LiteLLM's own choice, from one of a router's lists of fallbacks, of those for a group."""


class GroupPath(NamedTuple):
    deadline_ms: float | None
    """LiteLLM's timeout, if that is one limit on the group's whole turn."""
    is_conditional: bool
    """Only a request that was refused for its length or its content gets this far."""


def service_name(group: str) -> str:
    """It goes into URLs, and leaves room for an env."""
    name = group.replace("/", "-")[: NAME_LENGTH - 50]
    return name if name.strip(".") else name.replace(".", "-")


class ModelGroups:
    """The router's config as it was when this was made. Only cooldowns are read afresh."""

    def __init__(self, router: Any, look_up: FallbackLookup) -> None:
        self._router = router
        self._look_up = look_up
        self._ordinary = [list(router.fallbacks or ())]
        self._lists = self._ordinary + [list(getattr(router, kind, None) or ()) for kind in _CONDITIONAL_KINDS]
        self._group_of = {each["model_info"]["id"]: each["model_name"] for each in list(router.model_list)}
        served = [*self._group_of.values(), *(router.model_group_alias or ())]
        named = [name for entries in self._lists for entry in entries for name in _names_in(entry)]
        deployments = {
            name: router.get_model_list(model_name=name) or []
            for name in dict.fromkeys([*served, *named])
            if is_name(name)
        }
        self._deadlines_ms = {name: _deadline_ms(router, name, each) for name, each in deployments.items()}
        self._ids = {name: [one["model_info"]["id"] for one in each] for name, each in deployments.items()}
        # The most specific first, as LiteLLM tries them.
        patterns = sorted({name for name in served if "*" in name and is_name(name)}, key=len, reverse=True)
        self._patterns = [(name, re.compile(re.escape(name).replace(r"\*", ".*"))) for name in patterns]

    def chains(self) -> dict[str, dict[str, GroupPath]]:
        """For each group that has fallbacks: itself, its ordinary fallbacks, and then the conditional ones."""
        chains = {group: self._paths(group) for group, ids in self._ids.items() if ids}
        return {group: chain for group, chain in chains.items() if len(chain) > 1}

    def bare_aliases(self) -> list[str]:
        """Those that lack the fallbacks of their group, since LiteLLM goes by the name that was asked for."""
        aliases = (self._router.model_group_alias or {}).items()
        lacking = ((alias, _target(group)) for alias, group in aliases if not any(self._fallbacks(alias, self._lists)))
        return [alias for alias, group in lacking if group and any(self._fallbacks(group, self._lists))]

    def name_of(self, model: object) -> str:
        """Always a name from the config, since what a caller asks for may be any text."""
        if not isinstance(model, str):
            return UNKNOWN_GROUP
        if model in self._ids:
            return model
        if group := self._group_of.get(model):
            return group if group in self._ids and self._fall_back_alike(model, group) else UNKNOWN_GROUP
        if (wildcard := self._wildcard_of(model)) is None:
            return UNKNOWN_GROUP
        # The fallbacks may name a model with its provider, and the caller without, or the other way round.
        spellings = (wildcard.replace("*", model), model.partition("/")[2])
        named = (each for each in spellings if self._ids.get(each) == self._ids[wildcard])
        return next((each for each in named if self._fall_back_alike(model, each)), wildcard)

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

    def _wildcard_of(self, model: str) -> str | None:
        found = next((name for name, pattern in self._patterns if pattern.match(model)), None)
        if found or not self._patterns:
            return found
        # LiteLLM also serves a model under the name of the provider that it knows it from.
        served = self._router.get_model_list(model_name=model) or ()
        groups = {self._group_of.get(each["model_info"]["id"]) for each in served}
        return next((name for name, _ in self._patterns if name in groups), None)

    def _fall_back_alike(self, one: str, other: str) -> bool:
        return list(self._fallbacks(one, self._lists)) == list(self._fallbacks(other, self._lists))

    def _paths(self, group: str) -> dict[str, GroupPath]:
        ordinary = self._chain(group, self._ordinary)
        paths = list(dict.fromkeys(ordinary + self._chain(group, self._lists)))[:MOST_PATHS]
        return {path: GroupPath(self._deadlines_ms[path], path not in ordinary) for path in paths}

    def _chain(self, group: str, lists: list[list[Any]]) -> list[str]:
        """In LiteLLM's order, in which a fallback's own fallbacks come before the next one."""
        chain: list[str] = []
        waiting = [group]
        while waiting and len(chain) < MOST_PATHS:
            if (path := waiting.pop(0)) not in chain and path in self._ids:
                chain.append(path)
                waiting[:0] = self._fallbacks(path, lists)
        return chain

    def _fallbacks(self, group: str, lists: list[list[Any]]) -> Iterator[str]:
        # LiteLLM looks up the model that a caller asked for, which a key such as "openai/*" never equals.
        asked = group.replace("*", "any model")
        for entries in lists:
            is_for_all = all(_target(entry) for entry in entries)
            yield from filter(None, map(_target, entries if is_for_all else self._look_up(entries, asked) or ()))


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


def seconds(timeout: Any) -> float | None:
    try:
        return float(timeout) or None
    except (TypeError, ValueError):  # None, or httpx's object with a timeout for each phase.
        return None


def _deadline_ms(router: Any, group: str, deployments: list[Any]) -> float | None:
    """A timeout is for each try, so it is a deadline only if there is one try, and one timeout for every call."""
    given = [each["litellm_params"] for each in deployments] or [{}]
    has_policy = router.retry_policy or group in (router.model_group_retry_policy or ())
    has_retries = has_policy or router.num_retries or any(each.get("num_retries") for each in given)
    moves_on = len({each.get("order") for each in given}) > 1 or getattr(router, "enable_weighted_failover", False)
    if has_retries or (moves_on and len(given) > 1):
        return None
    for_tries, timeouts_s = getattr(router, "request_timeout", None), set()
    for each in given:
        whole = each.get("timeout") or each.get("request_timeout") or for_tries or router.timeout
        streamed = each.get("stream_timeout") or router.stream_timeout or for_tries or whole
        timeouts_s |= {seconds(whole), seconds(streamed)}
    if len(timeouts_s) > 1 or (timeout_s := timeouts_s.pop()) is None:
        return None
    return round(timeout_s * 1000, 3) if 1 <= timeout_s * 1000 <= HOUR_MS else None
