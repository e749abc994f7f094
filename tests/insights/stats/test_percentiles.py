import pytest
from hypothesis import given
from hypothesis import strategies as st

from insights.stats.percentiles import Percentiles, estimated, measured
from model.rollups.histogram import Histogram
from model.rollups.tally import Stat
from tests.insights.tallies import quickly


def from_buckets(counts):
    return estimated({label: Stat(count) for label, count in counts.items()})


def test_measured_percentiles_are_of_all_the_histograms_together():
    found = measured(Histogram.of(range(1, 301)), Histogram(), Histogram.of(range(301, 1001)))
    assert (found.p50, found.p95, found.p99) == pytest.approx((500, 950, 990), rel=0.008)


def test_no_values_give_no_percentiles():
    assert measured() == measured(Histogram()) == from_buckets({}) == from_buckets({"0:100": 0}) == Percentiles()


def test_values_are_taken_to_be_spread_evenly_in_a_coarse_bucket_whatever_order_the_buckets_come_in():
    found = from_buckets({"500:1000": 10, "0:100": 30, "250:500": 20, "100:250": 40})
    assert (found.p50, found.p95, found.p99) == pytest.approx((175, 750, 950))
    assert found.bounds == {"p50": (100, 250), "p95": (500, 1000), "p99": (500, 1000)}


def test_a_percentile_in_the_top_bucket_is_only_known_to_be_past_its_lower_end():
    found = from_buckets({"0:1000": 96, "1000:inf": 4})
    assert (found.bounds["p95"], found.p99, found.bounds["p99"]) == ((0, 1000), 1000, (1000, None))


@quickly
@given(st.lists(st.integers(0, 1000), min_size=4, max_size=4).filter(any))
def test_estimates_rise_and_lie_within_their_bounds(counts):
    found = from_buckets(dict(zip(("0:5", "5:50", "50:2500", "2500:inf"), counts, strict=True)))
    assert found.p50 <= found.p95 <= found.p99
    for name in ("p50", "p95", "p99"):
        low, high = found.bounds[name]
        assert low <= getattr(found, name) <= (high or low)
