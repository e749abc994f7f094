"""How often the quality watch cries wolf, and how soon it sees a real drop. Seeded, and nothing is timed.

The scores are resampled from the model-labelled groundedness in Azure-Samples/ai-rag-chat-evaluator, which is
nearly all 5 with a few 3 and 1. They are summed into the same steps that the server reads from its rollups, and
the server's own rule looks at them once every simulated minute.

    BREAKERBOARD_TEST_DATA=FOLDER python -m benchmarks.quality_alerts [--quick]
"""

import argparse
import csv
import os
import sys
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np

from benchmarks.support import report
from insights.quality.score_watch import BASELINE
from insights.stats import means
from insights.stats.drift_test import FloatArray, ScoreSeries
from model.rollups.tally import Stat
from model.rollups.tiers import TIERS
from model.times import from_ms
from store.rollups import history

MINUTE_MS, DAY_MS = 60_000, 86_400_000
SCORES_A_MINUTE = 2
SPOILED = 0.15
_BASELINE_MS = BASELINE // timedelta(milliseconds=1)
_KEPT_WHOLE = dict.fromkeys(TIERS, -_BASELINE_MS)


def groundedness(folder: Path, run: str) -> FloatArray:
    with (folder / run / "scores.csv").open(newline="") as file:
        cells = [row["gpt_groundedness"] for row in csv.DictReader(file)]
    return np.array([float(cell) for cell in cells if cell != "(Failed)"])


@dataclass
class Stream:
    """One path's scores, from time 0."""

    times_ms: np.ndarray
    values: FloatArray

    @classmethod
    def drawn(cls, rng: np.random.Generator, pool: FloatArray, per_minute: float, days: float) -> "Stream":
        count = rng.poisson(per_minute * 1440 * days)
        return cls(np.sort(rng.integers(0, round(days * DAY_MS), count)), rng.choice(pool, count))

    def spoil(self, rng: np.random.Generator, start_ms: int, end_ms: int) -> None:
        within = (self.times_ms >= start_ms) & (self.times_ms < end_ms)
        self.values[within & (rng.random(len(self.values)) < SPOILED)] = 1

    def between(self, start_ms: int, end_ms: int) -> int:
        return int(self.times_ms.searchsorted(end_ms) - self.times_ms.searchsorted(start_ms))

    def series(self, now_ms: int) -> ScoreSeries:
        spans = history.spans(now_ms - _BASELINE_MS, now_ms, _KEPT_WHOLE)
        edges = np.concatenate([*(np.arange(s.start_ms, s.end_ms, s.tier * 1000) for s in spans), [spans[-1].end_ms]])
        places = self.times_ms.searchsorted(np.minimum(edges, now_ms))
        values, counts = self.values[places[0] : places[-1]], np.diff(places)
        used = counts > 0
        totals, squares = (np.add.reduceat(each, places[:-1][used] - places[0]) for each in (values, values * values))
        return ScoreSeries(
            edges[:-1][used], edges[1:][used], counts[used].astype(float), totals, squares, values.min(), values.max()
        )


def false_alerts(pool: FloatArray, seed: int, days: float, per_minute: float = SCORES_A_MINUTE) -> int:
    """From an empty store, so the first hours, with hardly any baseline, count too."""
    stream = Stream.drawn(np.random.default_rng([1, seed]), pool, per_minute, days)
    alerts, fall, ended_at = 0, None, None
    for now_ms in range(int(stream.times_ms[0]) + 1, round(days * DAY_MS), MINUTE_MS):
        series = stream.series(now_ms)
        if fall is None:
            fall = series.drop(not_before=ended_at)
            alerts += fall is not None
        elif series.is_back(fall.since, fall.reference):
            fall, ended_at = None, from_ms(now_ms)
    return alerts


