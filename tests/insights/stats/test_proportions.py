import pytest
from hypothesis import given
from hypothesis import strategies as st

from insights.stats.proportions import difference, margin, wilson
from tests.insights.tallies import quickly


@pytest.mark.parametrize(
    ("bad", "count", "ends"), [(50, 100, (0.4038, 0.5962)), (0, 20, (0, 0.1611)), (20, 20, (0.8389, 1))]
)
def test_the_interval_has_a_width_even_at_none_and_at_all(bad, count, ends):
    assert wilson(bad / count, count) == pytest.approx(ends, abs=0.0001)


def test_with_no_requests_the_share_could_be_anything():
    assert wilson(0.3, 0) == (0, 1)


def test_a_share_that_rounding_took_out_of_range_counts_as_its_end():
    assert (wilson(-0.2, 20), wilson(1.2, 20)) == (wilson(0, 20), wilson(1, 20))


def test_the_margin_is_the_longer_side():
    assert (margin(0, 20), margin(1, 20)) == pytest.approx((0.1611, 0.1611), abs=0.0001)


def test_a_difference_joins_the_two_intervals():
    assert difference(56 / 70, 70, 48 / 80, 80) == pytest.approx((0.0524, 0.3339), abs=0.0001)
    assert difference(0, 10, 0, 20) == pytest.approx((-0.1611, 0.2775), abs=0.0001)


def test_a_gap_that_is_clear_at_95_percent_may_not_be_when_more_certainty_is_asked():
    assert difference(0.8, 70, 0.6, 80, z=3)[0] < 0


@quickly
@given(st.integers(1, 99), st.integers(1, 100_000), st.floats(1, 4))
def test_each_end_is_the_true_share_that_lies_z_standard_errors_from_the_one_seen(percent, count, z):
    low, high = wilson(percent / 100, count, z)
    errors = [(percent / 100 - end) / (end * (1 - end) / count) ** 0.5 for end in (low, high)]
    assert errors == pytest.approx([z, -z])
