import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from insights.alerts.burn_rate import WINDOWS, burning, threshold
from insights.alerts.rule_results import Clear, NoData, Undecided
from insights.slo.objectives import Objective
from model.alerts import AlertKey
from model.config.services import AlertSettings
from tests.insights.histories import ago, alert, fired, history, off_primary, spell, traffic

KEY = AlertKey("answered")


def judged(*spells, name="answered", target=0.99, firing=False, **options):
    objective, before = Objective(name, target, "answered"), fired(alert("answered")) if firing else {}
    return burning(objective, off_primary(history(*spells)), AlertSettings(**options), before)


def failing(minutes, share, step_s=60):
    """At 10,000 requests a minute, so that chance plays no part."""
    requests = 10_000 * step_s / 60
    return spell(minutes, traffic(primary=requests * (1 - share), failed=requests * share), step_s)


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(st.floats(0.5, 0.9999))
def test_every_threshold_lies_between_the_allowance_and_all_requests(target):
    assert all(1 - target < threshold(target, windows.factor) < 1 for windows in WINDOWS)


def test_for_a_high_target_the_threshold_is_the_usual_multiple():
    assert threshold(0.999, 14.4) == pytest.approx(0.0144, rel=0.02)


@pytest.mark.parametrize(
    ("minutes", "under", "over", "window", "severity"),
    [
        (5, 0.16, 0.18, "5 min", "critical"),
        (60, 0.12, 0.13, "1 h", "critical"),
        (360, 0.055, 0.06, "6 h", "critical"),
        (1440, 0.028, 0.031, "24 h", "warning"),
    ],
)
def test_the_slower_the_burn_the_longer_it_must_last(minutes, under, over, window, severity):
    calm = failing(1440, 0, step_s=3600)
    assert judged(calm, failing(minutes, under, step_s=300), name="in_time") is None
    breach = judged(calm, failing(minutes, over, step_s=300), name="in_time")
    assert (breach.key.rule, breach.severity, breach.since) == ("in_time", severity, ago(minutes=minutes))
    assert f"last {window} " in breach.message


def test_a_target_of_ninety_percent_can_fire_and_says_how_fast_its_budget_burns():
    message = judged(spell(60, traffic(primary=3, failed=7)), target=0.9).message
    for words in ("70% of requests", "1 h", "not answered", "420 of 600", "90% allows 10%", "7 times"):
        assert words in message


def test_a_burn_that_has_stopped_does_not_fire_though_the_long_window_remembers_it():
    assert judged(failing(60, 0.5), failing(1, 0)).severity == "critical"
    assert judged(failing(60, 0.5), failing(2, 0)) is None


def test_it_takes_twenty_requests_and_five_bad_ones():
    assert judged(spell(1, traffic(failed=19))) is None
    assert judged(spell(1, traffic(primary=16, failed=4))) is None
    assert judged(spell(1, traffic(primary=15, failed=5))).severity == "critical"
    assert judged(spell(1, traffic(primary=16, failed=4)), min_bad=4).severity == "critical"


def test_on_a_quiet_service_one_error_pages_nobody_but_ten_in_a_row_do():
    night = spell(600, traffic(primary=1), step_s=300)
    assert judged(night, spell(5, traffic(failed=1), step_s=300)) is None
    assert judged(night, spell(50, traffic(failed=1), step_s=300)).severity == "critical"


def test_a_firing_alert_holds_just_under_its_threshold_and_ends_well_under_it():
    # The lowest threshold is 2.9%.
    assert judged(failing(120, 0.025)) is None
    assert judged(failing(120, 0.025), firing=True) == Undecided(KEY)
    assert judged(failing(120, 0.02), firing=True) == Clear(KEY)


def test_a_busy_service_is_clear_two_minutes_after_its_outage():
    assert judged(failing(30, 1), failing(2, 0), firing=True) == Clear(KEY)


def test_two_minutes_with_no_requests_decide_nothing():
    assert judged(failing(10, 1), spell(1)).severity == "critical"
    assert judged(failing(10, 1), spell(2), firing=True) == NoData(KEY, ago(minutes=3))


def test_the_target_is_given_as_it_was_typed():
    assert "99.75% allows 0.25%" in judged(spell(60, traffic(primary=3, failed=7)), target=0.9975).message


def test_the_first_minute_of_a_total_outage_is_not_told_as_a_mild_one():
    found = judged(failing(30, 0), failing(1, 1, step_s=10))
    assert found.message.startswith("1,667 of the last 1,667 requests were not answered. ")
