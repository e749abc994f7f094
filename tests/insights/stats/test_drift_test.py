import numpy as np
import pytest

from benchmarks import quality_alerts as simulation
from insights.stats.drift_test import ScoreSeries
from model.times import from_ms
from tests.support.programs import public_data

SKEWED = np.array([5.0] * 94 + [3] * 3 + [1] * 3)


def series(*stretches, lower_is_better=False):
    """Ten scores to a minute."""
    steps = np.concatenate(stretches).reshape(-1, 10)
    starts_ms = 60_000 * np.arange(len(steps))
    sums = np.full(len(steps), 10.0), steps.sum(1), (steps**2).sum(1)
    return ScoreSeries(starts_ms, starts_ms + 60_000, *sums, steps.min(), steps.max(), lower_is_better)


def around(mean, count, spread=0.05):
    return np.random.default_rng(count).normal(mean, spread, count)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (4, 1), (100, 0), (1e-4, 0), (1, -1)])
def test_a_drop_is_found_with_its_start_on_any_scale(scale, shift):
    fall = series(around(0.9, 500) * scale + shift, around(0.7, 30) * scale + shift).drop()
    assert (fall.since, fall.count) == (from_ms(50 * 60_000), 30)
    assert fall.reference == pytest.approx(0.9 * scale + shift, abs=0.01 * scale)
    assert fall.mean == pytest.approx(0.7 * scale + shift, abs=0.02 * scale)


def test_only_the_worse_direction_counts():
    rising, falling = (around(0.3, 500), around(0.6, 50)), (around(0.6, 500), around(0.3, 50))
    assert series(*rising).drop() is None
    assert series(*falling, lower_is_better=True).drop() is None
    assert series(*rising, lower_is_better=True).drop().mean == pytest.approx(0.6, abs=0.02)


def test_three_worst_scores_in_a_row_are_no_drop_where_such_scores_are_known():
    assert series(np.tile(SKEWED[::-1], 10), [5] * 7 + [1] * 3).drop() is None


def test_one_bad_score_after_none_at_all_is_no_drop():
    assert series([5.0] * 5009 + [1]).drop() is None


def test_scores_that_never_vary_are_steady_until_they_change():
    assert series([0.1] * 1000).drop() is None
    assert series([0.0] * 1000).drop() is None
    assert series([0.91] * 100, [0.78] * 20).drop().count == 20


def test_a_certain_but_slight_drift_is_left_alone_unless_asked_for():
    drifted = series(around(0.9, 50_000), around(0.89, 20_000))
    assert drifted.drop() is None
    assert drifted.drop(min_drop=0.005).mean == pytest.approx(0.89, abs=0.002)


def test_a_bad_half_hour_is_a_drop_only_on_a_path_that_does_not_drift_as_far():
    noise, levels = around(0.8, 14_400), np.random.default_rng(0).normal(0, 0.04, 24).repeat(600)
    assert series(noise, around(0.72, 300)).drop().count == 300
    assert series(noise + levels, around(0.72, 300)).drop() is None
    assert series(noise + levels, around(0.45, 300)).drop().count == 300


def test_a_drop_that_is_over_is_not_found():
    assert series(around(0.9, 500), around(0.5, 300), around(0.9, 40)).drop() is None


def test_a_lucky_run_is_no_recovery():
    bad = np.tile([5, 5, 5, 5, 1], 40)
    since = from_ms(100 * 60_000)
    assert not series(np.tile(SKEWED, 10), bad, [5] * 30).is_back(since, 4.82)
    assert series(np.tile(SKEWED, 10), bad, [5] * 90).is_back(since, 4.82)


def test_a_floor_needs_enough_scores_that_are_surely_past_it():
    assert series(around(0.6, 10)).under(0.7) is None
    assert series(around(0.6, 30)).under(0.7).mean == pytest.approx(0.6, abs=0.02)
    assert series(around(0.7, 2000)).under(0.7) is None
    assert series([0.7] * 2000).under(0.7) is None
    assert series(around(0.6, 300), around(0.8, 30)).under(0.7) is None
    assert series(around(0.6, 30), lower_is_better=True).under(0.7) is None
    assert series(around(0.8, 30), lower_is_better=True).under(0.7).reference == 0.7


def test_a_tight_score_with_rare_zeros_raises_no_false_alert():
    pool = np.concatenate([around(0.9, 990, 0.02), np.zeros(10)])
    assert simulation.false_alerts(pool, seed=0, days=2) == 0


@pytest.fixture(scope="module")
def groundedness():
    return simulation.groundedness(public_data("azure-rag-eval"), "text_retrieval")


def test_real_groundedness_raises_no_false_alert_where_a_plain_test_raises_many(groundedness):
    assert (len(groundedness), round(groundedness.mean(), 2)) == (189, 4.82)
    assert simulation.false_alerts(groundedness, seed=0, days=4) == 0
    assert simulation.plain_test_alerts(groundedness, seed=0, days=4) > 10


@pytest.mark.parametrize("share_of_traffic", [1, 0.05])
def test_fifteen_percent_of_scores_turning_to_one_is_caught_within_250(groundedness, share_of_traffic):
    trials = [simulation.scores_to_catch_and_clear(groundedness, seed, 2 * share_of_traffic)[0] for seed in range(5)]
    assert np.median(trials) <= 250


def test_neither_run_of_the_same_app_is_worse_than_the_other():
    assert simulation.baseline_verdicts(public_data("azure-rag-eval")) == ["unclear", "unclear"]