def plain_test_alerts(pool: FloatArray, seed: int, days: float) -> int:
    """For comparison, on the same scores: a one-sided z-test at 5% of the last hour against the week before it."""
    stream = Stream.drawn(np.random.default_rng([1, seed]), pool, SCORES_A_MINUTE, days)
    now_ms = np.arange(120 * MINUTE_MS, round(days * DAY_MS), MINUTE_MS)
    first, split, last = (stream.times_ms.searchsorted(now_ms - ago) for ago in (_BASELINE_MS, 60 * MINUTE_MS, 0))
    totals, squares = (np.concatenate([[0], np.cumsum(stream.values**power)]) for power in (1, 2))
    before, after = (totals[split] - totals[first]) / (split - first), (totals[last] - totals[split]) / (last - split)
    variance = (squares[split] - squares[first]) / (split - first) - before**2
    fires = before - after > 1.645 * np.sqrt(variance * (1 / (last - split) + 1 / (split - first)))
    return int((fires[1:] & ~fires[:-1]).sum())


def scores_to_catch_and_clear(
    pool: FloatArray, seed: int, per_minute: float, baseline_days: float = 7
) -> tuple[float, float]:
    """How many spoiled scores it takes to fire, and how many sound ones to end once the cause is mended.

    The cause is mended 150 scores after the alert. Infinity stands for more than 1,000.
    """
    rng = np.random.default_rng([2, seed])
    patience_ms = round(1000 / per_minute) * MINUTE_MS
    start_ms = round(baseline_days * DAY_MS) + int(rng.integers(60 * MINUTE_MS))
    stream = Stream.drawn(rng, pool, per_minute, (start_ms + 3 * patience_ms) / DAY_MS)
    sound = stream.values.copy()
    stream.spoil(rng, start_ms, start_ms + 2 * patience_ms)
    for now_ms in range(start_ms, start_ms + patience_ms, MINUTE_MS):
        if fall := stream.series(now_ms).drop():
            break
    else:
        return np.inf, np.inf
    caught, mended_ms = stream.between(start_ms, now_ms), now_ms + round(150 / per_minute) * MINUTE_MS
    stream.values = np.where(stream.times_ms < mended_ms, stream.values, sound)
    for later_ms in range(now_ms, mended_ms + patience_ms, MINUTE_MS):
        if stream.series(later_ms).is_back(fall.since, fall.reference):
            return caught, stream.between(mended_ms, later_ms)
    return caught, np.inf


def baseline_verdicts(folder: Path) -> list[means.Comparison]:
    """Two runs of the same app, each compared with the other."""
    runs = [groundedness(folder, name) for name in ("baseline_1", "baseline_2")]
    first, second = (Stat(len(run), float(run.sum()), float(run @ run)) for run in runs)
    return [means.compare(first, second), means.compare(second, first)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    runs, trials = (1, 9) if parser.parse_args().quick else (10, 101)
    data = os.environ.get("BREAKERBOARD_TEST_DATA") or sys.exit("set BREAKERBOARD_TEST_DATA")
    folder = Path(data, "azure-rag-eval")
    pool = groundedness(folder, "text_retrieval")

    plain = [plain_test_alerts(pool, seed, 30) for seed in range(runs)]
    report.figure(f"a plain 5% test: false alerts in 30 days, mean of {runs} runs", float(np.mean(plain)))
    false = [false_alerts(pool, seed, 30) for seed in range(runs)]
    report.figure(f"false alerts in all {runs} runs of 30 days", sum(false))
    report.target("false alerts in 30 days, in the worst run", max(false), at_most=1)
    for name, per_minute, baseline_days in (
        ("all the traffic", SCORES_A_MINUTE, 7),
        ("5% of the traffic", 0.05 * SCORES_A_MINUTE, 7),
        ("all the traffic, after only 6 hours", SCORES_A_MINUTE, 0.25),
    ):
        caught, cleared = np.array(
            [scores_to_catch_and_clear(pool, n, per_minute, baseline_days) for n in range(trials)]
        ).T
        report.target(f"{name}: median scores until caught, of {trials} trials", float(np.median(caught)), at_most=250)
        report.figure(f"{name}: 90th percentile", float(np.quantile(caught, 0.9, method="higher")), "scores")
        report.figure(f"{name}: median sound scores until it ends", float(np.median(cleared)))
        report.figure(f"{name}: trials that ended before the cause was mended", int((cleared < 0).sum()))
    report.target(
        "verdicts of worse between the two baseline runs", baseline_verdicts(folder).count("worse"), at_most=0
    )
    report.finish()


if __name__ == "__main__":
    main()
