import pytest

from insights.fleet.chain import PathChain
from insights.whatif.attempt_samples import Ending
from insights.whatif.breaker_model import BreakerModel
from insights.whatif.inputs import UNNAMED, Evidence, PathConfig, build_simulation
from tests.insights.tallies import CHAIN, answered, failed, fell_back, late, miss, shadow, tally

BREAKER = {"primary": PathConfig(breaker=BreakerModel(0.75, 30, 3, 10))}


def models(*traffic, chain=CHAIN, subject="primary", **fields):
    return build_simulation(Evidence(tally(*traffic), chain, **fields), subject).paths


def test_with_no_declared_order_the_primary_leads_and_then_the_path_that_is_reached_more_often():
    traffic = tally(answered(5, path="cache", after=[miss("empty", path="bm25")]), answered(1, path="bm25"))
    paths = ("primary", "cache", "bm25")
    assert Evidence(traffic, PathChain.of([], paths, None)).paths == ["primary", "bm25", "cache"]
    assert Evidence(traffic, PathChain(paths, "primary", {}, declared=True)).paths == list(paths)


def test_only_the_path_in_question_has_its_cut_offs_filled_in():
    traffic = answered(60) + fell_back(40) + late(10, 900)
    primary = models(traffic)["primary"]
    assert (primary.calls, primary.cut_off, primary.witnesses) == pytest.approx((100, 40, 10))
    assert primary.attempts.count(Ending.CUT) == 0
    assert models(traffic, subject="fallback")["primary"].attempts.count(Ending.CUT) == 40


@pytest.mark.parametrize(("cause", "skipped"), [("deadline", 0), ("error", 70)])
def test_trips_are_worked_out_afresh_if_the_deadline_caused_them_and_an_override_never_counts(cause, skipped):
    passed_over = fell_back(70, miss("breaker_open")) + fell_back(20, miss("forced_open"))
    primary = models(fell_back(10, miss(cause, 800)), passed_over, config=BREAKER)["primary"]
    assert primary.attempts.count(Ending.SKIPPED) == skipped


def test_the_wait_that_no_attempt_explains_is_overhead_or_the_untold_attempt_on_the_primary():
    traffic = tally(answered(60, total_ms=120), answered(40, 300, "fallback", total_ms=1120))
    simulation = build_simulation(Evidence(traffic, CHAIN), "primary")
    attempts = simulation.paths["primary"].attempts
    untold = attempts.where(attempts.end == Ending.UNTOLD)
    assert (untold.count(), untold.ms.tolist()) == (40, [800])
    assert simulation.run({}, hopeful=False).wait_ms(0.95) == pytest.approx(1120, abs=5)


def test_errors_that_end_the_request_and_those_that_recur_are_kept_apart_from_a_path_s_own():
    down = miss("error", 5, error="Down")
    doomed = failed(12, ms=7, path="fallback", error="Down", after=[down])
    primary, fallback = models(answered(180), failed(5, error="Down"), doomed, fell_back(3, down)).values()
    assert (primary.gives_up, fallback.inherits, fallback.inherited_ms) == (0.25, 0.6, 7)
    assert fallback.attempts.count(Ending.FAULT) == 0


@pytest.mark.parametrize(("answers", "shadows", "calls"), [(20, 7, 20), (19, 7, 26), (2, 3, 5), (2, 2, 110)])
def test_an_idle_fallback_is_known_by_its_shadow_calls_and_then_by_earlier_traffic(answers, shadows, calls):
    found = models(answered(50), fell_back(answers), shadow(shadows), earlier=tally(fell_back(100), shadow(10)))
    assert found["fallback"].calls == pytest.approx(calls)


def test_a_lone_path_is_taken_to_have_a_fallback_unless_it_is_declared_alone_or_its_cut_offs_fail():
    named, declared = PathChain.of([], ["primary"], None), PathChain(("primary",), "primary", {}, declared=True)
    assert list(models(answered(9), chain=named)) == ["primary", UNNAMED]
    assert list(models(answered(9), failed(1, "deadline"), chain=named)) == ["primary"]
    assert list(models(answered(9), chain=declared)) == ["primary"]
