"""Puts together the parts that run one service in this process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from breakerboard._client.buffer import SendBuffer
from breakerboard._client.connection import Connection
from breakerboard._client.reporter import Report, ReportReply
from breakerboard._concurrency.clock import Clock
from breakerboard._log import Warnings
from breakerboard._policies.load_shedding import Level, Load, LoadShedder
from breakerboard._policies.rate_limit import Limiter, Limits
from breakerboard._runtime.admission import Admission
from breakerboard._runtime.breaker_registry import BreakerRegistry
from breakerboard._runtime.chain import Chain
from breakerboard._runtime.health import Check, Checks
from breakerboard._runtime.path import Path
from breakerboard._runtime.path_runtime import PathRuntime
from breakerboard._sampling.sampler import Sampler, Scorer
from breakerboard._settings import ConfigSource, LiveSettings


@dataclass(frozen=True)
class Status:
    """How an instance stands.

    `config_source` is where its config came from, and `error` why it is not `connected`. `dropped` counts the records
    and scores that will never reach the server, and `buffered` those that wait to. `breakers` gives what each would do
    alone, whatever the overrides.
    """

    instance: str
    connected: bool
    error: str | None
    config_source: ConfigSource
    config_version: int
    buffered: int
    dropped: int
    failed_judgements: int
    live_instances: int
    level: Level
    breakers: dict[str, str]


class Instance:
    def __init__(
        self,
        name: str,
        paths: Sequence[Path[Any, Any]],
        *,
        budget_ms: float | None,
        release: str | None,
        passthrough: Callable[[Exception], bool],
        limits: Limits,
        load: Load,
        checks: Sequence[Check],
        scorer: Scorer | None,
        clock: Clock,
    ) -> None:
        self.link: Connection | None = None
        self._warnings = warnings = Warnings(name)
        self.settings = settings = LiveSettings(clock)
        self.outbox = SendBuffer(name, release, warnings)
        self._board = BreakerRegistry(settings, clock, self._changed)
        lanes = [PathRuntime(path, self._board, primary=path is paths[0], scored=bool(scorer)) for path in paths]
        self.lanes = {lane.name: lane for lane in lanes}
        self._limiter = Limiter(limits, settings, clock)
        self._gauge = LoadShedder(load, settings, warnings, self._changed)
        self.aside = Sampler(lanes, self._limiter, scorer, self.outbox, warnings)
        admission = Admission(lanes, self._limiter, self._gauge, load)
        self.chain = Chain(lanes, self._board, admission, self.aside, self.outbox, budget_ms, passthrough)
        self.checks = Checks(checks, settings, clock, self._changed)
        if not any(lane.function for lane in lanes):
            settings.withdraw("", keep=())

    def connect(self, url: str, token: str | None, wait_s: float) -> None:
        self.link = Connection(url, token, self, self.settings, self.outbox, self._warnings, lambda: self.aside.busy)
        self.link.start(wait_s)

    def in_use(self) -> None:
        if self.link and not self.link.serving:
            self.link.begin_serving()

    def lane(self, path: str) -> PathRuntime:
        """With its settings up to date."""
        if path not in self.lanes:
            raise ValueError(f"there is no path {path!r}; the paths are {', '.join(self.lanes)}")
        self.in_use()
        self.settings.refresh()
        return self.lanes[path]

    def describe(self) -> Report:
        self.settings.refresh()
        self.checks.advance()
        paths = [{"name": name, "stages": [stage.name for stage in lane.stages]} for name, lane in self.lanes.items()]
        # The version is read first: a config that lands meanwhile is then acknowledged next time, not too early.
        report = self.settings.describe() | self._board.describe() | self._limiter.describe()
        return report | {"paths": paths, "checks": self.checks.describe(), "level": self._gauge.level()}

    def acknowledged(self, report: Report, reply: ReportReply) -> None:
        self._limiter.live_instances = max(reply.live_instances, 1)
        if report.get("joining"):
            self._limiter.join(reply.hourly_tokens_left)
        if report["transitions"]:
            self._board.confirm(report["transitions"][-1]["sequence"])

    def status(self) -> Status:
        self.settings.refresh()
        link, outbox = self.link, self.outbox
        return Status(
            instance=outbox.instance,
            connected=bool(link and outbox.open and link.follower.connected),
            error=link.follower.error if link else None,
            config_source=self.settings.source,
            config_version=self.settings.version,
            buffered=link.sender.unsent if link and outbox.open else 0,
            dropped=outbox.dropped,
            failed_judgements=outbox.failed_judgements,
            live_instances=self._limiter.live_instances,
            level=self._gauge.level(),
            breakers={each["name"]: each["state"] for each in self._board.describe()["breakers"]},
        )

    def _changed(self) -> None:
        if self.link:
            self.link.reporter.wake()
