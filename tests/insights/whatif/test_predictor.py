from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from insights.fleet.chain import PathChain
from insights.whatif.breaker_model import BreakerModel
from insights.whatif.inputs import Evidence, PathConfig
from insights.whatif.predictor import NOTHING_KNOWN, Predictor
from insights.whatif.queueing import QueueSign
from model.changes.forecasts import Estimate
from tests.insights import tallies
from tests.insights.tallies import CHAIN, answered, failed, fell_back, late, miss, served, shadow, tally

QUEUE = QueueSign("load", "")
WITH_BREAKER = {"primary": PathConfig(800, (800,), breaker=BreakerModel(0.75, 30, 3, 10))}


def predictor(*traffic, subject="primary", chain=CHAIN, **fields):
    return Predictor(Evidence(tally(*traffic), chain, **fields), subject)


def at(deadline_ms, *traffic, **options):
    return predictor(*traffic, **options).at_deadline(deadline_ms).forecast


def about(estimate, value, within=0.002):
    assert estimate.estimate == pytest.approx(value, abs=within)
    assert estimate.low <= value <= estimate.high


def test_a_tighter_deadline_is_predicted_from_the_answers_that_it_would_cut_off():
    then = at(600, served(1000))
    about(then.fallback_share, 0.75, 0.01)
    about(then.total_ms_p95, 900, 10)
    about(then.scores["faithfulness"], 0.75)


def test_the_deadline_that_the_records_ran_under_predicts_what_they_show_and_more_of_them_narrow_the_bounds():
    few, many = (at(800, answered(6 * n, 800), fell_back(4 * n)).fallback_share for n in (10, 1000))
    about(few, 0.4)
    # Two samples of 100 differ by up to 1.96 * sqrt(2 * 0.4 * 0.6 / 100), and those of 10,000 by a tenth of that.
    assert (few.high - 0.4, 0.4 - many.low) == pytest.approx((0.136, 0.0136), rel=0.1)


def test_a_looser_deadline_gets_only_bounds_while_no_cut_off_call_has_finished():
    prediction = predictor(served(1000)).at_deadline(1000)
    share, wait, score = (then := prediction.forecast).fallback_share, then.total_ms_p95, then.scores["faithfulness"]
    assert (share.estimate, wait.estimate, score.estimate, prediction.unknown_share) == (None, None, None, 0.5)
    assert 0 == share.low < 0.5 < share.high < 0.56
    assert wait.low <= 800 < 1300 <= wait.high
    assert score.low < 0.8 < 0.9 < score.high


def test_a_few_cut_offs_in_a_thousand_do_not_stand_in_the_way_of_an_estimate():
    about(at(1000, answered(996), fell_back(4)).fallback_share, 0.004)
    assert at(1000, answered(994), fell_back(6)).fallback_share.estimate is None


def test_a_finished_sample_gives_a_looser_deadline_its_estimate():
    seen = predictor(served(1000, finish_every=3))
    about(seen.at_deadline(1000).forecast.fallback_share, 0.25, 0.01)
    about(seen.at_deadline(1300).forecast.total_ms_p95, 1160, 20)


def test_finished_calls_that_were_given_up_leave_only_bounds_beyond_that():
    traffic = answered(60) + fell_back(40) + late(20, 8000, cause="deadline")
    about(at(5000, traffic).fallback_share, 0.4)
    assert at(9000, traffic).fallback_share.estimate is None


def test_traffic_under_an_earlier_looser_deadline_shows_what_going_back_would_do():
    traffic = served(400, deadline_ms=1000) + served(400, deadline_ms=600)
    about(at(900, traffic).fallback_share, 0.375, 0.02)
    assert at(1150, traffic).fallback_share.estimate is None


def test_errors_fall_back_at_any_deadline_and_refusals_fail_at_any():
    then = at(5000, answered(700), fell_back(200, miss("error", 50)), failed(100, "rate_limited", 0))
    about(then.fallback_share, 0.2)
    about(then.failed_share, 0.1)


def test_records_that_do_not_say_why_they_fell_back_bound_a_looser_deadline():
    traffic = answered(60, 700) + answered(40, 300, "fallback", total_ms=1100)
    about(at(710, traffic).fallback_share, 0.4)
    about(at(500, traffic).fallback_share, 1)
    looser = at(1000, traffic).fallback_share
    assert (looser.estimate, looser.low) == (None, 0)


def test_with_no_fallback_on_record_the_share_is_predicted_and_the_wait_and_scores_are_not():
    then = at(1000, served(400, deadline_ms=5000), chain=PathChain.of([], ["primary"], None))
    about(then.fallback_share, 0.25, 0.01)
    assert (then.total_ms_p95.estimate, then.total_ms_p95.high, then.scores) == (
        None,
        None,
        {"faithfulness": Estimate()},
    )


def test_an_idle_fallback_is_known_by_its_shadow_calls_or_by_earlier_traffic():
    traffic, scores = served(400, (300, 700)), {"faithfulness": 0.5}
    earlier = tally(fell_back(30, scores=scores))
    for then in (at(500, traffic, shadow(30, scores=scores)), at(500, traffic, earlier=earlier)):
        about(then.total_ms_p95, 800, 10)
        about(then.scores["faithfulness"], 0.7, 0.01)


