"""What hedging does to the wait and to the number of calls, on llmperf's recorded latencies.

Each run with over 100 successes is the primary in turn, with the quickest of them as its fallback. Latencies are drawn
at random from the recordings, the same for each way of hedging. The SDK is the real one, on simulated time. The what-if
is then asked about each hedge twice: from the records without it, and from those with it.
"""

from __future__ import annotations

import argparse
import asyncio
import tempfile
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

import breakerboard as bb
from benchmarks.support import recorded, report, virtual_time
from breakerboard.testing import capture_records
from insights.whatif.deadline_preview import DeadlinePreview
from model.changes.forecasts import Estimate
from model.times import Range
from queries.whatif.predictions import deadline_preview
from store.engine.database import Store
from tests.support import stored

FALLBACK = "groq_70b"
HEDGE_PERCENTILE, DEADLINE_PERCENTILE = 90, 98
PER_SECOND = 5


@dataclass(frozen=True)
class Served:
    records: list[dict[str, Any]]
    calls: int
    declared: dict[str, Any]

    def wait_ms(self, percentile: float) -> float:
        return float(np.percentile([each["total_ms"] for each in self.records], percentile))

    @property
    def fell_back(self) -> float:
        return float(np.mean([each["path"] != "primary" for each in self.records]))


def serve(needs_ms: np.ndarray, deadline_ms: float, budget: float = 0.1, **hedge: Any) -> Served:
    """`needs_ms` has a row for each request, with what the primary and the fallback would take."""
    calls = 0

    def backend(column: int) -> Any:
        async def answer(row: int) -> str:
            nonlocal calls
            calls += 1
            await asyncio.sleep(needs_ms[row, column] / 1000)
            return "answer"

        return answer

    async def main(clock: Any) -> Served:
        primary = bb.Path("primary", backend(0), deadline_ms=deadline_ms, **hedge)
        paths = [primary, bb.Path("fallback", backend(1), deadline_ms=120_000)]
        service, tasks = bb.Service(stored.SERVICE, paths, hedge_budget=budget, url="", clock=clock), []
        with capture_records(service) as records:
            for row in range(len(needs_ms)):
                tasks.append(asyncio.create_task(service.acall(row)))
                await asyncio.sleep(1 / PER_SECOND)
            await asyncio.gather(*tasks)
        described = service._instance.describe()
        return Served(records, calls, {name: getattr(described, name) for name in ("paths", "settings", "breakers")})

    return virtual_time.run(main)


def preview(served: Served) -> DeadlinePreview:
    length = timedelta(seconds=len(served.records) / PER_SECOND)
    start, step = stored.NOW - length, length / len(served.records)
    with tempfile.TemporaryDirectory() as folder, closing(Store(str(Path(folder, "store.db")))) as store:
        stored.report(store, "pod", **served.declared)
        stored.add(store, (each | {"time": start + n * step} for n, each in enumerate(served.records)))
        with stored.view(store) as view:
            return deadline_preview(view, "primary", Range(start, stored.NOW))


def holds(predicted: Estimate, actual: float) -> bool:
    return (predicted.low or 0) <= actual <= (np.inf if predicted.high is None else predicted.high)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000)
    requests = parser.parse_args().requests
    runs, rng = recorded.llmperf_ms(recorded.data_folder()), np.random.default_rng(15)
    held, errors, most_extra, worst_p99 = [], [], 0.0, 0.0
    print("| primary | hedge | p95 wait (ms) | p99 wait (ms) | extra calls | fell back |")
    for name, latencies in runs.items():
        after_ms, deadline_ms = np.percentile(latencies, [HEDGE_PERCENTILE, DEADLINE_PERCENTILE]).round().tolist()
        needs_ms = np.column_stack([rng.choice(each, requests) for each in (latencies, runs[FALLBACK])])
        plain = serve(needs_ms, deadline_ms)
        unhedged = preview(plain)
        for mode in (None, "prefer", "race"):
            served = serve(needs_ms, deadline_ms, hedge_after_ms=after_ms, hedge=mode) if mode else plain
            extra = (served.calls - plain.calls) / requests
            waits = f"{served.wait_ms(95):,.0f} | {served.wait_ms(99):,.0f}"
            print(f"| {name} | {mode or 'none'} | {waits} | {extra:.1%} | {served.fell_back:.1%} |")
            most_extra, worst_p99 = max(most_extra, extra), max(worst_p99, served.wait_ms(99) / plain.wait_ms(99))
            for known in (unhedged.hedged(hedge_after_ms=after_ms, hedge=mode), preview(served)) if mode else ():
                then = known.at(deadline_ms)
                figures = (then.total_ms_p95, then.extra_calls, then.fallback_share)
                held += map(holds, figures, (served.wait_ms(95), extra, served.fell_back))
                if then.total_ms_p95.estimate:
                    errors.append(abs(then.total_ms_p95.estimate / served.wait_ms(95) - 1))
    report.target("most extra calls for each request", most_extra, at_most=0.1 + 10 / requests)
    report.target("p99 wait with a hedge, against none, at worst", worst_p99, at_most=1.001)
    report.figure("predictions of the p95 that have an estimate", len(errors), f"of {len(held) // 3}")
    report.figure("their largest error", 100 * max(errors), "%")
    report.target(f"share of the what-if's {len(held)} bounds that held", float(np.mean(held)), at_least=0.9)
    report.finish()


if __name__ == "__main__":
    main()
