"""How near the estimates come where requests are independent.

Latencies are resampled from the llmperf runs with over 100 successes; the chain around them is simulated. Each trial
stores 5,000 requests made under one deadline, asks the what-if about others, and then makes 5,000 fresh requests
under each of those.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from benchmarks.support import recorded, report
from benchmarks.what_if.in_worlds import holds
from breakerboard import BreakerSettings
from breakerboard._policies.breaker import TUNED, Breaker
from breakerboard._protocol.records import Attempt, Record
from breakerboard._protocol.reports import BreakerReport, DeclaredPath, DeclaredSetting, Report
from breakerboard._settings import LiveSettings
from breakerboard.testing import FakeClock
from controlplane.plane import ControlPlane
from insights.whatif.deadline_preview import WhatIf
from model.access import LOCAL
from model.reports import ReceivedReport
from model.times import Range
from queries.whatif.predictions import deadline_preview
from store.engine.database import Store
from store.fleet import latest_reports
from store.requests import ingest

REQUESTS = 5000
FINISH_RATE = 0.25
_PER_S = 5
_NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)
_RANGE = Range.last(timedelta(seconds=REQUESTS / _PER_S), _NOW)
_SCORES = {"primary": 0.91, "fallback": 0.78}


@dataclass(frozen=True)
class Chain:
    """A primary and a fallback. With neither a breaker nor a budget, it sends plain records and declares nothing."""

    primary_ms: np.ndarray
    fallback_ms: np.ndarray
    finish_rate: float = 0
    breaker: BreakerSettings | None = None
    budget_ms: float | None = None


@dataclass(frozen=True)
class Traffic:
    needs_ms: np.ndarray
    fallback_ms: np.ndarray
    turned_away: np.ndarray
    by_primary: np.ndarray
    failed: np.ndarray
    waits_ms: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True)
class Trial:
    kind: str
    predicted: WhatIf
    fallback_share: float
    failed_share: float
    p95_ms: float
    score: float
    # Whether the p95 is where it jumps: a share of 3 to 7%, or a tail so sparse that p94 and p96 are 10% apart.
    jumps: bool

    @property
    def share_error(self) -> float:
        """In points."""
        return 100 * abs(self.predicted.fallback_share.estimate - self.fallback_share)

    @property
    def p95_error(self) -> float:
        """In percent."""
        return 100 * abs(self.predicted.total_ms_p95.estimate / self.p95_ms - 1)

    @property
    def held(self) -> dict[str, bool]:
        return {
            "share": holds(self.predicted.fallback_share, self.fallback_share),
            "p95": holds(self.predicted.total_ms_p95, self.p95_ms),
            "score": holds(self.predicted.scores["faithfulness"], self.score),
        }


def serve(chain: Chain, deadline_ms: float, rng: np.random.Generator) -> Traffic:
    needs_ms, fallback_ms = rng.choice(chain.primary_ms, REQUESTS), rng.choice(chain.fallback_ms, REQUESTS)
    turned_away = np.zeros(REQUESTS, bool)
    if chain.breaker:
        breaker = Breaker("primary", chain.breaker, LiveSettings(FakeClock()), lambda *_: None)
        for i in range(REQUESTS):
            permit = breaker.admit(i / _PER_S, i / _PER_S)
            turned_away[i] = isinstance(permit, str)
            if not turned_away[i]:
                breaker.record(permit, None if needs_ms[i] <= deadline_ms else "deadline", i / _PER_S)
    by_primary = (needs_ms <= deadline_ms) & ~turned_away
    waits_ms = np.where(by_primary, needs_ms, np.where(turned_away, 0, deadline_ms) + fallback_ms)
    budget_ms = chain.budget_ms or np.inf
    means = np.where(by_primary, _SCORES["primary"], _SCORES["fallback"])
    scores = rng.beta(14 * means, 14 * (1 - means))
    return Traffic(
        needs_ms, fallback_ms, turned_away, by_primary, waits_ms > budget_ms, waits_ms.clip(max=budget_ms), scores
    )


def _records(service: str, chain: Chain, deadline_ms: float, rng: np.random.Generator) -> Iterator[Record]:
    traffic = serve(chain, deadline_ms, rng)
    for i, (needs_ms, wait_ms) in enumerate(zip(traffic.needs_ms.tolist(), traffic.waits_ms.tolist(), strict=True)):
        common = {"service": service, "time": _RANGE.start + timedelta(seconds=i / _PER_S)}
        scores = {"faithfulness": float(traffic.scores[i])} if i % 10 == 0 and not traffic.failed[i] else {}
        if traffic.by_primary[i]:
            yield Record(path="primary", latency_ms=needs_ms, scores=scores, **common)
            continue
        cause, spent_ms = ("breaker_open", 0) if traffic.turned_away[i] else ("deadline", deadline_ms)
        earlier = (Attempt(path="primary", latency_ms=spent_ms, cause=cause),)
        last = {"latency_ms": wait_ms - spent_ms, "cause": "budget" if traffic.failed[i] else None}
        yield Record(path="fallback", earlier_attempts=earlier, scores=scores, **last, **common)
        if cause == "deadline" and rng.random() < chain.finish_rate:
            # As the SDK does, it gives up on a call after ten deadlines.
            end = {
                "latency_ms": min(needs_ms, 10 * deadline_ms),
                "cause": "deadline" if needs_ms > 10 * deadline_ms else None,
            }
            yield Record(path="primary", kind="late", cut_at_ms=deadline_ms, **end, **common)


def _declaration(chain: Chain, deadline_ms: float) -> Report:
    settings = [
        DeclaredSetting("deadline_ms", "primary", deadline_ms),
        DeclaredSetting("budget_ms", "", chain.budget_ms),
    ]
    settings += [DeclaredSetting(name, "primary", getattr(chain.breaker, name)) for name in TUNED if chain.breaker]
    breakers = [BreakerReport("primary", "closed", None, None, b.window, b.min_calls) for b in (chain.breaker,) if b]
    paths = DeclaredPath("primary"), DeclaredPath("fallback")
    return Report(paths=paths, settings=tuple(settings), breakers=tuple(breakers))


def _trials(
    store: Store, chain: Chain, live_ms: float, asked: list[tuple[str, float]], rng: np.random.Generator
) -> Iterator[Trial]:
    service = f"trial-{rng.integers(2**62)}"
    with store.write() as session:
        ingest.add_records(session, list(_records(service, chain, live_ms, rng)), _NOW, store.retention)
        if chain.breaker or chain.budget_ms:
            latest_reports.save(
                session, [ReceivedReport(service, "instance", "one", _declaration(chain, live_ms), _NOW)], _NOW
            )
    with ControlPlane(store, clock=lambda: _NOW).view(LOCAL, service) as view:
        preview = deadline_preview(view, "primary", _RANGE)
    for kind, deadline_ms in asked:
        then = serve(chain, deadline_ms, rng)
        off_primary, failed = 1 - then.by_primary.mean(), then.failed.mean()
        p94, p95, p96 = np.quantile(then.waits_ms, (0.94, 0.95, 0.96))
        jumps = 0.03 <= off_primary <= 0.07 or p96 > 1.1 * p94
        yield Trial(
            kind, preview.at(deadline_ms), off_primary - failed, failed, p95, then.scores[~then.failed].mean(), jumps
        )


def run(data: Path, rounds: int, seed: int = 0) -> list[Trial]:
    rng, runs, trials = np.random.default_rng(seed), recorded.llmperf_ms(data), []
    fastest = min(runs.values(), key=np.median)
    for primary_ms in runs.values():
        # The fallback has the fastest run's shape, at a third of the primary's median.
        fallback_ms = fastest * np.median(primary_ms) / np.median(fastest) / 3

        def between(low: float, high: float, primary_ms: np.ndarray = primary_ms) -> float:
            """A deadline that this share of the calls would meet, in whole milliseconds."""
            return float(np.quantile(primary_ms, rng.uniform(low, high)).round())

        with tempfile.TemporaryDirectory() as scratch, closing(Store(f"{scratch}/store.db")) as store:
            for _ in range(rounds):
                share = rng.uniform(0.6, 0.9)
                live_ms = between(share, share)
                tighter = [("tighter", between(0.1, share)) for _ in range(4)]
                looser = [max(between(share, 1), 1.02 * live_ms) for _ in range(4)]
                sampled = Chain(primary_ms, fallback_ms, FINISH_RATE)
                trials += _trials(store, sampled, live_ms, [*tighter, *(("looser", ms) for ms in looser)], rng)
                # Its budget leaves the fallback about half the time that it needs after one of the looser deadlines.
                budget_ms = looser[0] + np.median(fallback_ms)
                if live_ms + fallback_ms.max() < budget_ms:
                    budgeted = Chain(primary_ms, fallback_ms, FINISH_RATE, budget_ms=float(budget_ms))
                    trials += _trials(store, budgeted, live_ms, [("budget", looser[0])], rng)
                asked = [*(("unsampled", ms) for ms in looser), *(("breaker", between(0.05, 0.6)) for _ in range(2))]
                trials += _trials(store, Chain(primary_ms, fallback_ms), live_ms, asked[:4], rng)
                trials += _trials(
                    store, Chain(primary_ms, fallback_ms, breaker=BreakerSettings()), live_ms, asked[4:], rng
                )
    return trials


def print_errors(trials: list[Trial]) -> None:
    for kind, title in (
        ("tighter", "tighter deadline"),
        ("looser", f"looser deadline, {FINISH_RATE:.0%} of cut-off calls finished"),
        ("unsampled", "looser deadline, none finished"),
        ("breaker", "tighter deadline, with the SDK's breaker"),
        ("budget", "looser deadline that squeezes the budget"),
    ):
        chosen = [trial for trial in trials if trial.kind == kind]
        estimated = [trial for trial in chosen if trial.predicted.fallback_share.estimate is not None]
        print(f"\n{title}: {len(chosen):,} trials, {len(estimated):,} with an estimate")
        _print_kind(estimated, is_target=kind in ("tighter", "looser"))
        for name in ("share", "p95", "score") if chosen else ():
            report.target(
                f"  {name} bounds held, % of trials", 100 * np.mean([t.held[name] for t in chosen]), at_least=90
            )


def _print_kind(trials: list[Trial], *, is_target: bool) -> None:
    steady = [trial for trial in trials if not trial.jumps and trial.predicted.total_ms_p95.estimate is not None]
    for name, errors, most in (
        ("share error, points", [trial.share_error for trial in trials], 3),
        (f"p95 error away from a jump ({len(steady):,} trials), %", [trial.p95_error for trial in steady], 10),
    ):
        if errors:
            median, usual = np.quantile(errors, (0.5, 0.95))
            within = np.mean(np.array(errors) <= most)
            print(f"  {name}: median {median:.2g}, worst {max(errors):.3g}, at most {most} in {within:.1%} of trials")
            if is_target:
                report.target("    95th percentile", usual, at_most=most)
