"""Turns a span of traffic and the live config into a model of each path, for the simulation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from insights.fleet.chain import PathChain, passed_on
from insights.traffic.correlated_errors import shared_errors
from insights.whatif import attempt_samples
from insights.whatif.attempt_samples import AttemptSample, Ending
from insights.whatif.breaker_model import BreakerModel
from insights.whatif.queueing import QueueSign
from insights.whatif.simulation import Hedge, PathModel, Simulation
from insights.whatif.undone import UndoneDeadline
from model.config.prices import Price
from model.rollups.tally import Metric, Tally
from model.rollups.timeline import Step

# Stands for whatever the app falls back to, when no record has named it. No real path has an empty name.
UNNAMED = ""
ENOUGH_CALLS = 5


@dataclass(frozen=True, slots=True)
class PathConfig:
    """As far as it is known. A sender of plain records declares none of it."""

    deadline_ms: float | None = None
    # Every deadline that it had while the evidence was gathered.
    deadlines_ms: tuple[float, ...] = ()
    has_stage_deadlines: bool = False
    # None if its breaker is unknown, or forced closed.
    breaker: BreakerModel | None = None
    # The windows of its instances' breakers, where they differ from `breaker`'s.
    other_breakers: tuple[BreakerModel, ...] = ()
    # False if some instance does not report its breaker's window, as older SDKs do not.
    knows_window: bool = True
    forced_open: bool = False
    # Whether it has the setting `finish_rate`.
    can_finish: bool = False
    undone: tuple[UndoneDeadline, ...] = ()
    hedge_after_ms: float | None = None
    hedge_mode: str = "prefer"

    @property
    def hedge(self) -> Hedge | None:
        return None if self.hedge_after_ms is None else Hedge(self.hedge_after_ms, self.hedge_mode)

    def ruling_out(self, deadline_ms: float) -> UndoneDeadline | None:
        return next((each for each in self.undone if each.rules_out(deadline_ms)), None)


@dataclass(frozen=True, slots=True)
class Evidence:
    tally: Tally
    chain: PathChain
    config: Mapping[str, PathConfig] = field(default_factory=dict)
    budget_ms: float | None = None
    # A longer span, for the fallbacks that were idle in `tally`.
    earlier: Tally = field(default_factory=Tally)
    # By metric and path, some exact latencies of answers, which place values inside a crowded histogram bucket.
    exact_ms: Mapping[tuple[Metric, str], Sequence[float]] = field(default_factory=dict)
    # How long `tally` took to gather, leaving out any time before the service's first request.
    length: timedelta = timedelta(0)
    prices: Mapping[str, Price] = field(default_factory=dict)
    # `tally` in steps of time, and the steps that led up to it. With none, requests are taken to be independent.
    steps: Sequence[Step] = ()
    steps_before: Sequence[Step] = ()
    # For the path whose deadline is in question, what shows that its calls queue.
    queue: QueueSign | None = None
    # The extra calls that hedging may make for each request.
    hedge_budget: float | None = None

    def of(self, path: str) -> PathConfig:
        return self.config.get(path) or PathConfig()

    def hedged(self, path: str, setting: str, value: float | str | None) -> Evidence:
        """The same traffic, with another value of the path's `hedge` or `hedge_after_ms`."""
        if setting == "hedge":
            config = replace(self.of(path), hedge_mode=str(value))
        else:
            config = replace(self.of(path), hedge_after_ms=None if value is None else float(value))
        return replace(self, config={**self.config, path: config})

    @property
    def paths(self) -> list[str]:
        """In order. Where none is declared, a path that is reached more often comes earlier."""
        if self.chain.declared:
            return list(self.chain.paths)
        return sorted(self.chain.paths, key=lambda path: (path != self.chain.primary, -reached(self.tally, path)))

    def breaker(self, path: str) -> BreakerModel | None:
        """The breaker, if a deadline decides when it trips. Where faults do, it is taken to go on as it has."""
        faults = self.tally.count(Metric.MISS, path, "error") + self.tally.count(Metric.MISS, path, "empty")
        by_faults = self.tally.count(Metric.MISS, path, "breaker_open") > 0 and (
            faults >= self.tally.count(Metric.MISS, path, "deadline")
        )
        return None if by_faults else self.of(path).breaker


def reached(tally: Tally, path: str) -> float:
    return tally.count(Metric.ANSWERED, path) + passed_on(tally, path)