def test_a_fault_that_both_paths_share_does_not_make_the_fallback_look_broken():
    doomed = failed(20, ms=5, path="fallback", error="Down", after=[miss("error", 5, error="Down")])
    about(at(500, served(980, (400, 810)), doomed).failed_share, 0.02, 0.003)


def test_a_deadline_that_would_trip_the_breaker_sends_nearly_everything_to_the_fallback():
    seen = predictor(served(1000, (400, 800)), config=WITH_BREAKER)
    about(seen.at_deadline(640).forecast.fallback_share, 0.4, 0.01)
    assert seen.at_deadline(480).forecast.fallback_share.estimate > 0.99


def test_behind_a_tripped_breaker_the_probes_show_that_a_looser_deadline_would_close_it():
    traffic = fell_back(30) + fell_back(970, miss("breaker_open")) + late(15, 920)
    assert at(800, traffic, config=WITH_BREAKER).fallback_share.estimate == 1
    about(at(1000, traffic, config=WITH_BREAKER).fallback_share, 0)


def test_a_tighter_deadline_on_the_last_path_predicts_failures():
    about(at(200, answered(600), fell_back(400), subject="fallback").failed_share, 0.4)


def test_overrides_hold_except_the_one_on_the_path_whose_deadline_is_in_question():
    traffic, held = answered(60) + fell_back(40), PathConfig(forced_open=True)
    about(predictor(traffic, subject=None).without(["primary"]).forecast.fallback_share, 1)
    about(predictor(traffic, subject=None, config={"fallback": held}).without(["primary"]).forecast.failed_share, 1)
    about(at(800, traffic, config={"fallback": held}).failed_share, 0.4)
    about(at(800, traffic, config={"primary": held}).fallback_share, 0.4)


def test_counters_and_a_path_with_no_calls_give_no_numbers():
    assert predictor(tallies.calls("primary", 500)).without(["primary"]).forecast == NOTHING_KNOWN
    assert at(900, answered(50), subject="fallback") == NOTHING_KNOWN


@tallies.quickly
@given(tallies.any_traffic, st.integers(50, 1500), st.sampled_from([{}, WITH_BREAKER]), st.sampled_from([0, 12]))
def test_the_bounds_hold_the_estimate(records, deadline_ms, config, finished):
    then = at(deadline_ms, served(20), records, late(finished, 950), config=config, budget_ms=2000)
    for each in (then.fallback_share, then.failed_share, then.total_ms_p95):
        assert 0 <= each.low <= (each.low if each.estimate is None else each.estimate) <= each.high
    assert max(then.fallback_share.high, then.failed_share.high) <= 1


def test_at_a_queue_another_deadline_gets_bounds_from_the_replay_to_the_present_share():
    seen = predictor(served(2000, finish_every=3), queue=QUEUE)
    about(seen.at_deadline(800).forecast.fallback_share, 0.5, 0.01)
    longer, shorter = (seen.at_deadline(ms) for ms in (1500, 600))
    for then, ends in ((longer, (0, 0.5)), (shorter, (0.5, 0.75))):
        share = then.forecast.fallback_share
        assert (then.is_queued, share.estimate, then.forecast.total_ms_p95.estimate) == (True, None, None)
        assert (share.low, share.high) == pytest.approx(ends, abs=0.04)
    assert longer.forecast.total_ms_p95.high >= 1800


def test_just_after_a_change_at_a_queue_the_new_deadline_has_no_estimate_either():
    config = {"primary": PathConfig(1500, (800, 1500))}
    assert predictor(served(2000, finish_every=3), queue=QUEUE, config=config).at_deadline(1500).is_queued


@pytest.mark.parametrize(
    "traffic", [served(500, (200, 700)), served(500, finish_every=1)], ids=["none is cut off", "all run on anyway"]
)
def test_a_longer_deadline_that_adds_no_work_to_a_queue_keeps_its_estimate(traffic):
    assert at(1500, traffic, queue=QUEUE) == at(1500, traffic)


def test_errors_that_come_with_the_request_are_counted_once_whatever_the_deadline():
    down = {"path": "fallback", "error": "Down"}
    seen = answered(4900, 500) + failed(100, after=[miss("error", 500, error="Down")], **down)
    cut_off = fell_back(4900) + failed(100, after=[miss("deadline", 800)], **down)
    finished = late(490, 900) + late(10, 900, cause="error")
    shares = [
        at(ms, seen, cut_off, finished, config={"primary": PathConfig(800)}).failed_share for ms in (300, 800, 999)
    ]
    about(shares[1], 0.02)
    assert all(share.low <= 0.02 <= share.high for share in shares)


def test_a_breaker_whose_window_is_not_known_gets_bounds_for_the_windows_that_it_may_have():
    known, unknown = (
        predictor(served(3000, (400, 800)), config={"primary": replace(WITH_BREAKER["primary"], knows_window=knows)})
        for knows in (True, False)
    )
    sure, unsure = known.at_deadline(660), unknown.at_deadline(660)
    assert (sure.assumes_window, unsure.assumes_window) == (False, True)
    assert sure.forecast.fallback_share.high < 0.45 < 0.8 < unsure.forecast.fallback_share.high
