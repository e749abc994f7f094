from random import Random

import pytest

from controlplane.changes import auto_rollback
from controlplane.changes.requests import Guard
from model.config.services import ServiceSettings
from queries.changes.impact import guard_statuses
from store.changes import guards
from tests.support.stored import NOW, SERVICE, add, ago
from tests.support.traffic import steady

GOOD = {"scores": {"faithfulness": 0.9}}
one_engine = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


@pytest.fixture
def console(console):
    add(console.plane.store, steady(200, 120, config_version=0, **GOOD))
    return console


def traffic(console, *parts, version=1):
    """Twenty seconds of it. Each part is a count and the records' fields."""
    console.wait(20)
    console.report("pod")
    for count, fields in parts:
        add(console.plane.store, steady(count, 20, console.now, config_version=version, **GOOD | fields), console.now)


def look(console, watching_since=NOW):
    for service, version in auto_rollback.watched(console.plane):
        auto_rollback.check(console.plane, service, version, watching_since)
    with console.view() as view:
        return next(iter(guard_statuses(view).values())), view.state.log


def test_a_change_that_brings_failures_undoes_itself_once(console):
    console.deadline(1000, guard=Guard())
    traffic(console, (80, {}), (20, {"cause": "budget"}))
    status, (_, undo) = look(console)
    assert (undo.undoes, undo.actor) == (1, "Breakerboard")
    assert undo.reason == "Guard: the share with no answer rose from 0% to 20%"
    assert (status.state, console.value("deadline_ms"), auto_rollback.watched(console.plane)) == ("undid", 800, [])
    assert len(look(console)[1]) == 2


@one_engine
@pytest.mark.parametrize(
    ("worse", "bounds", "reason"),
    [
        ({"latency_ms": 200}, {}, "the p95 wait for an answer rose from 100 ms to 199 ms"),
        ({"latency_ms": 200}, {"wait_rise": 1.5}, None),
        ({"latency_ms": 200}, {"wait_rise": None}, None),
        ({"scores": {"faithfulness": 0.8}}, {}, "faithfulness went from 0.90 to 0.80"),
        ({"scores": {"faithfulness": 0.8}}, {"score_drop": 0.2}, None),
        ({"scores": {"faithfulness": 1}}, {}, None),
    ],
)
def test_the_wait_and_the_scores_undo_it_only_past_their_bounds(console, worse, bounds, reason):
    console.deadline(1000, guard=Guard(**bounds))
    traffic(console, (50, worse))
    assert [change.reason for change in look(console)[1][1:]] == ([f"Guard: {reason}"] if reason else [])


@one_engine
def test_a_score_that_is_better_when_lower_undoes_it_by_rising(console):
    console.plane.services = {SERVICE: ServiceSettings(scores={"faithfulness": {"lower_is_better": True}})}
    console.deadline(1000, guard=Guard())
    traffic(console, (50, {"scores": {"faithfulness": 1}}))
    assert look(console)[0].state == "undid"


@one_engine
def test_one_error_undoes_nothing_and_too_few_requests_prove_nothing(console):
    console.deadline(1000, guard=Guard(watch_s=60))
    traffic(console, (1, {"error": "Timeout"}))
    assert look(console)[0].state == "watching"
    console.wait(80)
    status, log = look(console)
    assert (status.state, len(log)) == ("unproven", 1)


@one_engine
def test_noisy_traffic_that_is_no_worse_passes_however_often_it_is_looked_at(console):
    rng = Random(5)

    def noisy(version):
        console.wait(10)
        records = steady(20, 10, console.now, config_version=version)
        for each in records:
            each |= {"latency_ms": rng.lognormvariate(6, 0.8), "scores": {"faithfulness": int(rng.random() < 0.9)}}
            each |= {"error": "Timeout", "scores": {}} if rng.random() < 0.03 else {}
        add(console.plane.store, records, console.now)

    console.wait(90_000)
    for _ in range(15):
        noisy(0)
    console.deadline(1000, guard=Guard(watch_s=200))
    for _ in range(24):
        noisy(1)
        status, log = look(console)
    assert (status.state, len(log)) == ("passed", 1)


@one_engine
def test_harm_on_instances_that_do_not_run_the_change_is_not_its_doing(console):
    console.deadline(1000, guard=Guard())
    traffic(console, (50, {"error": "Boom"}), version=0)
    assert look(console)[0].state == "watching"


@one_engine
@pytest.mark.parametrize("then", ["replaced", "undone", "expired"])
def test_a_change_that_is_no_longer_in_force_is_left_alone(console, then):
    console.deadline(1000, guard=Guard(), ttl_s=30.0)
    traffic(console, (50, {"error": "Boom"}))
    {
        "replaced": lambda: console.deadline(1200),
        "undone": lambda: console.undo(1),
        "expired": lambda: console.wait(20),
    }[then]()
    status, log = look(console)
    assert (status.state, then in status.why) == ("ended", True)
    assert all(change.actor == "local" for change in log)


@one_engine
def test_a_later_change_to_something_else_does_not_end_the_watch(console):
    console.deadline(1000, guard=Guard())
    console.deadline(500, "fallback")
    traffic(console, (50, {"error": "Boom"}), version=2)
    assert look(console)[1][-1].undoes == 1
    assert (console.value("deadline_ms"), console.value("deadline_ms", "fallback")) == (800, 500)


@one_engine
def test_a_server_that_was_down_for_the_whole_watch_waits_for_the_records_that_instances_kept(console):
    console.deadline(1000, guard=Guard(watch_s=60))
    kept = steady(50, 20, ago(seconds=-30), config_version=1, error="Boom")
    console.wait(3600)
    started = console.now
    assert look(console, started)[0].state == "watching"
    add(console.plane.store, kept, console.now)
    assert look(console, started)[0].state == "undid"


@one_engine
def test_a_crash_right_after_the_undo_neither_repeats_nor_forgets_it(console, monkeypatch):
    console.deadline(1000, guard=Guard())
    traffic(console, (50, {"error": "Boom"}))
    with monkeypatch.context() as patched:
        patched.setattr(guards, "put", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            look(console)
    status, log = look(console)
    assert (status.state, len(log)) == ("undid", 2)


@one_engine
def test_it_does_not_force_an_undo_that_would_leave_no_path(console):
    console.breaker("open")
    console.breaker("auto", guard=Guard(watch_s=30))
    console.breaker("open", "fallback")
    traffic(console, (50, {"error": "Boom"}), version=3)
    assert look(console)[0].state == "watching"
    console.wait(60)
    status, log = look(console)
    assert (status.state, len(log)) == ("blocked", 3)


@one_engine
def test_with_no_traffic_before_it_says_what_it_cannot_watch_and_still_watches_failures(console):
    console.wait(2 * 86_400)
    console.report("pod")
    change = console.deadline(1000, guard=Guard())
    assert change.warnings == (
        "Too little is known from before this change for the guard to watch the wait or quality",
    )
    traffic(console, (10, {"error": "Boom"}))
    assert look(console)[0].state == "undid"
