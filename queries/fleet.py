"""Many instances summed up: by host, by breaker and by health check."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime

from breakerboard._protocol.reports import BreakerState
from insights.fleet import health
from model.changes.change import Change
from model.reports import ReceivedReport
from queries.changes.rollout import rollout, runs_version
from queries.service import ServiceView
from store import catalog


@dataclass(frozen=True, slots=True)
class Host:
    name: str
    instances: int
    live: int
    # Live instances that do not run the newest config.
    behind: int
    releases: list[str]
    levels: list[str]
    dropped: int
    failed_judgements: int
    seen_at: datetime


@dataclass(frozen=True, slots=True)
class FleetBreaker:
    name: str
    # What it would do alone, and on how many instances.
    states: dict[BreakerState, int]
    override: Change | None
    # Whether anything applies the override.
    is_applied: bool
    # What instances say that they are held to. An outside system may be forced by other hands than ours.
    forced: dict[str, int]
    # The paths that it keeps requests off when open.
    paths: list[str]


@dataclass(frozen=True, slots=True)
class Component:
    name: str
    # The polled source that it belongs to. None for the instances' own checks.
    source: str | None
    statuses: dict[health.HealthStatus, int]
    # Of the slowest instance.
    latency_ms: float | None
    checked_at: datetime
    errors: list[str]

    @property
    def status(self) -> health.HealthStatus:
        return health.worst(self.statuses)


def hosts(view: ServiceView) -> list[Host]:
    """Those that need a look come first."""
    by_host: dict[str, list[ReceivedReport]] = defaultdict(list)
    for instance in view.instances:
        by_host[instance.report.host or instance.name].append(instance)
    found = [_host(view, name, instances) for name, instances in by_host.items()]
    return sorted(found, key=lambda host: (host.live == host.instances, not host.behind, not host.dropped, host.name))


def breakers(view: ServiceView) -> list[FleetBreaker]:
    """Paths in the chain's order, then shared breakers."""
    reported: dict[str, list[health.InstanceBreaker]] = defaultdict(list)
    for breaker in view.breakers:
        reported[breaker.name].append(breaker)
    overrides = {change.target: change for change in view.state.overrides(view.now)}
    declared = [target for name, target in view.config if name == "forced"]
    names = dict.fromkeys([*declared, *reported, *view.controls.offered, *overrides])
    paths = view.chain.paths
    if not names and not view.chain.is_run:
        names = dict.fromkeys([*paths, *catalog.names(view.session, view.name, "breaker")])
    return [
        FleetBreaker(
            name,
            dict(Counter(each.state for each in reported[name])),
            overrides.get(name),
            name in overrides and rollout(view, overrides[name]).applied > 0,
            dict(Counter(each.forced for each in reported[name] if each.forced and each.live)),
            [path for path in paths if name in view.chain.breakers_of(path)],
        )
        for name in sorted(names, key=lambda name: paths.index(name) if name in paths else len(paths))
    ]


def components(view: ServiceView) -> list[Component]:
    """Worst first. An instance's overall result is left out, since its components say the same."""
    instances = {each.name for each in view.reporters if each.kind == "instance"}
    grouped: dict[tuple[str | None, str], list[health.CheckResult]] = defaultdict(list)
    for check in view.health.checks:
        if check.source not in instances:
            grouped[check.source, check.name].append(check)
        elif check.name != check.source:
            grouped[None, check.name].append(check)
    found = [
        Component(
            name,
            source,
            dict(Counter(check.status for check in checks)),
            max((check.latency_ms for check in checks if check.latency_ms is not None), default=None),
            max(check.checked_at for check in checks),
            list(dict.fromkeys(check.error for check in checks if check.error)),
        )
        for (source, name), checks in grouped.items()
    ]
    return sorted(found, key=lambda component: health.WORST_FIRST.index(component.status))


def _host(view: ServiceView, name: str, instances: list[ReceivedReport]) -> Host:
    live = [each for each in instances if each.is_live(view.now)]
    return Host(
        name=name,
        instances=len(instances),
        live=len(live),
        behind=sum(not runs_version(view, each, view.state.version) for each in live),
        releases=sorted({each.report.release for each in instances if each.report.release}),
        levels=sorted({each.report.level for each in live if each.report.level}),
        dropped=sum(each.report.dropped for each in instances),
        failed_judgements=sum(each.report.failed_judgements for each in instances),
        seen_at=max(each.seen_at for each in instances),
    )
