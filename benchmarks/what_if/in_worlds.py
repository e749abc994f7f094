"""Whether the bounds hold where traffic drifts, comes in runs, or queues. All of the traffic is simulated.

A run stores half an hour under one deadline, and asks the what-if as the Controls page does. The world then goes on for
15 minutes under each of the deadlines asked about, with the same requests and with its queue as it stood.
"""

from __future__ import annotations

import math
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.support import report, worlds
from benchmarks.support.worlds import Requests, Served
from benchmarks.what_if.backends import GIVES_UP, Setup, serve
from breakerboard._policies.breaker import TUNED
from breakerboard._protocol.records import Attempt, Record
from breakerboard._protocol.reports import BreakerReport, DeclaredPath, DeclaredSetting, Report
from controlplane.plane import ControlPlane
from insights.whatif.breaker_model import DEFAULT_WINDOW
from insights.whatif.inputs import Evidence
from insights.whatif.predictor import Predictor
from model.access import LOCAL
from model.changes.change import Change
from model.changes.forecasts import Estimate, Forecast
from model.reports import ReceivedReport
from queries.whatif import predictions
from store.changes import changelog
from store.engine.database import Store
from store.fleet import latest_reports
from store.requests import ingest

PAST_S, NEXT_S = 1800, 900
FINISH_RATE, SCORE_RATE = 0.1, 0.2
# The deadlines that are asked about, as multiples of the live one.
ASKED = (0.8, 1, 1.25, 1.6, 2.5)
FIGURES = ("fallback", "no answer", "p95", "score")
_TRIED_S = 1440, 1560
_SERVICE, _SCORE = "simulated", "faithfulness"
_NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)


@dataclass(frozen=True)
class WorldRun:
    evidence: Evidence
    # By deadline, what each of the `FIGURES` came to.
    came: dict[float, tuple[float, ...]]


@dataclass(frozen=True)
class Coverage:
    # By figure, the share of predictions whose bounds held.
    held: dict[str, float]
    # Of the fallback share: the mean width of its bounds, the share of predictions with an estimate, and how often the
    # bounds of those held.
    width: float
    estimated: float
    held_if_estimated: float
    # The share of runs in which a queue was found.
    queues: float


def run(setup: Setup, seed: int, data: Path | None = None) -> WorldRun:
    rng = np.random.default_rng([seed, zlib.crc32(setup.name.encode())])
    requests, live_ms = worlds.draw(setup.world, PAST_S + NEXT_S, rng, data), float(rng.integers(80, 121) * 10)
    if setup.is_paced:
        requests = replace(requests, at_s=np.linspace(0, PAST_S + NEXT_S, len(requests), endpoint=False))
    is_past, finishes = requests.at_s < PAST_S, rng.random(len(requests)) < FINISH_RATE
    is_tried = (requests.at_s >= _TRIED_S[0]) & (requests.at_s < (_TRIED_S[1] if setup.doubled == 1 else PAST_S))
    had_ms = np.where(is_tried & (rng.random(len(requests)) < setup.doubled), 2 * live_ms, live_ms)
    came = {}
    for deadline_ms in (live_ms * each for each in ASKED):
        served = serve(setup, requests, np.where(is_past, had_ms, deadline_ms), finishes)
        shares = served.fell_back[~is_past].mean(), served.failed[~is_past].mean()
        p95_ms, score = np.quantile(served.waits_ms[~is_past], 0.95), served.scores[~is_past & ~served.failed].mean()
        came[deadline_ms] = (*shares, p95_ms, score)
    past = serve(setup, requests, had_ms, finishes)
    records = _records(requests, past, had_ms, finishes, rng.random(len(requests)) < SCORE_RATE)
    changes = _set_and_undone(2 * live_ms) if setup.doubled == 1 else []
    return WorldRun(_gathered([each for each in records if each.time < _NOW], _report(setup, live_ms), changes), came)


def coverage(runs: list[WorldRun], *, is_plain: bool = False) -> Coverage:
    """`is_plain` is the baseline: a replay that takes requests to be independent, with the default breaker window."""
    held, shares = [], []
    for each in runs:
        predictor = Predictor(_plain(each.evidence) if is_plain else each.evidence, "primary")
        for deadline_ms, came in each.came.items():
            forecast = predictor.at_deadline(deadline_ms).forecast
            held.append([holds(*pair) for pair in zip(_figures(forecast), came, strict=True)])
            shares.append(forecast.fallback_share)
    has_estimate = np.array([share.estimate is not None for share in shares])
    return Coverage(
        dict(zip(FIGURES, np.mean(held, axis=0).tolist(), strict=True)),
        float(np.mean([1 if share.low is None else share.high - share.low for share in shares])),
        float(has_estimate.mean()),
        float(np.array(held)[has_estimate, 0].mean()) if has_estimate.any() else math.nan,
        0 if is_plain else float(np.mean([each.evidence.queue is not None for each in runs])),
    )


def holds(bounds: Estimate, value: float) -> bool:
    """A prediction that gives no bounds at all does not count as holding."""
    return bounds.low is not None and bounds.low <= value and (bounds.high is None or value <= bounds.high)


