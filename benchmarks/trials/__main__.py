"""Trials, guards, verdicts with no control group, and autopilot, in simulated worlds. Seeded, and nothing is timed.

BREAKERBOARD_TEST_DATA=FOLDER python -m benchmarks.trials [--runs N] [--seed N] [--only PART]
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.support import recorded, report
from benchmarks.support.worlds import WORLDS
from benchmarks.trials import autopilot_week, null_changes, real_changes

Draws = Callable[[], Iterator[np.random.Generator]]


def null(draws: Draws, data: Path) -> None:
    for world in null_changes.WORLDS:
        results = [null_changes.trial_verdict(world, rng, data) for rng in draws()]
        moved = np.mean([each in null_changes.MOVED for each in results])
        report.target(f"{world.name}: % of trials of nothing ever said to help or harm", 100 * moved, at_most=5)


def before_after(draws: Draws, data: Path) -> None:
    for world in WORLDS:
        moved, undone = 100 * np.mean([null_changes.before_and_after(world, rng, data) for rng in draws()], axis=0)
        report.figure(f"{world.name}: changes of nothing, with no control group, ever said to help or harm", moved, "%")
        report.figure(f"{world.name}: changes of nothing undone by their guard", undone, "%")


def harm(draws: Draws, data: Path) -> None:
    for world in WORLDS:
        tried, for_all = (
            [real_changes.harm(world, rng, data, as_trial=each) for rng in draws()] for each in (True, False)
        )
        name = f"{world.name}: a harmful trial's own requests until it was stopped, median"
        report.target(name, np.median([each.requests for each in tried]), at_most=100)
        for how, found in ("as a trial", tried), ("for all with a guard", for_all):
            report.figure(f"{world.name}: users harmed {how}, median", np.median([each.harmed for each in found]))
            stopped = [each.harmed for each in found if np.isfinite(each.harmed)]
            report.figure(f"{world.name}: users harmed {how}, most where it was stopped", max(stopped, default=0))
            report.figure(f"{world.name}: runs {how} that were not stopped", len(found) - len(stopped))
            report.figure(f"{world.name}: in force {how}, median", np.median([each.seconds for each in found]), "s")


def gain(draws: Draws, data: Path) -> None:
    for world in WORLDS:
        for how, as_trial in ("by a trial", True), ("by before and after", False):
            needed = [real_changes.requests_to_verdict(world, rng, data, as_trial=as_trial) for rng in draws()]
            report.figure(f"{world.name}: a real gain seen within 15 min {how}", 100 * np.isfinite(needed).mean(), "%")


def autopilot(draws: Draws, data: Path) -> None:
    for world in autopilot_week.WORLDS:
        for week in autopilot_week.run(world, next(draws()), data):
            name = f"{world.name}, from {week.fixed_ms:,} ms"
            moves = f"{week.trials} trials and {week.promotions} promotions"
            report.figure(f"{name}: good answers in time, with {moves}", 100 * week.autopilot, "%")
            report.target(
                f"{name}: points under hindsight", round(100 * (week.hindsight - week.autopilot), 2), at_most=2
            )
            report.target(
                f"{name}: points over the fixed deadline", round(100 * (week.autopilot - week.fixed), 2), at_least=-1
            )


def main() -> None:
    parts = {part.__name__: part for part in (null, before_after, harm, gain, autopilot)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=2000)
    parser.add_argument("--only", choices=parts, action="append")
    asked = parser.parse_args()
    for name in asked.only or parts:
        parts[name](
            lambda: (np.random.default_rng([asked.seed, run]) for run in range(asked.runs)), recorded.data_folder()
        )
    report.finish()


if __name__ == "__main__":
    main()