def calls_made(sample: AttemptSample) -> float:
    return sample.count(Ending.ANSWER, Ending.FAULT, Ending.CUT, Ending.CANCELLED)


def build_simulation(evidence: Evidence, subject: str | None) -> Simulation:
    """`subject` is the path whose deadline is in question, if there is one."""
    tally, paths = evidence.tally, evidence.paths
    overhead_ms, untold_ms = _unaccounted(tally, paths[0])
    models = []
    arriving = tally.requests
    shared = shared_errors(tally, paths)
    faults_before = 0.0
    for path in paths:
        sample = _sample(evidence, path, path == subject, shared[path])
        calls, cut_off, witnesses = calls_made(sample), 0.0, 0.0
        if path == subject:
            cut_off = sample.count(Ending.CUT)
            finished = attempt_samples.sampled_calls(
                tally, Metric.LATE, path, evidence.exact_ms.get((Metric.LATE, path), ())
            )
            sample, witnesses = attempt_samples.impute_cut_offs(sample, finished)
        if (untold := arriving - reached(tally, path)) >= 0.5 and (path == paths[0] or calls):
            is_first = path == paths[0]
            passed_by = AttemptSample.of(
                [untold_ms / untold * is_first], [untold], Ending.UNTOLD if is_first else Ending.SKIPPED
            )
            sample = AttemptSample.joined([sample, passed_by])
        arriving -= tally.count(Metric.ANSWERED, path) + tally.count(Metric.FAILED, path)
        faults, fatal = (sum(tally.count(m, path, c) for c in ("error", "empty")) for m in (Metric.MISS, Metric.FAILED))
        models.append(
            PathModel(
                path,
                sample if sample.count() else None,
                evidence.of(path).deadline_ms,
                gives_up=fatal / faults if faults else 0,
                inherits=shared[path] / faults_before if faults_before else 0,
                inherited_ms=tally.stat(Metric.MISS, path, "error").mean or 0,
                calls=calls,
                cut_off=cut_off,
                witnesses=witnesses,
                hedge=evidence.of(path).hedge,
            )
        )
        faults_before = faults
    if not evidence.chain.declared and len(paths) == 1 and not tally.count(Metric.FAILED, paths[0], "deadline"):
        models.append(PathModel(UNNAMED, None))
    return Simulation(models, evidence.budget_ms, overhead_ms, evidence.hedge_budget)


def _sample(evidence: Evidence, path: str, is_subject: bool, shared: float) -> AttemptSample:
    config = evidence.of(path)
    # An override is not how the path behaves, and the trips that a deadline causes are worked out afresh.
    ignored = ("forced_open", "breaker_open") if is_subject and evidence.breaker(path) else ("forced_open",)
    sample = attempt_samples.observed(
        evidence.tally,
        path,
        deadlines_ms=config.deadlines_ms,
        has_stage_deadlines=config.has_stage_deadlines,
        ignored_causes=ignored,
        ignored_errors=shared,
        exact_ms=evidence.exact_ms.get((Metric.ANSWERED, path), ()),
    )
    if path == evidence.chain.primary or sample.count() >= 4 * ENOUGH_CALLS:
        return sample
    sample = AttemptSample.joined([sample, attempt_samples.sampled_calls(evidence.tally, Metric.SHADOW, path)])
    if sample.count() >= ENOUGH_CALLS or not evidence.earlier:
        return sample
    earlier = attempt_samples.observed(
        evidence.earlier,
        path,
        ignored_causes=("forced_open", "breaker_open", "shed"),
        ignored_errors=shared_errors(evidence.earlier, evidence.paths)[path],
    )
    return AttemptSample.joined([earlier, attempt_samples.sampled_calls(evidence.earlier, Metric.SHADOW, path)])


def _unaccounted(tally: Tally, first: str) -> tuple[float, float]:
    """The wait that no attempt explains: what each request has of it, and the sum of the rest."""
    answers = tally.stat(Metric.ANSWERED, first)
    each_ms = max(0, (tally.stat(Metric.WAIT, first).mean or 0) - (answers.mean or 0))
    waited_ms, tried_ms = (
        sum(cell.total for metric in metrics for cell in tally.cells(metric))
        for metrics in ((Metric.WAIT, Metric.FAILED), (Metric.ANSWERED, Metric.MISS))
    )
    return each_ms, max(0, waited_ms - tried_ms - each_ms * tally.requests)
