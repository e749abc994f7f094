import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from insights.fleet.health import breakers, health, worst
from tests.insights.histories import NOW, ago, reporter


def check(status, name="db", **fields):
    return {"name": name, "status": status, **fields}


def checked(result, name="pod", **fields):
    return reporter(name, checks=[check(result)], **fields)


def status(*reporters):
    return health(reporters, NOW).status


def test_the_worst_status_wins_and_no_checks_at_all_are_unknown():
    assert worst(["healthy", "stale"]) == "stale"
    assert worst(["stale", "degraded"]) == "degraded"
    assert worst(["degraded", "down"]) == "down"
    assert worst([]) == status() == status(reporter()) == "unknown"


def test_a_check_that_is_not_critical_only_degrades_though_it_is_shown_as_down():
    found = health([reporter(checks=[check("healthy"), check("down", "cache", critical=False)])], NOW)
    assert found.status == "degraded"
    assert [(c.name, c.status) for c in found.checks] == [("pod", "degraded"), ("db", "healthy"), ("cache", "down")]


def test_a_sources_own_verdict_leads_and_outranks_its_components():
    found = health([reporter("api", "source", checks=[check("down"), check("degraded", "api")])], NOW)
    assert (found.status, [each.name for each in found.checks]) == ("degraded", ["api", "db"])


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(st.lists(st.sampled_from(["healthy", "degraded", "down"]), min_size=1, max_size=4))
def test_replicas_that_agree_speak_for_the_service_and_any_mix_is_degraded(results):
    pods = [checked(result, f"pod-{n}") for n, result in enumerate(results)]
    assert status(*pods) == (results[0] if len(set(results)) == 1 else "degraded")


def test_one_polled_source_is_enough_to_make_a_service_down():
    assert status(checked("healthy"), checked("healthy", "a", kind="source"), checked("down", kind="source")) == "down"


def test_a_replica_that_has_gone_quiet_is_shown_as_stale_but_has_no_vote():
    found = health([checked("down"), checked("healthy", "quiet", age_s=31), checked("down", "gone", age_s=601)], NOW)
    assert found.status == "down"
    assert {each.source: each.status for each in found.checks} == {"pod": "down", "quiet": "stale"}


def test_with_every_instance_gone_the_last_results_stay_as_stale():
    found = health([checked("healthy", "last", age_s=3600), checked("down", "older", age_s=7200)], NOW)
    assert found.status == "stale"
    assert {(each.source, each.checked_at) for each in found.checks} == {("last", ago(hours=1))}


@pytest.mark.parametrize(("kind", "allowed_s"), [("source", 180), ("instance", 190)])
def test_a_result_is_stale_after_three_missed_checks_and_an_instances_wait_to_report(kind, allowed_s):
    for age_s, expected in ((allowed_s, "down"), (allowed_s + 1, "stale")):
        assert status(reporter(kind=kind, age_s=5, checks=[check("down", interval_s=60, age_s=age_s - 5)])) == expected


@pytest.mark.parametrize(
    ("fields", "states"),
    [
        ({"age_s": 30}, ["open"]),
        ({"age_s": 31}, ["unknown"]),
        ({"age_s": 600}, ["unknown"]),
        ({"age_s": 601}, []),
        ({"leaving": True}, []),
        ({"kind": "target", "poll": {"error": "refused"}}, ["unknown"]),
    ],
    ids=str,
)
def test_a_breakers_state_is_unknown_once_its_reports_stop_and_later_it_is_dropped(fields, states):
    found = breakers([reporter(breakers=[{"name": "llm", "state": "open"}], **fields)], NOW)
    assert [each.state for each in found] == states


def test_a_breaker_belongs_to_its_reporter_unless_that_names_a_replica():
    seen = reporter("prom", "source", breakers=[{"name": "llm"}, {"name": "llm", "instance": "replica-2"}])
    assert [each.instance for each in breakers([seen], NOW)] == ["prom", "replica-2"]


@pytest.mark.parametrize(
    ("state", "forced", "blocks"),
    [("open", None, True), ("half_open", None, False), ("closed", "open", True), ("open", "closed", False)],
)
def test_an_override_decides_whether_a_breaker_blocks(state, forced, blocks):
    [breaker] = breakers([reporter(breakers=[{"name": "llm", "state": state, "forced": forced}])], NOW)
    assert breaker.blocks is blocks
