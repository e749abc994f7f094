from datetime import timedelta

import pytest

from insights.alerts.burn_rate import WINDOWS, threshold
from tests.support.alerting import AlertLoop, traffic
from tests.support.stored import NOW, ago, record, report


def test_one_error_at_night_on_a_quiet_service_pages_nobody(alert_loop):
    alert_loop.fill(600, traffic(primary=1), every_min=20)
    report(alert_loop.plane.store, "pod", breakers=[{"name": "primary", "state": "open"}])
    alert_loop.run(0.5, traffic(failed=1))
    for _ in range(20):
        report(alert_loop.plane.store, "pod", alert_loop.now, breakers=[{"name": "primary", "state": "open"}])
        alert_loop.look(25)
    assert not alert_loop.firing
    assert not alert_loop.told


def test_a_quiet_service_that_keeps_failing_does_page(alert_loop):
    alert_loop.fill(600, traffic(primary=1), every_min=5)
    alert_loop.run(50, traffic(failed=1), step_s=300)
    assert "answered" in alert_loop.firing
    assert len(alert_loop.told) == 1


def test_forty_percent_fallback_fires_with_its_start_and_its_cause(alert_loop):
    alert_loop.fill(30, traffic(primary=50))
    alert_loop.run(1.5, traffic(primary=60, fallback=40))
    alert = alert_loop.firing["fallback_share"]
    assert alert.message == (
        "40% of requests fell back (120 of the last 300). The main cause on primary: deadline passed."
    )
    assert (alert.path, alert.since) == ("primary", NOW + timedelta(seconds=25))


def test_a_total_outage_fires_though_it_has_no_fallback(alert_loop):
    alert_loop.fill(10, traffic(primary=50))
    alert_loop.run(2, traffic(failed=100))
    assert alert_loop.firing["fallback_share"].message.startswith("100% of requests got no answer")
    assert next(iter(alert_loop.firing)) == "answered"


def test_a_blip_fires_nothing(alert_loop):
    alert_loop.fill(30, traffic(primary=100))
    alert_loop.run(1, traffic(primary=30), step_s=10)
    alert_loop.run(1 / 6, traffic(fallback=120), step_s=10)
    alert_loop.run(2, traffic(primary=30), step_s=10)
    assert not alert_loop.told


def test_an_earlier_spell_is_not_taken_for_the_start(alert_loop):
    alert_loop.send([{**each, "time": ago(minutes=20)} for each in traffic(fallback=2000)])
    alert_loop.fill(19, traffic(primary=50))
    alert_loop.run(1.5, traffic(primary=60, fallback=40))
    assert alert_loop.firing["fallback_share"].since > NOW


@pytest.mark.parametrize("target", [0.5, 0.9, 0.99, 0.9999])
def test_every_burn_threshold_lies_between_the_allowance_and_all_requests(target):
    assert all(1 - target < threshold(target, windows.factor) < 1 for windows in WINDOWS)


def test_for_a_high_target_the_threshold_is_the_usual_multiple():
    assert threshold(0.999, 14.4) == pytest.approx(0.0144, rel=0.02)


def test_a_target_of_ninety_percent_can_fire(sqlite):
    alert_loop = AlertLoop(sqlite, objectives={"answered": "90%"})
    alert_loop.fill(60, traffic(primary=3, failed=7))
    alert_loop.run(1, traffic(primary=9, failed=21))
    assert "70% of requests in the last 1 h were not answered" in alert_loop.firing["answered"].message
    assert "The objective of 90% allows 10%, so its error budget burns 7 times" in alert_loop.firing["answered"].message


def test_a_slow_burn_is_only_a_warning(alert_loop):
    alert_loop.fill(1440, traffic(primary=48, failed=2), every_min=30)
    alert_loop.run(1, traffic(primary=48, failed=2))
    assert alert_loop.firing["answered"].severity == "warning"


def test_an_idle_p95_is_no_data_and_resolves_no_alert(sqlite):
    alert_loop = AlertLoop(sqlite, objectives={"wait_ms": 1000}, alerts={"off": ["service_silent"]})
    alert_loop.run(2, [record(latency_ms=3000)] * 30)
    assert list(alert_loop.firing) == ["in_time"]

    for hours in (0.1, 1, 30):
        alert_loop.look(hours * 3600)
        assert list(alert_loop.firing) == ["in_time"]
    assert len(alert_loop.told) == 1

    alert_loop.run(4, traffic(primary=100))
    assert alert_loop.titles == ["rag: Answers come too late", "Resolved: rag: Answers come too late"]


def test_a_busy_service_that_stops_is_silent_until_a_request_comes(alert_loop):
    alert_loop.fill(30, traffic(primary=20))
    alert_loop.run(7, [])
    assert "about 20 a minute" in alert_loop.firing["service_silent"].message
    for hours in (2, 7, 48):
        alert_loop.look(hours * 3600)
        assert "service_silent" in alert_loop.firing
    alert_loop.run(0.5, traffic(primary=1))
    assert alert_loop.titles == ["rag: The service is silent", "Resolved: rag: The service is silent"]


@pytest.mark.parametrize(
    "past",
    [
        pytest.param([record(time=ago(minutes=minutes)) for minutes in range(0, 600, 10)], id="a quiet service"),
        pytest.param([record()] * 500, id="one burst"),
        pytest.param([record(time=ago(days=0.5, seconds=seconds)) for seconds in range(0, 1800, 3)], id="an old log"),
    ],
)
def test_a_pause_that_is_no_surprise_is_not_silence(alert_loop, past):
    alert_loop.send(past)
    alert_loop.run(60, [], step_s=300)
    assert not alert_loop.told


@pytest.mark.parametrize("signs_off", [False, True])
def test_the_last_instance_must_sign_off(alert_loop, signs_off):
    report(alert_loop.plane.store, "pod", leaving=signs_off)
    alert_loop.run(8, [], step_s=60)
    assert ("service_silent" in alert_loop.firing) is not signs_off
    report(alert_loop.plane.store, "pod-2", alert_loop.now)
    alert_loop.look()
    assert not alert_loop.firing


def test_a_long_tail_with_no_deadline_is_pointed_out_until_the_path_has_one(alert_loop):
    tail = [record(latency_ms=400)] * 190 + [record(latency_ms=9000)] * 10
    alert_loop.run(2, tail)
    assert alert_loop.firing["no_deadline"].message.startswith("primary has no deadline, and its p99 is ")
    report(
        alert_loop.plane.store,
        "pod",
        alert_loop.now,
        settings=[{"name": "deadline_ms", "target": "primary", "value": 1}],
    )
    alert_loop.look()
    alert_loop.look(3600)
    assert "no_deadline" not in alert_loop.firing


def test_a_sender_whose_records_show_a_deadline_has_one(alert_loop):
    alert_loop.run(2, [record(latency_ms=400)] * 190 + [record(latency_ms=9000)] * 10 + traffic(fallback=1))
    assert not alert_loop.firing
