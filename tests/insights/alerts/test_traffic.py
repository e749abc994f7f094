import pytest

from insights.alerts.rule_results import Breach, Clear, Dismissed, NoData, Undecided
from insights.alerts.traffic import all_refused, fallback_share, no_deadline, service_silent
from model.alerts import AlertKey
from model.config.services import AlertSettings
from model.records import Origin
from model.rollups.tally import Cell, Metric
from tests.insights.histories import NOW, ago, alert, cell, fired, history, off_primary, reporter, spell, timed, traffic

SHARE, SILENT = AlertKey("fallback_share", "primary"), AlertKey("service_silent")
TAIL = AlertKey("no_deadline", "primary")
CALM = spell(20, traffic(primary=100))


def share(*spells, firing=False, **options):
    past, before = history(*spells), fired(alert(*SHARE)) if firing else {}
    return fallback_share("primary", off_primary(past), AlertSettings(**options), before)


def silent(*spells, reporters=(), alerts=()):
    return service_silent(history(*spells), reporters, AlertSettings(), fired(*alerts), NOW)


def tails(cells, limited=(), alerts=(), origin=Origin.RECORDS):
    return no_deadline(history(spell(1, cells), origin=origin), limited, fired(*alerts), NOW)


def test_a_high_fallback_share_fires_with_its_figures_its_start_and_its_main_cause():
    breach = share(CALM, spell(3, traffic(primary=50, fallback=40, failed=10)))
    assert (breach.key, breach.since) == (SHARE, ago(minutes=3))
    for words in ("40% of requests fell back", "10% got no answer", "50 of the last 100", "primary: deadline passed"):
        assert words in breach.message


def test_a_total_outage_fires_though_it_has_no_fallback():
    message = share(CALM, spell(1, traffic(failed=100))).message
    assert "100% of requests got no answer" in message
    assert "fell back" not in message


def test_the_share_must_be_over_its_limit_by_more_than_chance_and_on_five_bad_requests():
    # At 20% of 100, two standard deviations are 8 requests.
    assert share(spell(1, traffic(primary=73, fallback=27))) is None
    assert isinstance(share(spell(1, traffic(primary=71, fallback=29))), Breach)
    assert share(spell(1, traffic(primary=16, fallback=4)), fallback_share=0.01) is None
    assert isinstance(share(spell(1, traffic(primary=15, fallback=5)), fallback_share=0.01), Breach)


def test_a_blip_that_has_passed_fires_nothing_though_it_is_still_in_the_minute():
    blip = spell(1 / 6, traffic(fallback=120), step_s=10)
    assert isinstance(share(CALM, blip), Breach)
    assert share(CALM, blip, spell(1 / 6, traffic(primary=30), step_s=10)) is None


def test_a_firing_share_holds_until_it_is_well_under_its_limit():
    at = {bad: share(spell(1, traffic(1000 - bad, bad)), firing=True) for bad in (201, 160, 140)}
    assert (type(at[201]), at[160], at[140]) == (Breach, Undecided(SHARE), Clear(SHARE))


def test_too_few_requests_or_none_for_two_minutes_decide_no_share():
    assert share(spell(1, traffic(fallback=19))) == Undecided(SHARE)
    assert share(spell(1, traffic(fallback=100)), spell(2)) == NoData(SHARE, ago(minutes=3))


def test_a_busy_service_is_silent_five_minutes_after_its_last_request():
    busy = spell(30, traffic(primary=20))
    assert silent(busy, spell(4)) is None
    breach = silent(busy, spell(5))
    assert (breach.key, breach.since, breach.baseline) == (SILENT, ago(minutes=5), 20)
    assert "about 20 a minute" in breach.message


def test_the_usual_rate_of_a_young_service_is_that_of_its_own_time():
    assert silent(spell(12, traffic(primary=90)), spell(5)).baseline == 90


def test_a_slower_service_is_silent_once_twenty_requests_were_due():
    assert silent(spell(30, traffic(primary=2)), spell(9)) is None
    assert silent(spell(30, traffic(primary=2)), spell(10)).baseline == 2


@pytest.mark.parametrize(
    "spells",
    [
        pytest.param([spell(600, traffic(primary=1), step_s=600), spell(60)], id="a quiet service"),
        pytest.param([spell(1, traffic(primary=500)), spell(10)], id="one burst"),
        pytest.param([spell(30, traffic(primary=20)), spell(65)], id="an old log"),
    ],
)
def test_a_pause_that_is_no_surprise_is_not_silence(spells):
    assert silent(*spells) is None


