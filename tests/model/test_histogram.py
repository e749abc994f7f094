import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from model.rollups.histogram import Histogram

latencies = st.lists(st.just(0.0) | st.floats(0.001, 1e9), min_size=1, max_size=200)


@settings(derandomize=True, deadline=None)
@given(latencies, latencies)
def test_merged_quantiles_are_within_one_percent_of_numpys(first, second):
    merged = Histogram(Histogram.of(first).compacted().blob + Histogram.of(second).blob)
    shares = 0, 0.5, 0.95, 0.99, 1

    assert merged.quantiles(*shares) == pytest.approx(np.quantile(first + second, shares), rel=0.01)


def test_an_empty_one_has_no_quantiles():
    assert Histogram().quantiles(0.5) is None


def test_counting_up_to_a_limit_splits_the_bucket_that_holds_it():
    assert Histogram.of(np.linspace(700, 900, 2001)).count_up_to(800) == pytest.approx(1000, abs=3)
