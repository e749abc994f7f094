from datetime import timedelta

import pytest

from insights.whatif.fallback_readiness import RecentScore, path_readiness
from tests.insights.tallies import NOON, PATHS, ago, answered, failed, fell_back, miss, scored, shadow, tally, timeline


def checked(*steps, now=NOON):
    return path_readiness(timeline(*steps), PATHS, "fallback", now, tally(scored(10, 0.75)))


def test_it_goes_by_the_latest_twenty_calls_or_so_whether_real_or_shadow():
    found = checked(shadow(50, 9000, cause="deadline"), fell_back(12, ms=40), shadow(10, 60), [], answered(5))
    assert (found.standing, found.since, found.answered_at) == ("ready", ago(minutes=4), ago(minutes=2))
    assert (found.calls, found.shadow_calls, found.answered_share) == (22, 10, 1)
    assert (found.latency_ms.p50, found.latency_ms.p95) == pytest.approx((40, 60), rel=0.01)
    assert ("2 min ago" in found.summary, "60 ms" in found.summary) == (True, True)


def test_an_answer_is_stale_after_a_quarter_of_an_hour_and_never_in_the_future():
    assert checked(shadow(5), now=NOON + timedelta(minutes=15)).standing == "ready"
    assert checked(shadow(5), now=NOON + timedelta(minutes=15, seconds=1)).standing == "stale"
    fresh = checked(shadow(5), now=ago(seconds=20))
    assert (fresh.answered_at, "just now" in fresh.summary) == (ago(seconds=20), True)


def test_a_path_with_no_calls_is_untried():
    found = checked(answered(5), [], [])
    assert (found.standing, found.answered_at, found.since, found.answered_share) == ("untried", None, None, None)
    assert "no calls in 3 min" in found.summary


@pytest.mark.parametrize(
    ("cause", "standing", "words"),
    [("error", "failing", "failed"), ("deadline", "failing", "missed its deadline"), ("empty", "empty", "back empty")],
)
def test_a_path_that_misses_over_one_call_in_five_is_not_ready(cause, standing, words):
    assert checked(shadow(16) + shadow(4, cause=cause)).standing == "ready"
    found = checked(shadow(15) + shadow(5, cause=cause))
    assert (found.standing, found.answered_share) == (standing, 0.75)
    assert f"{words} on 5 of its last 20" in found.summary


def test_a_single_miss_is_forgiven_unless_it_is_all_there_is():
    assert checked(shadow(1) + shadow(1, cause="error")).standing == "ready"
    assert checked(shadow(1, cause="error")).standing == "failing"


def test_a_fallback_that_has_just_gone_empty_is_not_saved_by_its_past():
    found = checked(shadow(500), shadow(6, cause="empty"))
    assert (found.standing, "6 of its last 6" in found.summary) == ("empty", True)


def test_errors_that_came_with_the_requests_are_not_held_against_the_fallback():
    doomed = failed(10, path="fallback", error="Down", after=[miss("error", error="Down")])
    found = checked(answered(200) + doomed + shadow(10))
    assert (found.standing, found.calls) == ("ready", 10)


def test_the_latest_twenty_scores_may_reach_further_back_than_the_latest_calls():
    old, real, shadowed = ({"faithfulness": value} for value in (0, 0.25, 0.75))
    found = checked(shadow(50, scores=old), fell_back(10, scores=real), shadow(10, scores=shadowed), shadow(30))
    assert found.scores == {"faithfulness": RecentScore(0.5, 20, primary_mean=0.75)}
