"""The service of one model group."""

from __future__ import annotations

from typing import Any, NamedTuple

from msgspec.structs import replace

from breakerboard._arguments import checked_server
from breakerboard._concurrency.fork import ForkAware
from breakerboard._protocol.reports import Forced, Report
from breakerboard._protocol.tunables import HOUR_MS
from breakerboard._runtime.path import Path
from breakerboard._service import Service
from breakerboard.integrations.litellm._groups import GroupPath, ModelGroups, service_name


class Orders(NamedTuple):
    """What holds for one path: an operator's override and deadline, and the deadline in the router's config."""

    forced: Forced | None = None
    live_ms: float | None = None
    in_code_ms: float | None = None


class GroupService(ForkAware):
    """Its paths have no functions, so it offers only their deadlines and overrides, and runs no trials."""

    def __init__(self, chain: dict[str, GroupPath], groups: ModelGroups, options: dict[str, Any]) -> None:
        super().__init__()
        self.chain = chain
        self.group = next(iter(chain))
        self.groups = groups
        paths: list[Path[Any, Any]] = [
            Path(name, deadline_ms=path.deadline_ms or float(HOUR_MS)) for name, path in chain.items()
        ]
        # It connects last, so that even its first report is amended.
        unconnected: dict[str, Any] = options | {"url": ""}
        self.service: Service[Any, Any] = Service(service_name(self.group), paths, **unconnected)
        self._instance = self.service._instance
        self._instance.amend_report = self._amended
        self._instance.chain.registry.mirror(lambda path: self.groups.state(path))
        for name in chain:
            self._instance.settings.note_read("deadline_ms", name)
            self._instance.settings.note_read("forced", name)
        self._successor: GroupService | None = None
        url, token = checked_server("attach", options["url"], options["token"])
        if url:
            self._instance.connect(url, token, 0)

    def await_config(self, timeout_s: float) -> None:
        if connection := self._instance.connection:
            connection.poller.tried.wait(max(timeout_s, 0))

    def orders(self, path: str) -> Orders:
        if path not in self.chain:
            return Orders()
        runtime = self._instance.path(path)
        # By identity, since an operator may set the value that stands in for none.
        value_ms = runtime.deadline_ms.value
        live_ms = None if value_ms is runtime.deadline_ms.in_code else value_ms
        return Orders(runtime.breaker.forced.value, live_ms, self.chain[path].deadline_ms)

    def hand_over(self, successor: GroupService | None) -> None:
        """It takes the records of the requests that are under way. After this, closing the service loses none."""
        with self._lock:
            self._successor = successor

    def record(self, **fields: Any) -> None:
        with self._lock:
            (self._successor or self.service).record(**fields)

    def _amended(self, report: Report) -> Report:
        """A `Path` must have a deadline, and cannot say which requests the router sends to it."""
        paths = (replace(each, is_conditional=self.chain[each.name].is_conditional) for each in report.paths)
        settings = (
            replace(each, value=self.chain[each.target].deadline_ms) if each.name == "deadline_ms" else each
            for each in report.settings
        )
        return replace(report, paths=tuple(paths), settings=tuple(settings))
