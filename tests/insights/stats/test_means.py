import numpy as np
import pytest

from insights.stats.means import compare, interval
from model.rollups.tally import Stat


def stat(values):
    values = np.asarray(values, float)
    return Stat(len(values), values.sum(), (values**2).sum())


def test_the_interval_is_students():
    assert interval(stat(range(1, 11))) == pytest.approx((3.334, 7.666), abs=0.002)
    assert interval(stat([1])) is None


def test_under_twenty_scores_on_either_side_are_too_few():
    assert compare(stat([0] * 19), stat([1] * 500)) == compare(stat([0] * 500), stat([1] * 19)) == "too_few"


def test_the_direction_follows_the_score():
    low, high = stat([0.1, 0.3] * 10), stat([0.7, 0.9] * 10)

    assert [compare(low, high), compare(high, low), compare(low, high, lower_is_better=True)] == [
        "worse",
        "better",
        "better",
    ]


def test_equal_scores_are_unclear_however_their_sums_were_rounded():
    assert compare(stat([0.91] * 37), stat([0.91] * 1001)) == "unclear"


def test_like_samples_differ_in_about_one_of_twenty_comparisons():
    random = np.random.default_rng(1)

    verdicts = [compare(stat(random.normal(size=30)), stat(random.normal(size=300))) for _ in range(2000)]

    assert 1 - verdicts.count("unclear") / 2000 == pytest.approx(0.05, abs=0.012)
