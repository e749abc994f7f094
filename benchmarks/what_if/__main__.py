"""BREAKERBOARD_TEST_DATA=... python -m benchmarks.what_if [--quick] [--seed N] [--runs N] [--only NAME]"""

import argparse

from benchmarks.support import recorded, report
from benchmarks.what_if import in_worlds, resampled
from benchmarks.what_if.backends import SETUPS


def main() -> None:
    parser = argparse.ArgumentParser(description="How well the deadline what-if predicts what then happens.")
    parser.add_argument("--quick", action="store_true", help="a few runs, too few to hold against the targets")
    parser.add_argument("--seed", type=int, default=20000, help="that of the first run")
    parser.add_argument("--runs", type=int, default=100, help="in each world")
    parser.add_argument("--only", choices=["resampled", "worlds", *(setup.name for setup in SETUPS)])
    asked, data = parser.parse_args(), recorded.data_folder()
    seeds = range(asked.seed, asked.seed + (3 if asked.quick else asked.runs))
    for setup in SETUPS:
        if asked.only in (None, "worlds", setup.name):
            in_worlds.print_coverage(setup, [in_worlds.run(setup, seed, data) for seed in seeds])
    if asked.only in (None, "resampled"):
        resampled.print_errors(resampled.run(data, 2 if asked.quick else 10, asked.seed))
    report.finish()


if __name__ == "__main__":
    main()
