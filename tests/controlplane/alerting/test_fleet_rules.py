import pytest

from controlplane.changes.requests import SetBreaker, SetDeadline
from controlplane.changes.submit import submit
from model.access import LOCAL
from tests.support.on_call import DECLARED
from tests.support.stored import SERVICE, report


@pytest.fixture
def stay(watchman):
    def stay(seconds, every_s=25, **fields):
        for _ in range(seconds // every_s):
            watchman.look(every_s)
            report(watchman.plane.store, "pod", watchman.now, **DECLARED, **fields)
        watchman.look()

    report(watchman.plane.store, "pod", **DECLARED)
    return stay


def llm(state, **more):
    return [{"name": "llm", "state": state, **more}]


def force(watchman, **options):
    ask = SetBreaker(breaker="primary", state="open", reason="provider outage", actor="ada", **options)
    return submit(watchman.plane, LOCAL, SERVICE, ask).version


def test_an_open_breaker_fires_through_its_probes_and_a_silence_and_ends_when_it_closes(watchman, stay):
    stay(100, breakers=llm("open"))
    message = "Breaker llm is open on 1 of 1 instances, so requests pass over primary and fallback."
    assert watchman.firing["breaker_open"].message == message
    stay(100, breakers=llm("half_open"))
    watchman.look(100)
    watchman.look(100)
    assert "breaker_open" in watchman.firing
    stay(125, breakers=llm("closed"))
    assert watchman.titles == ["rag: A breaker is open", "Resolved: rag: A breaker is open"]


def test_a_breaker_that_trips_once_or_is_overridden_fires_nothing(watchman, stay):
    stay(25, breakers=llm("open"))
    stay(25, breakers=llm("closed"))
    stay(100, breakers=llm("open", forced="closed"))
    assert not watchman.told


def test_an_override_is_announced_five_minutes_before_it_expires_until_it_is_extended(watchman, stay):
    version = force(watchman)
    stay(3000, every_s=3000, config_version=version)
    assert "override_expiring" not in watchman.firing
    stay(330, every_s=330, config_version=version)
    assert watchman.firing["override_expiring"].message.startswith(
        "ada forced breaker primary open, and that ends at 13:00"
    )
    force(watchman)
    watchman.look()
    assert "override_expiring" not in watchman.firing


def test_a_short_override_needs_no_reminder(watchman, stay):
    stay(300, config_version=force(watchman, ttl_s=400))
    assert not watchman.told


def test_an_override_left_on_for_four_hours_is_pointed_out(watchman, stay):
    stay(4 * 3600, every_s=2 * 3600, config_version=force(watchman, ttl_s=None))
    assert watchman.titles == ["rag: An override has been left on"]
    assert watchman.told[0].link == "https://board.example/controls?service=rag&window=6h"


def test_an_instance_that_lags_or_refuses_for_a_minute_is_named(watchman, stay):
    submit(watchman.plane, LOCAL, SERVICE, SetDeadline(path="primary", deadline_ms=900, reason="test"))
    stay(50)
    assert not watchman.firing
    stay(50)
    assert watchman.firing["instance_behind"].message.endswith("on 1 of 1 instances: pod runs version 0.")
    stay(25, config_version=1, refused=[{"name": "deadline_ms", "target": "primary", "why": "no such path"}])
    assert watchman.firing["instance_behind"].message.endswith("pod refuses deadline_ms (no such path).")
    stay(75, config_version=1)
    assert len(watchman.told) == 2
