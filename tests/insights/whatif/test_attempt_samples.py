import numpy as np
import pytest
from hypothesis import given

from insights.whatif.attempt_samples import AttemptSample, Ending, impute_cut_offs, observed, sampled_calls
from model.rollups.tally import Metric
from tests.insights.tallies import answered, any_traffic, failed, fell_back, late, miss, quickly, tally

ANSWER, FAULT, CUT = Ending.ANSWER, Ending.FAULT, Ending.CUT


def sample(*parts):
    return AttemptSample.joined(AttemptSample.of([ms], [count], end) for count, end, ms in parts)


def parts(found):
    return sorted(zip(found.weight.tolist(), found.end.tolist(), found.ms.tolist(), strict=True), key=lambda p: p[2])


def endings(found):
    return {end: round(found.count(end), 6) for end in Ending if found.count(end)}


def seen(*traffic, **options):
    return observed(tally(*traffic), "primary", **options)


def test_draws_follow_the_weights():
    ms, ends = sample((1, CUT, 800), (3, ANSWER, 100), (0, FAULT, 5)).draw(np.array([0.01, 0.74, 0.76, 1]))
    assert (ms.tolist(), ends.tolist()) == ([100, 100, 800, 800], [ANSWER, ANSWER, CUT, CUT])


def test_each_cause_has_its_ending():
    faults = fell_back(1, miss("error", 5)) + fell_back(2, miss("empty", 5)) + fell_back(4, miss("budget", 200))
    found = seen(answered(50), faults, fell_back(20), fell_back(8, miss("shed")), failed(3, "shed", 0))
    assert endings(found) == {ANSWER: 50, FAULT: 7, CUT: 20, Ending.SKIPPED: 8, Ending.REFUSED: 3}


def test_what_says_nothing_of_the_path_is_left_out():
    traffic = fell_back(10, miss("error", 5)) + fell_back(5, miss("budget", 0)) + fell_back(9, miss("forced_open"))
    assert endings(seen(traffic, ignored_causes=["forced_open"], ignored_errors=4)) == {FAULT: 6}


def test_a_late_timer_does_not_show_that_the_call_needed_more_than_its_deadline():
    assert parts(seen(fell_back(9, miss("deadline", 900)), deadlines_ms=[800])) == [(9, CUT, 800)]
    assert parts(seen(fell_back(9, miss("deadline", 1200)), deadlines_ms=[800])) == [(9, CUT, 1200)]


def test_a_cut_off_before_the_path_s_deadline_is_a_fault_if_its_stages_have_deadlines():
    early = fell_back(4, miss("deadline", 350)) + fell_back(6)
    assert endings(seen(early, deadlines_ms=[800], has_stage_deadlines=True)) == {FAULT: 4, CUT: 6}
    assert endings(seen(early, deadlines_ms=[800])) == {CUT: 10}


def test_answers_in_the_bucket_of_the_deadline_came_in_time():
    assert seen(answered(10, 800)).ms.max() > 800
    assert seen(answered(10, 800), deadlines_ms=[800]).ms.max() == 800


def test_enough_exact_latencies_place_the_answers_within_their_bucket():
    assert set(seen(answered(100, 500), exact_ms=[500] * 20).ms) == {500}
    assert len(set(seen(answered(100, 500), exact_ms=[500] * 19).ms)) > 1


def test_a_call_left_to_finish_may_answer_fail_or_be_given_up():
    traffic = tally(late(5, 900), late(2, 900, cause="error"), late(3, 8000, cause="deadline"), answered(9))
    assert endings(sampled_calls(traffic, Metric.LATE, "primary")) == {ANSWER: 5, FAULT: 2, CUT: 3}


def test_ten_finished_calls_stand_for_all_that_were_cut_off_and_none_of_them_was_in_time():
    attempts = sample((60, ANSWER, 100), (40, CUT, 800))
    found, witnesses = impute_cut_offs(attempts, sample((8, ANSWER, 798), (2, FAULT, 1500)))
    assert (endings(found), witnesses) == ({ANSWER: 92, FAULT: 8}, 10)
    assert found.where(found.ms <= 800).count() == 60
    found, witnesses = impute_cut_offs(attempts, sample((9, ANSWER, 900)))
    assert (parts(found), witnesses) == (parts(attempts), 0)


def test_calls_cut_off_early_go_on_like_those_that_ran_under_a_looser_deadline():
    found, witnesses = impute_cut_offs(
        sample((50, ANSWER, 100), (60, CUT, 600), (20, ANSWER, 900), (10, CUT, 1000)), sample()
    )
    assert (parts(found), witnesses) == ([(50, ANSWER, 100), (60, ANSWER, 900), (30, CUT, 1000)], 30)
    too_few = sample((60, CUT, 600), (19, ANSWER, 900))
    assert parts(impute_cut_offs(too_few, sample())[0]) == parts(too_few)


@quickly
@given(any_traffic)
def test_every_attempt_is_in_the_sample_before_and_after_the_cut_offs_are_filled_in(records):
    attempts = sum(attempt.path == "primary" for record in records for attempt in record.attempts)
    filled, _ = impute_cut_offs(seen(records), sample((12, ANSWER, 900)))
    assert (seen(records).count(), filled.count(), filled.count(CUT)) == pytest.approx((attempts, attempts, 0))
