from dataclasses import replace

import pytest
from hypothesis import given

from insights.impact.before_after import BeforeAndAfter, ComparedPeriod
from insights.impact.regression import blind_spots, find_regression
from model.changes.change import GuardBounds
from model.config.services import ServiceSettings
from tests.insights.tallies import answered, any_traffic, failed, fell_back, quickly, scored, tally

BOUNDS = GuardBounds(watch_s=300, failed_rise=0.02, wait_rise=0.5, score_drop=0.1)


def regression(before, after, scores=None, minutes=(), **bounds):
    """`minutes` are the parts of `before`."""
    sides = BeforeAndAfter(ComparedPeriod(tally(before), [*map(tally, minutes)]), ComparedPeriod(tally(after)))
    return find_regression(sides, replace(BOUNDS, **bounds), "primary", ServiceSettings(scores=scores or {}))


@pytest.mark.parametrize("per_minute", [100, 1000, 10_000])
def test_failures_that_were_rising_before_the_change_are_not_its_doing_unless_it_makes_them_far_worse(per_minute):
    def failing(percent, length=1):
        return (answered(100 - percent) + failed(percent)) * (length * per_minute // 100)

    minutes = [failing(percent) for percent in (2, 2, 2, 6, 12)]
    before = [record for minute in minutes for record in minute]
    assert [regression(before, failing(12, length), minutes=minutes) for length in (1, 5)] == [None, None]
    assert regression(before, failing(60), minutes=minutes)


def test_the_fallback_share_is_watched_only_where_it_has_a_bound():
    before, after = answered(900, 1100) + fell_back(100), answered(750, 1100) + fell_back(250)
    assert regression(before, after, fallback_rise=0.05) == "the fallback share rose from 10% to 25%"
    assert regression(before, after) is regression(before, after, fallback_rise=0.15) is None


def test_failures_must_have_surely_risen_past_the_bound():
    before = answered(990) + failed(10)
    assert regression(before, answered(960) + failed(40)) is None
    assert "no answer rose from 1% to 7%" in regression(before, answered(930) + failed(70))
    assert regression(before, answered(930) + failed(70), failed_rise=0.05) is None


def test_five_failures_are_enough_even_with_nothing_before_them_and_four_are_not():
    assert regression([], failed(4)) is None
    assert "from 0% to 100%" in regression([], failed(5))


def test_the_wait_must_pass_its_bound_for_surely_more_than_one_answer_in_twenty():
    assert regression(answered(100, 50), answered(100, 73)) is None
    assert "wait for an answer rose from 50 ms to 78 ms" in regression(answered(100, 50), answered(100, 78))
    assert regression(answered(100), answered(90) + answered(10, 900)) is None
    assert "wait" in regression(answered(100), answered(84) + answered(16, 900))


def test_a_wait_of_a_few_milliseconds_may_grow_by_twenty():
    assert regression(answered(100, 2), answered(100, 21)) is None
    assert "from 2 ms to 23 ms" in regression(answered(100, 2), answered(100, 23))


def test_the_end_of_an_outage_that_failed_at_once_is_no_rise_in_the_wait():
    assert regression(failed(980, ms=1) + answered(20, 500), answered(100, 500)) is None


def test_a_score_must_have_surely_fallen_by_more_than_its_part():
    assert regression(scored(50, 0.8), scored(50, 0.72)) is None
    assert "faithfulness went from 0.80 to 0.71" in regression(scored(50, 0.8), scored(50, 0.71))
    assert regression(scored(50, 0.8, 0.2), scored(50, 0.65, 0.2)) is None
    assert regression(scored(50, 0.8), scored(18, 0.1)) is None


def test_a_rise_is_the_regression_of_a_score_where_lower_is_better():
    lower = {"faithfulness": {"lower_is_better": True}}
    assert regression(scored(50, 0.5), scored(50, 0.2), lower) is None
    assert "0.50 to 0.80" in regression(scored(50, 0.5), scored(50, 0.8), lower)


def test_failures_are_named_first_and_a_bound_of_none_is_not_watched():
    before, after = scored(100, 0.9), scored(50, 0.2, ms=900) + failed(50)
    assert "no answer" in regression(before, after)
    assert "wait" in regression(before, after, failed_rise=None)
    assert "faithfulness" in regression(before, after, failed_rise=None, wait_rise=None)
    assert regression(before, after, failed_rise=None, wait_rise=None, score_drop=None) is None


def test_the_guard_says_what_it_has_too_little_data_to_watch():
    assert blind_spots(tally(scored(20, 0.9)), BOUNDS) == []
    assert blind_spots(tally(scored(18, 0.9), answered(2)), BOUNDS)[0].endswith("watch quality")
    assert blind_spots(tally(answered(19), failed(50)), BOUNDS)[0].endswith("the wait or quality")
    assert blind_spots(tally(), replace(BOUNDS, wait_rise=None, score_drop=None)) == []


@quickly
@given(any_traffic)
def test_traffic_that_goes_on_as_it_did_is_no_regression_even_with_no_room(records):
    assert regression(records, records * 3, failed_rise=0, wait_rise=0) is None