def print_coverage(setup: Setup, runs: list[WorldRun]) -> None:
    print(f"\n{setup.name}: {len(runs)} runs of {len(ASKED)} deadlines")
    plain, found = coverage(runs, is_plain=True), coverage(runs)
    for title, each in (("plain replay", plain), ("what-if", found)):
        held = ", ".join(f"{name} {share:.1%}" for name, share in each.held.items())
        estimates = f"an estimate in {each.estimated:.0%}, of which {each.held_if_estimated:.0%} held"
        print(f"  {title}: held {held}; width {100 * each.width:.1f} points; {estimates}")
    report.figure("  a queue was found in", 100 * found.queues, "% of runs")
    name, least = f"  {setup.name}: least often that a bound held, %", 100 * min(found.held.values())
    if setup.is_blind_spot:
        report.figure(name, least, "(a known blind spot, with no target)")
    else:
        report.target(name, least, at_least=90)


def _figures(forecast: Forecast) -> tuple[Estimate, ...]:
    score = forecast.scores.get(_SCORE, Estimate())
    return forecast.fallback_share, forecast.failed_share, forecast.total_ms_p95, score


def _plain(evidence: Evidence) -> Evidence:
    config, (window, min_calls) = evidence.of("primary"), DEFAULT_WINDOW
    breaker = config.breaker and replace(config.breaker, window=window, min_calls=min_calls)
    usual = {**evidence.config, "primary": replace(config, breaker=breaker, knows_window=True)}
    return replace(evidence, config=usual, steps=(), steps_before=(), queue=None)


def _set_and_undone(deadline_ms: float) -> list[Change]:
    change = partial(Change, service=_SERVICE, name="deadline_ms", target="primary", actor="", reason="")
    set_at, undone_at = (_NOW - timedelta(seconds=PAST_S - at_s) for at_s in _TRIED_S)
    return [
        change(version=1, fingerprint="a", kind="deadline", value=deadline_ms, time=set_at),
        change(version=2, fingerprint="b", kind="undo", undoes=1, time=undone_at, idempotency_key="guard-a"),
    ]


def _gathered(records: list[Record], declared: Report, changes: list[Change]) -> Evidence:
    with tempfile.TemporaryDirectory() as scratch, closing(Store(f"{scratch}/store.db")) as store:
        with store.write() as session:
            ingest.add_records(session, records, _NOW, store.retention)
            latest_reports.save(session, [ReceivedReport(_SERVICE, "instance", "one", declared, _NOW)], _NOW)
            for change in changes:
                changelog.append(session, change)
        with ControlPlane(store, clock=lambda: _NOW).view(LOCAL, _SERVICE) as view:
            return predictions.current_evidence(view, "primary")[1]


def _report(setup: Setup, deadline_ms: float) -> Report:
    settings, breakers = [DeclaredSetting("deadline_ms", "primary", deadline_ms)], ()
    if breaker := setup.breaker:
        settings += [DeclaredSetting(name, "primary", getattr(breaker, name)) for name in TUNED]
        window = {"window": breaker.window, "min_calls": breaker.min_calls} if setup.reports_window else {}
        breakers = (BreakerReport("primary", "closed", **window),)
    paths = DeclaredPath("primary"), DeclaredPath("fallback")
    return Report(paths=paths, settings=tuple(settings), breakers=breakers)


def _records(
    requests: Requests, served: Served, deadlines_ms: np.ndarray, finishes: np.ndarray, is_scored: np.ndarray
) -> Iterator[Record]:
    def record(began_s: float, took_ms: float, **fields: object) -> Record:
        return Record(service=_SERVICE, time=_NOW + timedelta(seconds=began_s - PAST_S + took_ms / 1000), **fields)

    for i, at_s in enumerate(requests.between(0, PAST_S).at_s.tolist()):
        ms, wait_ms, fails = float(served.primary_ms[i]), float(served.waits_ms[i]), served.failed[i]
        deadline_ms = float(deadlines_ms[i])
        scores = {_SCORE: float(served.scores[i])} if is_scored[i] and not fails else {}
        if served.by_primary[i]:
            yield record(at_s, ms, path="primary", latency_ms=ms, scores=scores)
            continue
        if np.isnan(ms):
            first = Attempt("primary", 0, "breaker_open")
        else:
            first = (
                Attempt("primary", deadline_ms, "deadline")
                if ms > deadline_ms
                else Attempt("primary", ms, "error", "Down")
            )
        last = {"latency_ms": wait_ms - first.latency_ms, **({"cause": "error", "error": "Down"} if fails else {})}
        yield record(at_s, wait_ms, path="fallback", earlier_attempts=(first,), scores=scores, **last)
        if first.cause == "deadline" and finishes[i]:
            ran_ms = min(ms, GIVES_UP * deadline_ms)
            end = {"latency_ms": ran_ms, "cause": "deadline" if ran_ms < ms else "error" if fails else None}
            yield record(at_s, ran_ms, path="primary", kind="late", cut_at_ms=deadline_ms, **end)
