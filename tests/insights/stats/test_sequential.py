import numpy as np
import pytest

from insights.stats import sequential


def blocks(values, width):
    return np.array([(len(part), part.sum(), part @ part) for part in values.reshape(-1, width)])


def test_a_mean_that_is_looked_at_after_every_value_stays_within_the_boundary_where_a_fixed_one_does_not():
    counts = np.arange(1, 3001)
    strays = abs(np.random.default_rng(1).normal(size=(400, len(counts))).cumsum(axis=1)) / np.sqrt(counts)
    boundary = np.array([sequential.boundary(count, 0.05) for count in counts])
    assert 0.01 < (strays > boundary).any(axis=1).mean() <= 0.05
    assert (strays > 1.96).any(axis=1).mean() > 0.4


def test_the_bounds_of_a_share_are_the_usual_ones_with_many_and_stay_wide_at_none():
    assert sequential.true_shares(0.5, 10_000, 2) == pytest.approx((0.49, 0.51), abs=1e-4)
    assert sequential.true_shares(0, 100, 3) == pytest.approx((0, 1 - np.exp(-4.5 / 100)), abs=1e-5)
    assert sequential.seen_shares(0.95, 50, 3)[1] == 1 > sequential.seen_shares(0.95, 100, 3)[1]


def test_runs_in_one_arm_inflate_the_variance_and_what_moves_both_arms_does_not():
    rng = np.random.default_rng(2)
    one, other, runs = *rng.normal(size=(2, 3000)), rng.normal(size=60).repeat(50)
    assert sequential.inflation_in_time(blocks(one + runs, 50), blocks(other + runs, 50)) < 1.5
    assert 12 < sequential.inflation_in_time(blocks(one + runs, 50), blocks(other, 50)) < 40
    assert sequential.error_of_gap(blocks(one + runs, 50), blocks(other + runs, 50)) == pytest.approx(0.026, rel=0.3)


def test_requests_of_one_key_count_as_one_where_they_are_all_alike_and_those_with_no_key_count_fully():
    rng = np.random.default_rng(3)
    sides = [rng.normal(size=50).repeat(20) for _ in range(2)]
    by_key = [(blocks(each, 1000), blocks(each, 20)) for each in sides]
    assert sequential.inflation_by_key(by_key, if_alike=False) == pytest.approx(20)
    assert sequential.inflation_by_key([(whole, keyed[:0]) for whole, keyed in by_key], if_alike=True) == 1
