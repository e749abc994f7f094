from insights.traffic.waterfall import waterfall
from tests.insights.tallies import answered, fell_back, miss, stage


def test_attempts_follow_one_another_and_the_rest_of_the_wait_was_spent_elsewhere():
    found = waterfall(*answered(1, 50, "cache", [miss("deadline", 800), miss("error", 30, "fallback")], total_ms=1000))
    starts = [(bar.attempt.path, bar.start_ms) for bar in found.attempts]
    assert starts == [("primary", 0), ("fallback", 800), ("cache", 830)]
    assert (found.length_ms, found.elsewhere_ms) == (1000, 120)


def test_a_stage_starts_where_it_says_within_its_attempt_or_else_after_the_one_before():
    found = waterfall(*fell_back(1, stages=(stage("embed", 20), stage("search", 100, start_ms=5), stage("llm", 150))))
    assert [(each.name, ms) for each, ms in found.attempts[1].stages] == [("embed", 800), ("search", 805), ("llm", 905)]


def test_the_length_holds_every_bar_even_one_that_outlasts_the_wait():
    assert waterfall(*fell_back(1, miss("deadline", 800, stages=(stage("llm", 2500),)))).length_ms == 2500
    for total_ms in (900, None):
        found = waterfall(*fell_back(1, total_ms=total_ms))
        assert (found.length_ms, found.elsewhere_ms) == (1100, 0)
