from model import limits
from model.times import Range
from store.fleet import state_periods
from tests.support.stored import NOW, SERVICE, ago, later, report, view

CHAIN = [{"name": "primary"}, {"name": "fallback"}]


def primary(state):
    return [{"name": "primary", "state": state}]


def breaker_periods(store):
    with store.read() as session:
        found = state_periods.find(session, SERVICE, "breaker", Range(ago(hours=1), later(hours=1)))
    return [(each.state, (each.start - NOW).total_seconds(), (each.end - NOW).total_seconds()) for each in found]


def test_a_silent_instance_is_unreachable_for_ten_minutes_and_one_that_signed_off_is_gone(store):
    report(store, "silent")
    report(store, "polite")
    report(store, "polite", leaving=True)

    for now, expected in ((NOW, [("silent", True)]), (later(minutes=9), [("silent", False)]), (later(minutes=11), [])):
        with view(store, now) as service:
            assert [(each.name, each.is_live(now)) for each in service.instances] == expected


def test_old_and_new_code_side_by_side_keep_each_others_paths(store):
    report(store, "old", paths=CHAIN)
    report(store, "new", later(seconds=1), paths=[{"name": "primary"}, {"name": "cache"}])
    report(store, "old", later(seconds=2), paths=CHAIN)

    with view(store, later(seconds=3)) as service:
        assert service.chain.paths == ("primary", "cache", "fallback")


def test_the_chain_is_still_known_when_every_instance_is_gone(store):
    report(store, "a", paths=CHAIN, leaving=True)

    with view(store, later(days=2)) as service:
        assert service.chain.paths == ("primary", "fallback")


def test_live_instances_are_limited_and_the_gone_make_room(store, monkeypatch):
    monkeypatch.setattr(limits, "LIVE_INSTANCES", 2)

    assert [report(store, name) for name in ("a", "b", "a")] == [1, 2, 2]
    assert "limit of 2 live instances" in str(report(store, "c"))
    assert report(store, "c", later(minutes=1)) == 1


def test_transitions_between_reports_become_periods_and_a_repeat_is_ignored(store):
    opened_and_closed = [
        {"sequence": 1, "breaker": "primary", "state": "open", "age_s": 8},
        {"sequence": 2, "breaker": "primary", "state": "closed", "age_s": 3},
    ]
    for _ in range(2):
        report(store, "a", later(seconds=10), breakers=primary("closed"), transitions=opened_and_closed)

    assert breaker_periods(store) == [("open", 2, 7)]


def test_a_period_does_not_reach_across_silence(store):
    for seconds in (0, 10, 300):
        report(store, "a", later(seconds=seconds), breakers=primary("open"))

    assert breaker_periods(store) == [("open", 0, 10), ("open", 300, 300)]


def test_when_checks_stop_arriving_the_status_turns_stale_and_keeps_their_time(store):
    report(store, "a", checks=[{"name": "qdrant", "status": "healthy"}], breakers=primary("closed"))

    with view(store) as service:
        assert service.health.status == "healthy"
    with view(store, later(minutes=2)) as service:
        assert service.health.status == "stale"
        assert {(check.status, check.checked_at) for check in service.health.checks} == {("stale", NOW)}
        assert [breaker.state for breaker in service.breakers] == ["unknown"]


def test_one_replica_down_is_degraded_and_all_of_them_down(store):
    down, healthy = ([{"name": "llm", "status": status}] for status in ("down", "healthy"))
    report(store, "a", checks=down)
    for checks, expected in ((healthy, "degraded"), (down, "down")):
        report(store, "b", checks=checks)
        with view(store) as service:
            assert service.health.status == expected
