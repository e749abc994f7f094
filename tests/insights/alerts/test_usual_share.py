"""A share that is over its threshold fires only once the service's own swings cannot explain it."""

import pytest

from insights.alerts.burn_rate import burning
from insights.alerts.lifecycle import advance
from insights.alerts.rule_results import Breach, Clear, Undecided
from insights.alerts.traffic import fallback_share
from insights.slo.objectives import Objective
from model.alerts import AlertKey
from model.config.services import AlertSettings
from tests.insights.histories import NOW, ago, alert, fired, history, later, off_primary, spell, traffic

SHARE = AlertKey("fallback_share", "primary")


def at(minutes, *percents, step_s=60, per_s=5, fate="fallback"):
    """The steps take the shares in turn."""
    count = per_s * step_s
    steps = [
        spell(step_s / 60, traffic(count - count * each // 100, **{fate: count * each // 100}), step_s)
        for each in percents
    ]
    return [part for index in range(round(minutes * 60 / step_s)) for part in steps[index % len(steps)]]


EARLIER = at(23 * 60, 15, step_s=3600)
STEADY = EARLIER + at(60, 15)
SWINGING = EARLIER + at(60, 5, 8, 35, 10, 30, 4)


def share(*spells, alerts=(), **options):
    return fallback_share("primary", off_primary(history(*spells)), AlertSettings(**options), fired(*alerts), alerts)


def unanswered(*spells, target=0.99):
    return burning(Objective("answered", target, "answered"), off_primary(history(*spells)), AlertSettings(), {})


def test_a_bad_minute_is_proof_on_a_steady_service_and_not_on_one_that_often_has_them():
    assert share(STEADY, at(1, 40)).is_proven
    assert not share(SWINGING, at(1, 40)).is_proven
    assert share(SWINGING, at(1, 40), allow_for_swings=False).is_proven


def test_on_a_service_that_swings_the_same_share_is_proof_once_it_has_lasted():
    assert share(SWINGING, at(60, 40)).is_proven


def test_an_outage_is_proof_whatever_the_swings_but_a_burst_of_seconds_is_not():
    wild = EARLIER + at(60, 0, 0, 80, 0, 0, 0, 60) + at(0.5, 15, step_s=10)
    assert share(wild, at(0.5, 100, step_s=10)).is_proven
    assert not share(wild, at(1 / 3, 15, step_s=10), at(1 / 6, 100, step_s=10)).is_proven


def test_a_share_that_has_always_been_a_little_over_is_proof_after_hours():
    swings = (12, 14, 45, 15, 20, 44)
    assert share(at(23 * 60, 24, 26, step_s=3600), at(60, *swings)).is_proven
    assert not share(at(23 * 60, 14, 26, step_s=3600), at(60, *swings)).is_proven


def test_a_new_service_fires_at_once_if_it_begins_over_its_limit_and_later_has_to_be_further_over():
    assert share(at(1, 30)).is_proven
    assert [share(at(10, 15), at(1, each)).is_proven for each in (40, 70)] == [False, True]


def test_an_earlier_incident_does_not_count_as_a_swing():
    past = EARLIER, at(30, 15), at(10, 90), at(20, 15), at(1, 40)
    known = alert(*SHARE, since=ago(minutes=31), clear_since=ago(minutes=21), ended_at=ago(minutes=20))
    assert share(*past, alerts=[known]).is_proven
    assert not share(*past).is_proven


def test_a_good_minute_ends_the_alert_of_a_steady_service_and_is_a_lull_on_one_that_swings():
    firing = [alert(*SHARE, since=ago(minutes=21))]
    assert share(STEADY, at(20, 40), at(1, 5), alerts=firing) == Clear(SHARE)
    assert share(SWINGING, at(20, 40), at(1, 5), alerts=firing) == Undecided(SHARE)
    assert share(SWINGING, at(5, 40), at(16, 5), alerts=firing) == Clear(SHARE)


def test_a_breach_without_proof_starts_the_wait_and_fires_nothing():
    doubtful = Breach(SHARE, "High.", is_proven=False)
    waiting = advance("rag", advance("rag", [], [doubtful], (), NOW), [doubtful], (), later(minutes=5))
    assert [each.fired_at for each in waiting] == [None]
    assert advance("rag", waiting, [Breach(SHARE, "High.")], (), later(minutes=5))[0].is_firing


@pytest.mark.parametrize(("target", "pages"), [(0.99, True), (0.999, True), (0.95, False)])
def test_a_tenth_of_requests_with_no_answer_pages_in_five_minutes_unless_the_objective_is_lax(target, pages):
    calm = at(24 * 60, 0, step_s=3600, per_s=1)
    breach = unanswered(calm, at(5, 10, step_s=10, per_s=1, fate="failed"), target=target)
    assert bool(breach and breach.is_proven and breach.severity == "critical") == pages


def test_as_many_failures_in_one_burst_are_no_proof():
    calm, quiet = at(24 * 60, 0, step_s=3600, per_s=1), at(2, 0, step_s=10, per_s=1)
    assert not unanswered(calm, quiet, quiet, at(0.5, 90, step_s=10, per_s=1, fate="failed"), quiet[:3]).is_proven
