from insights.traffic.correlated_errors import shared_errors
from tests.insights.tallies import PATHS, answered, failed, fell_back, miss, tally

DOWN = miss("error", error="ConnectionError")


def doomed(count, error="ConnectionError"):
    return failed(count, path="fallback", error=error, after=[DOWN])


def shared(*traffic):
    return shared_errors(tally(*traffic), PATHS)["fallback"]


def test_an_error_that_repeats_on_the_next_path_came_with_the_request():
    assert shared_errors(tally(answered(98), doomed(2)), PATHS) == {"primary": 0, "fallback": 2}


def test_an_error_of_another_type_is_the_path_s_own():
    assert shared(answered(90), doomed(3), doomed(7, "KeyError")) == 3


def test_no_more_errors_are_shared_than_the_path_before_had():
    own = failed(8, path="fallback", error="ConnectionError", after=[miss("deadline")])
    assert shared(answered(90), doomed(2), own) == 2


def test_a_path_must_fail_over_twice_as_often_as_the_first_for_its_errors_to_be_shared():
    assert shared(answered(80), doomed(7), fell_back(13, DOWN)) == 0
    assert shared(answered(80), doomed(9), fell_back(11, DOWN)) == 9


def test_when_the_first_path_always_fails_the_next_must_nearly_always_fail_too():
    assert shared(doomed(79), fell_back(21, DOWN)) == 0
    assert shared(doomed(81), fell_back(19, DOWN)) == 81


def test_each_path_is_held_against_the_one_just_before_it():
    last = failed(4, path="cache", error="KeyError", after=[DOWN, miss("error", path="fallback", error="KeyError")])
    assert shared_errors(tally(answered(96), last), (*PATHS, "cache")) == {"primary": 0, "fallback": 0, "cache": 4}
