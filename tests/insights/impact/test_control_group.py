from datetime import timedelta

import pytest

from insights.impact import control_group, ramp
from insights.impact.before_after import ComparedPeriod
from insights.impact.control_group import Arm, Arms
from insights.impact.regression import find_regression
from insights.impact.spillover import Spillover, doubt
from insights.impact.verdicts import measures
from model.changes.change import GuardBounds
from model.config.services import ServiceSettings
from model.rollups.tally import Tally
from tests.insights.tallies import answered, failed, fell_back, miss, scored, tally

SETTINGS = ServiceSettings()


def arm(*steps, keys=()):
    tallies = [tally(each) for each in steps]
    return Arm(Tally.joined(tallies), tallies, [tally(each) for each in keys])


def mix(count, falling=0.0, failing=0.0):
    fallen, lost = round(count * falling), round(count * failing)
    return answered(count - fallen - lost) + fell_back(fallen, ms=20, total_ms=100) + failed(lost)


def judged(control, trial):
    return measures(Arms(control, trial), None, "primary", SETTINGS)


def result(control, trial):
    return control_group.result(judged(arm(control), arm(trial)))


def test_it_names_what_differs_and_what_it_cannot_tell_yet():
    assert result(mix(2000, 0.4), mix(200, 0.1)) == (
        "helped",
        "It helps: the fallback share is 10% against 40% in the control group. "
        "Cannot tell about the share with no answer.",
    )
    assert result(mix(2000), mix(200, failing=0.1))[0] == "harmed"
    assert result(mix(2000, 0.4), answered(200, 500))[0] == "mixed"


def test_like_arms_have_no_effect_only_once_the_bounds_rule_out_all_that_matters():
    assert [result(mix(9 * n, 0.05), mix(n, 0.05))[0] for n in (10, 500, 5000)] == ["too_few", "too_few", "no_effect"]
    impact, told = result(mix(45_000) + scored(90, 0.8, 0.1), mix(5000) + scored(10, 0.8, 0.1))
    assert (impact, told.endswith("a difference in faithfulness.")) == ("too_few", True)


def test_a_sure_difference_that_is_too_small_to_matter_is_no_effect():
    assert result(answered(5000, 1000), answered(5000, 1040))[0] == "no_effect"


def test_an_incident_that_hits_both_arms_hides_nothing_and_a_run_in_one_arm_shows_nothing():
    shares = [0.1] * 5 + [0.6] * 5
    control, trial = arm(*(mix(400, each + 0.2) for each in shares)), arm(*(mix(40, each) for each in shares))
    assert judged(control, trial)[0].verdict == "better"
    control, trial = arm(*[mix(400, 0.05)] * 10), arm(*[mix(40, 0.05)] * 8, *[mix(40, 1)] * 2)
    assert judged(control, trial)[0].verdict == "unclear"
    assert judged(Arm(control.tally), Arm(trial.tally))[0].verdict == "worse"


def test_one_unusual_key_is_no_verdict_but_is_enough_for_the_guard():
    control, lone = arm(mix(3000), keys=[mix(100)] * 30), arm(mix(300, failing=0.5), keys=[mix(300, failing=0.5)])
    assert control_group.result(judged(control, lone))[0] == "too_few"
    assert find_regression(Arms(control, lone), GuardBounds(60, 0.02, None, None), "primary", SETTINGS)
    many = arm(mix(300, failing=0.5), keys=[mix(6, failing=0.5)] * 50)
    assert control_group.result(judged(control, many))[0] == "harmed"


def test_with_a_breaker_open_it_waits_for_six_steps():
    skipped, sound = fell_back(100, miss("breaker_open")), answered(20)
    assert [judged(arm(*[skipped] * n), arm(*[sound] * n))[0].verdict for n in (5, 6)] == ["too_few", "better"]


def test_a_gap_that_the_two_breakers_make_by_themselves_is_no_verdict():
    def outages(count, found_open):
        return arm(*[fell_back(found_open, miss("breaker_open"), ms=100) + mix(count - found_open, 0.1)] * 20)

    assert judged(outages(900, 108), outages(100, 5))[0].verdict == "unclear"


def test_a_gain_is_doubted_if_the_control_group_has_lost_or_a_queue_is_known():
    def doubted(control, trial, is_queued):
        arms = Arms(arm(mix(1000, control)), arm(mix(1000, trial)))
        found = doubt(ComparedPeriod(tally(mix(3000, 0.33))), arms, "primary", SETTINGS, is_queued=is_queued)
        return found and found.is_control_worse

    assert [doubted(0.49, 0.1, is_queued) for is_queued in (False, True)] == [True, True]
    assert [doubted(0.37, 0.25, is_queued) for is_queued in (False, True)] == [None, False]


def test_the_time_to_an_answer_is_about_when_the_same_figures_give_one():
    found = judged(arm(mix(1800, 0.3)), arm(mix(200, 0.25)))
    more = 1 + control_group.time_to_answer(found, timedelta(minutes=1)) / timedelta(minutes=1)
    later = (result(mix(round(1800 * more * by), 0.3), mix(round(200 * more * by), 0.25))[0] for by in (0.7, 1.5))
    assert [*later] == ["too_few", "helped"]
    assert control_group.time_to_answer(judged(arm(mix(90)), arm(mix(10))), timedelta(minutes=1)) is None


@pytest.mark.parametrize(
    ("share", "trial", "minutes", "doubted", "step"),
    [
        (0.1, mix(300, 0.1), 2, None, ("widen", 0.25)),
        (0.01, mix(300, 0.1), 2, None, ("widen", 0.1)),
        (0.5, mix(300, 0.1), 2, None, ("promote", None)),
        (0.1, mix(300, 0.1), 0.5, None, ("wait", None)),
        (0.1, mix(100, 0.1), 2, None, ("wait", None)),
        (0.1, mix(300, 0.1), 2, Spillover("", is_control_worse=True), ("wait", None)),
        (0.1, mix(300, 0.1), 2, Spillover("", is_control_worse=False), ("widen", 0.25)),
        (0.5, mix(300, 0.1), 2, Spillover("", is_control_worse=False), ("wait", None)),
        (0.1, mix(100, 0.9), 0.5, None, ("stop", None)),
        (0.1, answered(300, 900), 2, None, ("wait", None)),
        (0.1, mix(600, 0.4), 2, None, ("widen", 0.25)),
        (0.5, mix(600, 0.4), 2, None, ("wait", None)),
    ],
)
def test_a_ramp_widens_while_it_is_safe_and_promotes_only_on_an_answer(share, trial, minutes, doubted, step):
    found = judged(arm(mix(3000, 0.4)), arm(trial))
    taken = ramp.next_step(share, found, len(trial), timedelta(minutes=minutes), doubted)
    assert (taken.action, taken.share) == step
