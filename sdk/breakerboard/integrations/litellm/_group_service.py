"""The service of one model group."""

from __future__ import annotations

from typing import Any

from breakerboard._protocol.reports import Forced
from breakerboard._runtime.path import Path
from breakerboard._service import Service
from breakerboard.integrations.litellm._groups import ModelGroups, service_name


class GroupService:
    """Its paths have no functions, so it offers only their deadlines and overrides, and runs no trials."""

    def __init__(self, chain: dict[str, float], groups: ModelGroups, options: dict[str, Any]) -> None:
        self.chain = chain
        self.group = next(iter(chain))
        self.groups = groups
        paths: list[Path[Any, Any]] = [Path(name, deadline_ms=timeout_ms) for name, timeout_ms in chain.items()]
        self.service: Service[Any, Any] = Service(service_name(self.group), paths, startup_wait_ms=0, **options)
        self._instance = self.service._instance
        self._instance.chain.registry.mirror(lambda path: self.groups.state(path))
        for name in chain:
            self._instance.settings.note_read("deadline_ms", name)
            self._instance.settings.note_read("forced", name)
        self.successor: GroupService | None = None
        """Takes the records of the requests that were under way when the router's config changed."""

    def await_config(self, timeout_s: float) -> None:
        if connection := self._instance.connection:
            connection.poller.tried.wait(max(timeout_s, 0))

    def orders(self, path: str) -> tuple[Forced | None, float | None]:
        """The path's override, and its deadline in ms if an operator has set one."""
        if path not in self.chain:
            return None, None
        runtime = self._instance.path(path)
        # By identity: a deadline that equals LiteLLM's timeout still differs from it, since it spans the retries.
        live_ms, in_code_ms = runtime.deadline_ms.value, runtime.deadline_ms.in_code
        return runtime.breaker.forced.value, None if live_ms is in_code_ms else live_ms

    def record(self, **fields: Any) -> None:
        if self.successor:
            self.successor.record(**fields)
        else:
            self.service.record(**fields)