def test_a_silence_ends_with_a_request_and_not_with_a_report():
    stopped = {"alerts": [alert(*SILENT, since=ago(minutes=10), baseline=20)], "reporters": [reporter()]}
    assert silent(CALM, spell(10), **stopped) == Undecided(SILENT)
    assert silent(CALM, spell(9), spell(1, traffic(primary=1)), **stopped) == Clear(SILENT)


def test_a_service_that_stays_silent_for_a_day_is_taken_to_be_gone():
    assert silent(alerts=[alert(*SILENT, since=ago(hours=24), baseline=20)]) == Dismissed(SILENT, "no_data")


def test_limits_for_each_key_page_only_once_they_refuse_everyone():
    refused = [
        *cell(Metric.FAILED, "primary", 30, "rate_limited"),
        Cell(Metric.MISS, "primary", "rate_limited", "key_x", 30),
    ]

    def judged(cells):
        return all_refused(history(spell(2, cells)), AlertSettings(), {}, NOW)

    assert judged(refused + traffic(primary=1)) is None
    assert "all of the last 60 requests" in judged(refused).message


def test_the_last_instance_must_sign_off():
    older = reporter("old", age_s=900)
    breach = silent(reporters=[older, reporter("pod-7", age_s=300)])
    assert (breach.since, "pod-7" in breach.message) == (ago(minutes=5), True)
    assert silent(reporters=[older, reporter(age_s=299)]) is None
    assert silent(reporters=[older, reporter(age_s=300, leaving=True)]) is None
    assert silent(reporters=[reporter(kind="source", age_s=300)]) is None


def test_a_silence_of_instances_ends_when_one_reports():
    vanished = [alert(*SILENT, since=ago(minutes=8))]
    assert silent(reporters=[reporter(age_s=480)], alerts=vanished) == Undecided(SILENT)
    assert silent(reporters=[reporter(age_s=480), reporter("new")], alerts=vanished) == Clear(SILENT)


@pytest.mark.parametrize(
    ("usual_ms", "slow", "slow_ms", "fires"),
    [
        pytest.param(400, 11, 1700, True, id="over 1% take four times the median"),
        pytest.param(400, 9, 9000, False, id="under 1% are slow"),
        pytest.param(400, 50, 1500, False, id="under four times the median"),
        pytest.param(10, 50, 900, False, id="under a second"),
        pytest.param(10, 50, 1100, True, id="over a second"),
    ],
)
def test_a_long_tail_with_no_deadline_is_pointed_out(usual_ms, slow, slow_ms, fires):
    found = tails(timed(1000 - slow, usual_ms) + timed(slow, slow_ms))
    assert [(type(each), each.key) for each in found] == [(Breach, TAIL)] * fires


def test_a_tail_that_was_pointed_out_must_shrink_by_a_quarter():
    assert "primary has no deadline" in tails(timed(950, 400) + timed(50, 1300), alerts=[alert(*TAIL)])[0].message
    assert tails(timed(950, 400) + timed(50, 1100), alerts=[alert(*TAIL)]) == [Clear(TAIL)]


def test_a_deadline_that_is_declared_or_shows_in_the_records_excuses_the_tail():
    tail = timed(380, 400) + timed(20, 9000)
    assert tails(tail, limited=["primary"], alerts=[alert(*TAIL)]) == [Clear(TAIL)]
    assert tails(tail + traffic(fallback=1), limited=["fallback"]) == []


def test_a_tail_is_judged_on_no_fewer_than_300_timed_requests():
    assert isinstance(tails(timed(280, 400) + timed(20, 9000))[0], Breach)
    assert tails(timed(279, 400) + timed(20, 9000)) == [Undecided(TAIL)]
    assert tails(timed(280, 400) + timed(20, 9000), origin=Origin.PROMETHEUS) == []


def test_the_alert_on_a_run_names_the_service_that_degrades_it():
    missed = [Cell(Metric.MISS, "primary", "call_fell_back", name, n) for name, n in (("planner", 10), ("writer", 40))]
    answered = [Cell(Metric.ANSWERED, path, "", "", 50) for path in ("primary", "degraded")]
    assert "The main cause, most often in writer: a call fell back." in share(CALM, spell(3, answered + missed)).message
