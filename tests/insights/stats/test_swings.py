from statistics import NormalDist

import numpy as np
import pytest

from insights.stats.dispersion import Dispersion, StepSums
from insights.stats.swings import Swings

MINUTES = 1440


def by_minute(counts, totals):
    starts_ms = 60_000 * np.arange(len(totals))
    return StepSums(starts_ms, starts_ms + 60_000, np.full(len(totals), float(counts)), np.asarray(totals, float))


def swings(probits):
    shares = [NormalDist().cdf(each) for each in probits]
    return Swings.of(by_minute(300, np.random.default_rng(0).binomial(300, shares)))


@pytest.mark.parametrize("level", [-2, -1])
def test_a_share_s_swings_are_measured_alike_at_any_level_and_chance_is_none(level):
    assert swings(np.full(MINUTES, level)).over(60) < 0.04
    found = swings(np.random.default_rng(1).normal(level, 0.3, MINUTES))
    assert found.over(60) == pytest.approx(0.3, rel=0.2)
    assert found.over(3600) < 0.1


def test_the_time_of_day_moves_what_is_usual_and_is_hardly_a_swing_of_hours():
    found = swings(-1.5 + 0.5 * np.cos(2 * np.pi * np.arange(MINUTES) / MINUTES))
    assert found.usual == pytest.approx(NormalDist().cdf(-1), abs=0.01)
    assert found.over(3600) < 0.1


def test_swings_that_so_few_requests_could_not_show_are_not_taken_to_be_absent():
    steady = {rate: by_minute(rate, np.random.default_rng(0).binomial(rate, 0.05, MINUTES)) for rate in (1, 6, 600)}
    found = {rate: Swings.of(sums).over(600) for rate, sums in steady.items()}
    assert found == pytest.approx({1: 0.27, 6: 0.24, 600: 0.024}, rel=0.05)


def test_four_minutes_tell_nothing():
    assert swings([-1] * 4) is None


@pytest.mark.parametrize("turns", [1, 5])
def test_values_that_repeat_count_once(turns):
    values = np.random.default_rng(0).normal(size=10 * MINUTES // turns).repeat(turns)
    found = Dispersion.of(by_minute(10, values.reshape(-1, 10).sum(1)), variance=1)
    assert found.factor(100) == pytest.approx(turns, rel=0.2)


def test_drift_does_not_average_out():
    rng = np.random.default_rng(0)
    totals = rng.normal(0, 10**0.5, MINUTES) + 10 * rng.normal(0, 0.2, 24).repeat(60)
    found = Dispersion.of(by_minute(10, totals), variance=1)
    assert found.error(600) == pytest.approx(0.2, rel=0.3)
