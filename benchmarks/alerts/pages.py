"""How often a quiet service pages, and how soon a real incident does. Seeded, and nothing is timed.

The server's own rules and lifecycle look at simulated traffic every 5 simulated seconds. In the quiet months they
do so every 30 s while a share stays high with nothing firing, and at scores every 10 minutes. For comparison, the same
rules also run with `allow_for_swings = false`.

    BREAKERBOARD_TEST_DATA=FOLDER python -m benchmarks.alerts.pages [quiet] [incidents] [--quick] [--seed N]
"""

from __future__ import annotations

import argparse
from itertools import chain
from pathlib import Path

import numpy as np

from benchmarks.alerts.looks import LOOK_MS, Looks, day_of
from benchmarks.alerts.page_worlds import AT_ONE_A_SECOND, QUIET_WORLDS, Incident, QuietWorld, Traffic, traffic
from benchmarks.alerts.rollups import DAY_MS, HOUR_MS, MINUTE_MS
from benchmarks.support import recorded, report
from model.alerts import Alert
from model.config.services import AlertSettings

UNANSWERED = Incident("10% get no answer", failing=0.1)
OUTAGE = Incident("no request gets an answer", failing=1)
HALF = Incident("50% fall back", falling_back=0.5)
JUST_OVER = Incident("25% fall back", falling_back=0.25)
_SCORES_EVERY_MS, _QUIET_EVERY_MS = 10 * MINUTE_MS, 30_000
# These worlds page now and then, and one month says little of a rate near one a month.
_MUCH_DRIFT, _RUNS_WITH_DRIFT = 0.1, 4


def false_pages(
    world: QuietWorld, seed: int, days: float, data: Path | None = None, *, by_threshold_alone: bool = False
) -> list[Alert]:
    """From an empty store, so the first minutes, with nothing known of the service, count too."""
    quiet = traffic(world, days, np.random.default_rng([3, seed]), data)
    looks = _looks(quiet, by_threshold_alone)
    for _ in looks.at_everything(LOOK_MS, round(days * DAY_MS), _SCORES_EVERY_MS, _QUIET_EVERY_MS):
        pass
    return looks.pages


def paged_after_s(
    world: QuietWorld,
    incident: Incident,
    seed: int,
    data: Path | None = None,
    *,
    hours: float = 1,
    by_threshold_alone: bool = False,
    to_the_end: bool = False,
) -> list[float]:
    """The incident begins after a quiet day and lasts for `hours`. Gives its first page, or all of them."""
    rng = np.random.default_rng([4, seed])
    start_ms = DAY_MS + int(rng.integers(HOUR_MS))
    end_ms = start_ms + round(hours * HOUR_MS)
    struck = traffic(world, end_ms / DAY_MS, rng, data).struck(incident, start_ms, rng)
    looks, found = _looks(struck, by_threshold_alone), []
    for now_ms in looks.at_everything(start_ms // LOOK_MS * LOOK_MS, end_ms, _SCORES_EVERY_MS):
        if len(looks.pages) > len(found):
            found.append((now_ms - start_ms) / 1000)
            if not to_the_end:
                break
    return found or [np.inf]


def _looks(seen: Traffic, by_threshold_alone: bool) -> Looks:
    alerts = AlertSettings(allow_for_swings=not by_threshold_alone)
    return Looks(seen.rollups(), seen.settings.model_copy(update={"alerts": alerts}))


def _quiet(seed: int, days: float, data: Path) -> None:
    for world in QUIET_WORLDS:
        seeds = range(seed, seed + (_RUNS_WITH_DRIFT if world.world.drift >= _MUCH_DRIFT and days > 1 else 1))
        runs = [false_pages(world, each, 1 + days, data) for each in seeds]
        later = [sum(day_of(each) >= 1 for each in pages) for pages in runs]
        early = [len(pages) - count for pages, count in zip(runs, later, strict=True)]
        report.figure(f"{world.name}: false pages in the service's first day, {early}", float(np.mean(early)))
        report.target(f"{world.name}: in the next {days:g} days, {later}", float(np.mean(later)), at_most=1)
        for each in chain(*runs):
            print(f"  after {24 * day_of(each):.1f} h: {each.message}")
        plain = false_pages(world, seed, 0.25, data, by_threshold_alone=True)
        report.figure(f"{world.name}: by the threshold alone, in the first 6 hours", len(plain))


def _incidents(seeds: range, data: Path) -> None:
    for world in AT_ONE_A_SECOND:

        def first(incident: Incident, *, alone: bool = False, world: QuietWorld = world) -> np.ndarray:
            return np.array([paged_after_s(world, incident, each, data, by_threshold_alone=alone)[0] for each in seeds])

        minutes, name = first(UNANSWERED) / 60, f"{world.name}, {UNANSWERED.name}"
        report.target(f"{name}: median minutes to the page", float(np.median(minutes)), at_most=10)
        report.figure(f"{name}: runs of {len(seeds)} within 10 minutes", int((minutes <= 10).sum()))
        report.figure(f"{name}: the slowest", minutes.max(), "minutes")
        seconds, name = first(OUTAGE), f"{world.name}, {OUTAGE.name}"
        report.figure(f"{name}: median", float(np.median(seconds)), "s")
        later_s = (seconds - first(OUTAGE, alone=True)).max()
        report.target(f"{name}: most seconds later than by the threshold alone", later_s, at_most=0)
        report.figure(f"{world.name}, {HALF.name}: median", float(np.median(first(HALF))), "s")
        pages = paged_after_s(world, JUST_OVER, seeds[0], data, hours=12, to_the_end=True)
        name = f"{world.name}, {JUST_OVER.name} for 12 hours"
        report.figure(f"{name}: first page", pages[0] / 60, "minutes")
        report.figure(f"{name}: pages", int(np.isfinite(pages).sum()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["quiet", "incidents"])
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seed", type=int, default=2000, help="the first; the rules were tuned on those under 2000")
    options, data = parser.parse_args(), recorded.data_folder()
    if "quiet" in options.parts:
        _quiet(options.seed, 1 if options.quick else 30, data)
    if "incidents" in options.parts:
        _incidents(range(options.seed, options.seed + (1 if options.quick else 11)), data)
    report.finish()


if __name__ == "__main__":
    main()
