import numpy as np
import pytest

from benchmarks.support.worlds import WORLDS
from benchmarks.trials import autopilot_week, null_changes, real_changes
from tests.support.programs import public_data


def seeded(runs):
    return (np.random.default_rng([7, run]) for run in range(runs))


@pytest.fixture(scope="module")
def data():
    public_data("azure-llm-2023")
    return public_data("llmperf").parent


def test_a_trial_of_nothing_is_seldom_said_to_help_or_harm(data):
    results = [null_changes.trial_verdict(w, rng, data, seconds=400) for w in null_changes.WORLDS for rng in seeded(4)]
    assert np.mean([each in null_changes.MOVED for each in results]) <= 0.05


def test_a_change_of_nothing_under_drift_is_not_said_to_help_or_harm():
    assert not any(null_changes.before_and_after(WORLDS[1], rng, None)[0] for rng in seeded(3))


def test_a_harmful_trial_is_stopped_within_100_of_its_requests_and_a_real_gain_is_seen(data):
    harms = [real_changes.harm(world, rng, data, as_trial=True) for world in WORLDS for rng in seeded(2)]
    assert np.median([each.requests for each in harms]) <= 100
    assert all(real_changes.requests_to_verdict(w, rng, data, as_trial=True) < 500 for w in WORLDS for rng in seeded(1))


@pytest.mark.parametrize("name", ["drift", "conversations"])
def test_autopilot_comes_near_the_best_in_hindsight_within_hours_and_does_no_harm(name):
    [world] = [each for each in WORLDS if each.name == name]
    for week in autopilot_week.run(world, next(seeded(1)), None, hours=6):
        assert week.autopilot >= max(week.hindsight - 0.02, week.fixed - 0.01)


def test_autopilot_takes_back_what_helped_its_trial_and_harmed_a_queue():
    [world] = [each for each in autopilot_week.WORLDS if each.name == "overloaded queue"]
    for week in autopilot_week.run(world, next(seeded(1)), None, hours=3):
        # Left in force, the longer deadline costs 20 points.
        assert (week.promotions > 0, week.autopilot > week.fixed - 0.03) == (True, True)
