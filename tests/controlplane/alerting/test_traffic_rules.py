from datetime import timedelta

import pytest

from insights.alerts.burn_rate import WINDOWS, threshold
from tests.support.alerting import AlertLoop, traffic
from tests.support.stored import NOW, ago, record, report


def test_one_error_at_night_on_a_quiet_service_pages_nobody(watchman):
    watchman.fill(600, traffic(primary=1), every_min=20)
    report(watchman.plane.store, "pod", breakers=[{"name": "primary", "state": "open"}])
    watchman.run(0.5, traffic(failed=1))
    for _ in range(20):
        report(watchman.plane.store, "pod", watchman.now, breakers=[{"name": "primary", "state": "open"}])
        watchman.look(25)
    assert not watchman.firing
    assert not watchman.told


def test_a_quiet_service_that_keeps_failing_does_page(watchman):
    watchman.fill(600, traffic(primary=1), every_min=5)
    watchman.run(50, traffic(failed=1), step_s=300)
    assert "answered" in watchman.firing
    assert len(watchman.told) == 1


def test_forty_percent_fallback_fires_with_its_start_and_its_cause(watchman):
    watchman.fill(30, traffic(primary=50))
    watchman.run(1.5, traffic(primary=60, fallback=40))
    alert = watchman.firing["fallback_share"]
    assert alert.message == (
        "40% of requests fell back (120 of the last 300). The main cause on primary: deadline passed."
    )
    assert (alert.path, alert.since) == ("primary", NOW + timedelta(seconds=25))


def test_a_total_outage_fires_though_it_has_no_fallback(watchman):
    watchman.fill(10, traffic(primary=50))
    watchman.run(2, traffic(failed=100))
    assert watchman.firing["fallback_share"].message.startswith("100% of requests got no answer")
    assert next(iter(watchman.firing)) == "answered"


def test_a_blip_fires_nothing(watchman):
    watchman.fill(30, traffic(primary=100))
    watchman.run(1, traffic(primary=30), step_s=10)
    watchman.run(1 / 6, traffic(fallback=120), step_s=10)
    watchman.run(2, traffic(primary=30), step_s=10)
    assert not watchman.told


def test_an_earlier_spell_is_not_taken_for_the_start(watchman):
    watchman.send([{**each, "time": ago(minutes=20)} for each in traffic(fallback=2000)])
    watchman.fill(19, traffic(primary=50))
    watchman.run(1.5, traffic(primary=60, fallback=40))
    assert watchman.firing["fallback_share"].since > NOW


@pytest.mark.parametrize("target", [0.5, 0.9, 0.99, 0.9999])
def test_every_burn_threshold_lies_between_the_allowance_and_all_requests(target):
    assert all(1 - target < threshold(target, windows.factor) < 1 for windows in WINDOWS)


def test_for_a_high_target_the_threshold_is_the_usual_multiple():
    assert threshold(0.999, 14.4) == pytest.approx(0.0144, rel=0.02)


def test_a_target_of_ninety_percent_can_fire(sqlite):
    watchman = AlertLoop(sqlite, objectives={"answered": "90%"})
    watchman.fill(60, traffic(primary=3, failed=7))
    watchman.run(1, traffic(primary=9, failed=21))
    assert "70% of requests in the last 1 h were not answered" in watchman.firing["answered"].message
    assert "The objective of 90% allows 10%, so its error budget burns 7 times" in watchman.firing["answered"].message


def test_a_slow_burn_is_only_a_warning(watchman):
    watchman.fill(1440, traffic(primary=48, failed=2), every_min=30)
    watchman.run(1, traffic(primary=48, failed=2))
    assert watchman.firing["answered"].severity == "warning"


def test_an_idle_p95_is_no_data_and_resolves_no_alert(sqlite):
    watchman = AlertLoop(sqlite, objectives={"wait_ms": 1000}, alerts={"off": ["service_silent"]})
    watchman.run(2, [record(latency_ms=3000)] * 30)
    assert list(watchman.firing) == ["in_time"]

    for hours in (0.1, 1, 30):
        watchman.look(hours * 3600)
        assert list(watchman.firing) == ["in_time"]
    assert len(watchman.told) == 1

    watchman.run(4, traffic(primary=100))
    assert watchman.titles == ["rag: Answers come too late", "Resolved: rag: Answers come too late"]


def test_a_busy_service_that_stops_is_silent_until_a_request_comes(watchman):
    watchman.fill(30, traffic(primary=20))
    watchman.run(7, [])
    assert "about 20 a minute" in watchman.firing["service_silent"].message
    for hours in (2, 7, 48):
        watchman.look(hours * 3600)
        assert "service_silent" in watchman.firing
    watchman.run(0.5, traffic(primary=1))
    assert watchman.titles == ["rag: The service is silent", "Resolved: rag: The service is silent"]


@pytest.mark.parametrize(
    "past",
    [
        pytest.param([record(time=ago(minutes=minutes)) for minutes in range(0, 600, 10)], id="a quiet service"),
        pytest.param([record()] * 500, id="one burst"),
        pytest.param([record(time=ago(days=0.5, seconds=seconds)) for seconds in range(0, 1800, 3)], id="an old log"),
    ],
)
def test_a_pause_that_is_no_surprise_is_not_silence(watchman, past):
    watchman.send(past)
    watchman.run(60, [], step_s=300)
    assert not watchman.told


@pytest.mark.parametrize("signs_off", [False, True])
def test_the_last_instance_must_sign_off(watchman, signs_off):
    report(watchman.plane.store, "pod", leaving=signs_off)
    watchman.run(8, [], step_s=60)
    assert ("service_silent" in watchman.firing) is not signs_off
    report(watchman.plane.store, "pod-2", watchman.now)
    watchman.look()
    assert not watchman.firing


def test_a_long_tail_with_no_deadline_is_pointed_out_until_the_path_has_one(watchman):
    tail = [record(latency_ms=400)] * 190 + [record(latency_ms=9000)] * 10
    watchman.run(2, tail)
    assert watchman.firing["no_deadline"].message.startswith("primary has no deadline, and its p99 is ")
    report(
        watchman.plane.store, "pod", watchman.now, settings=[{"name": "deadline_ms", "target": "primary", "value": 1}]
    )
    watchman.look()
    watchman.look(3600)
    assert "no_deadline" not in watchman.firing


def test_a_sender_whose_records_show_a_deadline_has_one(watchman):
    watchman.run(2, [record(latency_ms=400)] * 190 + [record(latency_ms=9000)] * 10 + traffic(fallback=1))
    assert not watchman.firing
