from dataclasses import replace

import pytest

from insights.fleet.chain import PathChain
from insights.whatif import deadline_advice
from insights.whatif.breaker_model import BreakerModel
from insights.whatif.inputs import Evidence, PathConfig
from insights.whatif.predictor import Predictor
from insights.whatif.queueing import QueueSign
from insights.whatif.undone import UndoneDeadline
from model.config.services import ObjectiveSettings
from tests.insights.tallies import CHAIN, answered, calls, fell_back, late, served, tally

SLOW = served(400, (600, 950), finish_every=3)


def predictor(*traffic, chain=CHAIN, budget_ms=None, queue=None, **config):
    evidence = Evidence(tally(*traffic), chain, {"primary": PathConfig(800, **config)}, budget_ms, queue=queue)
    return Predictor(evidence, "primary")


def recommended(seen, **objectives):
    curve = {ms: seen.at_deadline(ms) for ms in (600, 690, 800, 900, 1000, 1100, 1500, 1900, 3000)}
    return deadline_advice.recommend(seen, curve, ObjectiveSettings(**objectives))


def warnings(seen, deadline_ms):
    return " ".join(deadline_advice.warnings(seen, deadline_ms, seen.at_deadline(deadline_ms)))


def test_the_deadlines_to_weigh_are_round_and_reach_past_the_fast_and_the_slow_calls():
    found = deadline_advice.deadlines_to_weigh(predictor(answered(60, 200), fell_back(40), late(10, 2000)))
    assert (found == sorted(set(found)), found[0], found[-1], 800 in found) == (True, 160, 3000, True)
    assert all(ms % (10 if ms < 1000 else 100) == 0 for ms in found)


def test_only_deadlines_that_could_be_set_are_weighed():
    assert deadline_advice.deadlines_to_weigh(predictor(answered(60, 0.2)))[0] == 1
    assert deadline_advice.deadlines_to_weigh(predictor()) == []


def test_the_recommendation_is_the_shortest_deadline_that_saves_the_slow_calls():
    found = recommended(predictor(SLOW, budget_ms=2000))
    assert (found.deadline_ms, found.meets_objectives) == (1000, True)
    assert all(words in found.why for words in ("1,000 ms", "about 100%", "2,000 ms"))


def test_the_recommendation_keeps_the_objective_for_the_wait():
    found = recommended(predictor(served(400, finish_every=3), budget_ms=2000), wait_ms=1000)
    assert (found.deadline_ms, found.meets_objectives) == (690, False)


def test_with_no_objective_users_may_wait_a_quarter_longer_than_they_do_for_a_fallback():
    # That is 1,375 ms, of which the fallback needs 300.
    found = recommended(predictor(served(400, (400, 3000), finish_every=3)))
    assert (found.deadline_ms, "25% longer" in found.why) == (1000, True)


def test_the_live_deadline_is_left_alone_unless_another_saves_over_two_requests_in_a_hundred():
    assert recommended(predictor(served(100, (200, 500)))).deadline_ms == 800
    found = [recommended(predictor(answered(1000 - n), fell_back(n), late(10, 850))) for n in (15, 25)]
    assert [each.deadline_ms for each in found] == [800, 900]


def test_no_deadline_is_recommended_that_leaves_the_fallback_no_time():
    traffic = answered(60) + fell_back(40) + late(10, 1800)
    assert [recommended(predictor(traffic, budget_ms=ms)).deadline_ms for ms in (2000, 2300)] == [800, 1900]


def test_nothing_is_recommended_past_what_is_known_or_from_under_twenty_calls():
    found = recommended(predictor(served(100)))
    assert (found.deadline_ms, "no data on longer" in found.why) == (800, True)
    assert recommended(predictor(answered(19))) is None
    assert recommended(predictor(answered(24))).deadline_ms == 800


def test_a_deadline_that_leaves_the_fallback_less_than_its_p95_warns():
    seen = predictor(answered(60), fell_back(40), late(10, 5000), budget_ms=2000)
    assert warnings(seen, 1690) == ""
    assert "fallback 290 ms of the 2,000 ms budget" in warnings(seen, 1710)
    assert "none of the 2,000 ms budget" in warnings(seen, 2000)


def test_a_deadline_that_would_trip_the_breaker_warns():
    seen = predictor(served(200, (400, 800)), breaker=BreakerModel(0.75, 30, 3, 10))
    assert ["would trip" in warnings(seen, ms) for ms in (700, 480)] == [False, True]


def test_what_is_missing_for_a_prediction_is_named():
    assert all(words in warnings(predictor(served(100)), 1000) for words in ("50%", "1,000 ms", "finish_rate"))
    assert "no calls" in warnings(predictor(), 900)
    assert "counters" in warnings(predictor(calls("primary", 500)), 900)
    assert "forced open" in warnings(predictor(answered(50), forced_open=True), 900)
    assert "primary_path" in warnings(predictor(answered(50), chain=replace(CHAIN, primary=None)), 900)


def test_a_fallback_with_no_evidence_is_warned_of_once_it_would_take_traffic():
    assert warnings(predictor(answered(50, 500)), 600) == ""
    assert "fallback has had no calls lately" in warnings(predictor(answered(50, 500)), 400)
    lone = PathChain.of([], ["primary"], None)
    assert "No record names a fallback" in warnings(predictor(answered(50, 500), chain=lone), 400)


def test_at_a_queue_the_deadline_stays_and_the_one_that_the_replay_favours_is_put_to_a_trial():
    seen = predictor(SLOW, budget_ms=2000, queue=QueueSign("load", "It queues."))
    found = recommended(seen)
    assert (found.deadline_ms, found.is_queued, found.trial_ms) == (800, True, 1000)
    assert all(words in found.why for words in ("try 1,000 ms on 10%", "shed load", "understates"))
    assert warnings(seen, 800) == ""
    assert warnings(seen, 1000).startswith("It queues. Another deadline would change its queue")


def test_at_a_queue_it_does_not_ask_for_more_calls_to_finish():
    seen = predictor(served(400), queue=QueueSign("load", "It queues."))
    assert (recommended(seen).trial_ms, "finish_rate" in warnings(seen, 1000)) == (None, False)


@pytest.mark.parametrize(("moves_with", "undone"), [("deadline", ()), ("load", (UndoneDeadline(1, 3000, 800),))])
def test_once_a_longer_deadline_has_failed_at_a_queue_the_advice_is_to_shed_load(moves_with, undone):
    found = recommended(predictor(SLOW, queue=QueueSign(moves_with, ""), undone=undone))
    assert (found.deadline_ms, found.trial_ms, found.why.endswith("so shed load or add capacity.")) == (800, None, True)


def test_a_deadline_that_a_guard_undid_is_warned_of_and_not_recommended():
    seen = predictor(SLOW, budget_ms=2000, undone=(UndoneDeadline(7, 950, 800),))
    told = "A guard undid a deadline of 950 ms (version 7) because it did harm."
    assert (recommended(seen).deadline_ms, recommended(seen).why.endswith(told)) == (800, True)
    assert [warnings(seen, ms) for ms in (850, 1000)] == ["", told]


def test_a_smaller_step_the_same_way_is_only_put_to_a_trial():
    found = recommended(predictor(SLOW, budget_ms=2000, undone=(UndoneDeadline(7, 1500, 800),)))
    assert (found.deadline_ms, found.trial_ms, "Try 1,000 ms on 10%" in found.why) == (800, 1000, True)
