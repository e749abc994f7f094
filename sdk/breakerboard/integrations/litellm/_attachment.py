"""`attach`, and the services that it keeps in step with the router's config."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

from breakerboard import _validate as validate
from breakerboard._client import connection
from breakerboard._concurrency.clock import SYSTEM
from breakerboard._concurrency.fork import ForkAware
from breakerboard._service import Service
from breakerboard.integrations.litellm._group_service import GroupService
from breakerboard.integrations.litellm._groups import ModelGroups
from breakerboard.integrations.litellm._safety import never_raises, warnings

# Each has three threads and a long poll.
MOST_SERVICES = 100
LOOK_EVERY_S = 5
_ATTRIBUTE = "_breakerboard_hooks"
_one_at_a_time = ForkAware()


class Attachment(ForkAware):
    """What `attach` gives. An app that neither flushes nor detaches need not keep it."""

    def __init__(self, router: Any, options: dict[str, Any], startup_wait_s: float) -> None:
        from breakerboard.integrations.litellm import _hooks

        super().__init__()
        self._router = router
        self._options = options
        self._startup_wait_s = startup_wait_s
        self._look_up = _hooks.look_up_fallbacks
        self._services: dict[str, GroupService] = {}
        self._next_look = SYSTEM.now() + LOOK_EVERY_S
        self._hooks: _hooks.RouterHooks = vars(router).get(_ATTRIBUTE) or _hooks.RouterHooks(router)
        setattr(router, _ATTRIBUTE, self._hooks)
        if lacking := self._hooks.lacking:
            warnings.once("version", f"this LiteLLM has no {lacking}, so its router is left alone; use LiteLLM 1.108")
            return
        self._follow_config()
        self._hooks.owner = self
        if not self._services:
            warnings.once("fallbacks", "no model group of this router has fallbacks yet, so none is reported")

    @property
    def services(self) -> dict[str, Service[Any, Any]]:
        """By model group."""
        return {group: each.service for group, each in self._services.items()}

    def refresh(self) -> None:
        """Read the router's groups and fallbacks again now. While it has traffic, that happens every few seconds."""
        with self._lock:
            if self._hooks.owner is self:
                self._follow_config()

    def flush(self, timeout_s: float = 2) -> bool:
        """As `Service.flush`, for all the services within one timeout."""
        until = SYSTEM.now() + timeout_s
        stored = [service.flush(max(until - SYSTEM.now(), 0)) for service in self.services.values()]
        return all(stored)

    def close(self) -> None:
        """Stop following the router, send what is buffered and sign off. `router.discard()` does this too."""
        with self._lock:
            if self._hooks.owner is self:
                self._hooks.owner = None
            _close(list(self._services.values()))

    def service_of(self, model: object) -> GroupService | None:
        """For a request that begins. It also has the config read again, off the request's path, when that is due."""
        if (now := SYSTEM.now()) >= self._next_look:
            self._next_look = now + LOOK_EVERY_S
            threading.Thread(target=never_raises(self.refresh), name="breakerboard litellm", daemon=True).start()
        return self._services.get(self._groups.name_of(model))

    def name_of(self, model: object) -> str:
        return self._groups.name_of(model)

    def _follow_config(self) -> None:
        groups = ModelGroups(self._router, self._look_up)
        chains, before = groups.chains(), self._services
        if len(chains) > MOST_SERVICES:
            warnings.once("groups", f"only {MOST_SERVICES} of the {len(chains)} groups with fallbacks are reported")
        for alias in groups.bare_aliases():
            why = f"LiteLLM gives the alias {alias!r} none of its group's fallbacks, so it is not reported or steered"
            warnings.once(f"alias {alias}", f"{why}; give it an entry in fallbacks")
        services = {}
        for group in sorted(chains, key=lambda group: group not in before)[:MOST_SERVICES]:
            is_same = group in before and list(before[group].chain.items()) == list(chains[group].items())
            services[group] = before[group] if is_same else GroupService(chains[group], groups, self._options)
            services[group].groups = groups
        ready_by = SYSTEM.now() + self._startup_wait_s
        for service in services.values():
            service.await_config(ready_by - SYSTEM.now())
        self._groups, self._services = groups, services
        retired = [each for group, each in before.items() if services.get(group) is not each]
        for each in retired:
            each.hand_over(services.get(each.group))
        _close(retired)


def attach(
    router: Any,
    *,
    url: str | None = None,
    token: str | None = None,
    release: str | None = None,
    env: str | None = None,
    labels: Mapping[str, object] | None = None,
    startup_wait_ms: float = 500,
) -> Attachment:
    """Make a service of each model group of a `litellm.Router` that has fallbacks, with the groups as its paths.

    The router reports each request, and obeys forced breakers and live deadlines. Until an operator sets one, it
    routes as before. The keywords are those of `Service`. A second call for one router gives the first one's result.
    """
    if not hasattr(router, "model_list") or isinstance(router, type):
        raise TypeError(f"attach takes a litellm.Router(...), not a {type(router).__name__}")
    validate.number("attach", "startup_wait_ms", startup_wait_ms, 0, 600_000)
    options = {"url": url, "token": token, "release": release, "env": env, "labels": labels}
    with _one_at_a_time._lock:
        if not (attachment := attachment_of(router)):
            attachment = Attachment(router, options, startup_wait_ms / 1000)
        elif options != attachment._options:
            warnings.once("twice", "the router is attached already, and keeps the options that it was first given")
        return attachment


def attachment_of(router: object) -> Attachment | None:
    return getattr(vars(router).get(_ATTRIBUTE), "owner", None)


def _close(services: list[GroupService]) -> None:
    connection.close(*filter(None, (each.service._instance.connection for each in services)))
