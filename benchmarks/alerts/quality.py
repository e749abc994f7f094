"""False quality alerts where scores come in conversations, drift, or follow the mix of questions, and what a real drop
then takes to be caught. Seeded, and nothing is timed.

The scores have the skew of the model-labelled groundedness that `benchmarks.quality_alerts` resamples. The server's own
watch and lifecycle look at them every few simulated minutes.

    BREAKERBOARD_TEST_DATA=FOLDER python -m benchmarks.alerts.quality [--quick] [--seed N] [--only WORDS]
"""

from __future__ import annotations

import argparse

import numpy as np

from benchmarks.alerts.looks import Looks
from benchmarks.alerts.quality_worlds import SCORE_WORLDS, ScoreWorld, answers
from benchmarks.alerts.rollups import DAY_MS, HOUR_MS, MINUTE_MS
from benchmarks.quality_alerts import groundedness
from benchmarks.support import recorded, report

_LOOK_MS = 5 * MINUTE_MS
_PATIENCE_MS = DAY_MS


def false_alerts(world: ScoreWorld, pool: np.ndarray, seed: int, days: float = 30) -> Looks:
    """From an empty store, so the first hours, with hardly any baseline, count too."""
    looks = Looks(answers(world, pool, days, np.random.default_rng([1, seed])).rollups())
    looks.at_scores(range(_LOOK_MS, round(days * DAY_MS), _LOOK_MS))
    return looks


def scores_to_catch(world: ScoreWorld, pool: np.ndarray, seed: int) -> float:
    """Those of the primary, from when 15% of them turn to the worst after a week. Infinity if a day is not enough."""
    rng = np.random.default_rng([2, seed])
    start_ms = 7 * DAY_MS + int(rng.integers(HOUR_MS))
    end_ms = start_ms + _PATIENCE_MS
    rollups = answers(world, pool, end_ms / DAY_MS, rng).spoiled(start_ms, end_ms, pool.min(), rng).rollups()
    looks = Looks(rollups)
    for now_ms in range(start_ms, end_ms, MINUTE_MS):
        looks.at_scores([now_ms])
        if any(each.path == "primary" for each in looks.critical):
            return rollups.scores[0].between(start_ms, now_ms)
    return np.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seed", type=int, default=2000, help="the first; the rules were tuned on those under 2000")
    parser.add_argument("--only", default="", help="the worlds with these words in their name")
    options = parser.parse_args()
    runs, trials = (1, 5) if options.quick else (2, 11)
    pool = groundedness(recorded.data_folder() / "azure-rag-eval", "text_retrieval")
    for world in (each for each in SCORE_WORLDS if options.only in each.name):
        false = [len(false_alerts(world, pool, options.seed + run).critical) for run in range(runs)]
        report.target(f"{world.name}: false alerts in 30 days, mean of {false}", float(np.mean(false)), at_most=1)
        caught = [scores_to_catch(world, pool, options.seed + trial) for trial in range(trials)]
        report.figure(f"{world.name}: median scores until a drop is caught, of {trials}", float(np.median(caught)))
        report.figure(f"{world.name}: drops not caught in a day", caught.count(np.inf))
    report.finish()


if __name__ == "__main__":
    main()
