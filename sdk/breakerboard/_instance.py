"""Puts together the parts that run one service in this process."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from breakerboard._client.buffer import SendBuffer
from breakerboard._client.connection import Connection
from breakerboard._concurrency.clock import Clock
from breakerboard._log import Warnings
from breakerboard._policies.load_shedding import Load, LoadShedder
from breakerboard._policies.rate_limit import Limiter, Limits
from breakerboard._protocol.fields import Level
from breakerboard._protocol.reports import DeclaredPath, Report, ReportReply
from breakerboard._runtime.admission import Admission
from breakerboard._runtime.breaker_registry import BreakerRegistry
from breakerboard._runtime.chain import Chain
from breakerboard._runtime.health import Check, Checks
from breakerboard._runtime.path import Path
from breakerboard._runtime.path_runtime import PathRuntime
from breakerboard._sampling.sampler import Sampler
from breakerboard._sampling.scoring import Scorer
from breakerboard._settings import ConfigSource, LiveSettings


@dataclass(frozen=True)
class Status:
    """The state of this instance.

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
        hedge_budget: float = 0.1,
        release: str | None,
        labels: Mapping[str, object] | None,
        passthrough: Callable[[Exception], bool],
        limits: Limits,
        load: Load,
        checks: Sequence[Check],
        scorer: Scorer | None,
        clock: Clock,
    ) -> None:
        self.connection: Connection | None = None
        self.amend_report: Callable[[Report], Report] = lambda report: report
        """For an integration that knows more of its paths than a `Path` can say."""
        self._warnings = warnings = Warnings(name)
        self.settings = settings = LiveSettings(clock)
        self.buffer = SendBuffer(name, release, labels, warnings)
        self._registry = BreakerRegistry(settings, clock, self._changed)
        last = max((position for position, path in enumerate(paths) if path.function), default=0)
        runtimes = [
            PathRuntime(path, self._registry, primary=not position, scored=bool(scorer), has_next=position < last)
            for position, path in enumerate(paths)
        ]
        self.paths = {path.name: path for path in runtimes}
        self._limiter = Limiter(limits, settings, clock)
        self._shedder = LoadShedder(load, settings, warnings, self._changed)
        self.sampler = Sampler(runtimes, self._limiter, scorer, self.buffer, warnings)
        admission = Admission(runtimes, self._limiter, self._shedder, load)
        self.chain = Chain(
            runtimes, self._registry, admission, self.sampler, self.buffer, budget_ms, hedge_budget, passthrough
        )
        self.checks = Checks(checks, settings, clock, self._changed)
        if not any(path.function for path in runtimes):
            settings.withdraw("", keep=())

    def connect(self, url: str, token: str | None, wait_s: float) -> None:
        self.connection = Connection(
            url, token, self, self.settings, self.buffer, self._warnings, lambda: self.sampler.busy
        )
        self.connection.start(wait_s)

    def in_use(self) -> None:
        """At the start of each call, record or score."""
        if self.connection and not self.connection.serving:
            if self.connection.is_closed:
                self.connection.note_use_after_close()
            else:
                self.connection.begin_serving()

    def path(self, path: str) -> PathRuntime:
        """With its settings up to date."""
        if path not in self.paths:
            raise ValueError(f"there is no path {path!r}; the paths are {', '.join(self.paths)}")
        if self.buffer.open:
            self.in_use()
        self.settings.refresh()
        return self.paths[path]

    def describe(self) -> Report:
        self.settings.refresh()
        self.checks.advance()
        # The version is read first: a config that lands meanwhile is then acknowledged next time, not too early.
        report = replace(
            self.settings.describe(),
            paths=tuple(
                DeclaredPath(name, tuple(each.name for each in path.stages)) for name, path in self.paths.items()
            ),
            breakers=self._registry.states(),
            transitions=self._registry.transitions(),
            checks=self.checks.describe(),
            level=self._shedder.level(),
            runs_trials=any(path.function for path in self.paths.values()),
            **self._limiter.describe(),
        )
        return self.amend_report(report)

    def acknowledged(self, report: Report, reply: ReportReply) -> None:
        self._limiter.live_instances = max(reply.live_instances, 1)
        if report.joining:
            self._limiter.join(reply.hourly_tokens_left)
        if report.transitions:
            self._registry.confirm(report.transitions[-1].sequence)

    def status(self) -> Status:
        self.settings.refresh()
        connection, buffer = self.connection, self.buffer
        return Status(
            instance=buffer.instance,
            connected=bool(connection and buffer.open and connection.poller.connected),
            error=connection.poller.error if connection else None,
            config_source=self.settings.source,
            config_version=self.settings.version,
            buffered=connection.sender.unsent if connection and buffer.open else 0,
            dropped=buffer.dropped,
            failed_judgements=buffer.failed_judgements,
            live_instances=self._limiter.live_instances,
            level=self._shedder.level(),
            breakers={each.name: each.state for each in self._registry.states()},
        )

    def _changed(self) -> None:
        if self.connection:
            self.connection.reporter.wake()
