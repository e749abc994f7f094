from insights.diagnosis.dead_fallback import MissStreak, miss_streak, own_calls
from tests.insights.tallies import PATHS, ago, answered, failed, fell_back, miss, shadow, tally, timeline


def streak(*steps):
    return miss_streak(timeline(*steps), PATHS, "fallback")


def test_a_path_s_own_calls_include_shadow_calls_and_not_errors_that_came_with_the_request():
    doomed = failed(4, path="fallback", error="Down", after=[miss("error", error="Down")])
    passed_over = failed(9, "breaker_open", path="fallback", after=[miss("deadline")])
    traffic = tally(answered(90), fell_back(3), doomed, passed_over, shadow(2), shadow(1, cause="error"))
    assert own_calls(traffic, PATHS, "fallback") == (5, {"deadline": 0, "error": 1, "empty": 0})


def test_five_misses_in_a_row_on_a_sound_path_are_a_streak_from_just_after_its_last_answer():
    misses = shadow(3, cause="empty"), shadow(2, cause="error")
    assert streak(shadow(100), *misses) == MissStreak(5, "empty", ago(minutes=2))
    assert streak(shadow(100), shadow(4, cause="empty")) is None


def test_one_answer_ends_the_streak():
    assert streak(shadow(100), shadow(30, cause="empty"), fell_back(1)) is None


def test_a_path_with_no_past_needs_as_many_misses_as_a_coin_would_show_once_in_a_thousand():
    assert streak(shadow(9, cause="error")) is None
    assert streak(shadow(10, cause="error")) == MissStreak(10, "error", None)


def test_a_cache_that_always_missed_often_is_called_dead_only_after_a_much_longer_run():
    # Four misses in five: 28 in a row come twice in a thousand, and 32 less than once.
    usual = shadow(20) + shadow(80, cause="empty")
    assert streak(usual, shadow(28, cause="empty")) is None
    assert streak(usual, shadow(32, cause="empty")).calls == 32
