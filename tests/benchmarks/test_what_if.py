import numpy as np
import pytest

from benchmarks.support.worlds import WORLDS
from benchmarks.what_if import in_worlds, resampled
from benchmarks.what_if.backends import SETUPS
from tests.support.programs import public_data


@pytest.fixture(scope="module")
def trials():
    return resampled.run(public_data(), rounds=1)


@pytest.mark.parametrize("kind", ["tighter", "looser"])
def test_the_share_is_within_3_points_and_the_p95_within_10_percent_away_from_its_jumps(trials, kind):
    chosen = [trial for trial in trials if trial.kind == kind]
    assert len(chosen) == 20
    assert max(trial.share_error for trial in chosen) <= 3
    assert max(trial.p95_error for trial in chosen if not trial.jumps) <= 10


def test_with_no_finished_calls_a_looser_deadline_gets_no_estimate(trials):
    assert {trial.predicted.fallback_share.estimate for trial in trials if trial.kind == "unsampled"} == {None}


@pytest.mark.parametrize("figure", ["share", "p95", "score"])
def test_the_bounds_hold_in_nine_trials_of_ten(trials, figure):
    assert np.mean([trial.held[figure] for trial in trials]) >= 0.9


def covered(name, runs):
    [setup] = (each for each in SETUPS if each.name == name)
    data = public_data() if setup.world.llmperf else None
    found = [in_worlds.run(setup, seed, data) for seed in range(runs)]
    return in_worlds.coverage(found), in_worlds.coverage(found, is_plain=True)


def test_the_bounds_hold_nine_times_in_ten_across_the_worlds_and_a_plain_replays_do_not():
    found, plain = zip(*(covered(world.name, 1) for world in WORLDS), strict=True)
    assert np.mean([list(each.held.values()) for each in found]) >= 0.9
    assert np.mean([each.held["fallback"] for each in plain]) < 0.8


def test_steady_traffic_keeps_its_estimates_and_its_narrow_bounds():
    found, plain = covered("steady", 3)
    assert (found.queues, found.estimated) == (0, plain.estimated)
    assert found.width <= 1.5 * plain.width


def test_a_saturated_queue_is_found_and_bounded():
    found, plain = covered("saturated queue", 2)
    assert (found.queues, found.held["fallback"] >= 0.8, plain.held["fallback"] <= 0.3) == (1, True, True)
