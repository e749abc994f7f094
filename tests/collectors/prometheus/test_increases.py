import math

import pytest

from collectors.prometheus import increases
from collectors.prometheus.increases import MetricSeries
from collectors.prometheus.promql import Query, matchers
from collectors.prometheus.time_buckets import TimeBuckets
from store.rollups.counters import Cursor


def series(values, start_s=10, **labels):
    return MetricSeries(
        {"instance": "a", **labels}, [((start_s + 10 * n) * 1000, value) for n, value in enumerate(values)]
    )


def amounts(*found, cursor=None):
    tracks = increases.counters("calls", found)
    return [each.amounts[0] for each in increases.advance(cursor or Cursor("", 0, 0), tracks)]


def test_a_first_reading_is_no_increase_and_a_drop_is_a_restart():
    assert amounts(series([1_000_000, 1_000_010, 3, 8])) == [10, 3, 5]


def test_a_restart_is_seen_on_its_instance_though_the_sum_rises():
    assert sum(amounts(series([100, 2]), series([100, 500], instance="b"))) == 402


def test_windows_that_overlap_count_each_sample_once():
    cursor = Cursor("", 0, 0)
    assert amounts(series([5, 6, 8]), cursor=cursor) == [1, 2]
    assert amounts(series([5, 6, 8, 11]), cursor=cursor) == [3]


def test_a_series_that_appears_on_a_watched_target_counts_from_zero():
    assert amounts(series([50, 50]), series([7], start_s=20, path="fallback")) == [7]


@pytest.mark.parametrize("newcomer", [{"instance": "b"}, {"instance": ""}, {"zone": "relabelled"}])
def test_a_series_from_a_target_that_is_new_or_relabelled_does_not(newcomer):
    assert amounts(series([1_000_000] * 2), series([1_000_000, 1_000_004], start_s=30, **newcomer)) == [4]


def test_values_that_are_no_counts_are_passed_over():
    assert amounts(series([10, math.nan, math.inf, -1, 12])) == [2]


def test_a_histogram_restarts_as_a_whole_though_one_bucket_has_outgrown_its_old_count():
    buckets = [series([2, 5], le="1"), series([100, 6], le="+Inf")]
    [increase] = increases.advance(Cursor("", 0, 0), increases.histograms("wait", buckets))
    assert (increase.bounds, increase.amounts) == ((1, math.inf), (5, 6))


def test_a_bound_that_is_respelt_is_the_same_bucket():
    buckets = [series([2], le="1"), series([5], start_s=20, le="1.0"), series([4, 9], le="+Inf")]
    [increase] = increases.advance(Cursor("", 0, 0), increases.histograms("wait", buckets))
    assert increase.amounts == (3, 5)


def test_a_sum_that_falls_with_a_negative_score_is_no_restart():
    [increase] = increases.advance(Cursor("", 0, 0), increases.means("s", [series([10, 11])], [series([8, 7])]))
    assert increase.amounts == (1, -1)


def test_an_increase_is_spread_over_the_time_between_its_readings():
    spread = TimeBuckets()
    spread.add((1, "primary", "", ""), 5_000, 20_000, 30)
    assert [(ms, cell.count) for ms, cell in spread.cells()] == [(0, 10), (10_000, 20)]


def test_a_selector_is_applied_as_prometheus_would():
    selector = matchers(r"""{ a="x,}\"", b=~'v\\d+', c!="", d!~`no.*`, }""")
    assert all(each.fits({"a": 'x,}"', "b": "v12", "c": "1"}) for each in selector)
    assert not any(each.fits({"b": "v12x", "d": "none"}) for each in selector)
    assert Query.of(str(Query("calls", selector))).matchers == selector
    assert Query.of('a{x="1"} or b{y="2"}').expression
