from datetime import timedelta

import pytest

from breakerboard._protocol.reports import BreakerReport, DeclaredPath, Report
from controlplane.changes.requests import SetDeadline, Undo
from controlplane.changes.submit import submit
from model.access import LOCAL
from model.errors import Refused
from model.reports import ReceivedReport
from model.times import utc_now
from store.fleet import latest_reports
from tests.support.outside.spring import Spring
from tests.support.polling import Polling


@pytest.fixture
def replicas():
    with Spring("llm", "search") as first, Spring("llm", "search") as second:
        yield first, second


@pytest.fixture
def config(replicas):
    urls = [replicas[0].url, f"{replicas[1].url}/actuator/"]
    return f"[[resilience4j]]\nservice = 'app'\nurls = {urls}\ntimeout_s = 60\ninterval_s = 600\n"


@pytest.fixture
def polling(store, config):
    started = Polling(store, config)
    started.poll()
    return started


def states(replicas, name="llm"):
    return [replica.breakers.get(name) for replica in replicas]


def outcomes(polling, change):
    return sorted((each.status, each.why) for each in polling.rollout(change).instances)


def test_open_closed_and_auto_reach_every_replica_and_are_read_back(polling, replicas):
    for position, state in (("open", "FORCED_OPEN"), ("closed", "DISABLED"), ("auto", "CLOSED")):
        change = polling.force("llm", position)
        assert outcomes(polling, change) == [("pending", None)] * 2
        polling.poll()
        assert states(replicas) == [state] * 2
        assert outcomes(polling, change) == [("applied", None)] * 2
    polling.poll()
    assert replicas[0].updates == [("llm", "FORCE_OPEN"), ("llm", "DISABLE"), ("llm", "CLOSE")]


def test_an_override_is_applied_again_after_a_replica_restarts(polling, replicas):
    polling.force("llm", "open")
    polling.poll()
    replicas[1].restart()
    polling.poll()
    assert states(replicas) == ["FORCED_OPEN"] * 2


def test_an_override_that_expired_while_the_server_was_down_is_ended_by_the_next(store, config, polling, replicas):
    change = polling.force("llm", "open", ttl_s=600)
    assert "only while a Breakerboard server is running" in change.warnings[-1]
    polling.poll()
    restarted = Polling(store, config)
    restarted.ahead = timedelta(seconds=601)
    restarted.poll()
    assert states(replicas) == ["CLOSED"] * 2


def test_undo_goes_back_to_the_override_before(polling, replicas):
    polling.force("llm", "open")
    second = polling.force("llm", "closed")
    polling.poll()
    submit(polling.plane, LOCAL, "app", Undo(version=second.version, reason="test"))
    polling.poll()
    assert states(replicas) == ["FORCED_OPEN"] * 2


def test_a_name_that_a_replica_lacks_is_never_posted_to_it(polling, replicas):
    with pytest.raises(Refused, match="Known: llm, search"):
        polling.force("lmm", "open")
    del replicas[1].breakers["llm"]
    change = polling.force("llm", "open")
    polling.poll()
    assert states(replicas) == ["FORCED_OPEN", None]
    assert outcomes(polling, change) == [("applied", None), ("refused", "it has no breaker named llm")]


def test_states_that_nobody_here_forced_are_left_alone_until_someone_asks_for_auto(polling, replicas):
    replicas[0].breakers["llm"], replicas[1].breakers["llm"] = "FORCED_OPEN", "OPEN"
    polling.poll()
    assert states(replicas) == ["FORCED_OPEN", "OPEN"]
    polling.force("llm", "auto", force=True)
    polling.poll()
    assert states(replicas) == ["CLOSED", "OPEN"]
    replicas[0].breakers["llm"] = "DISABLED"
    polling.poll()
    assert states(replicas) == ["DISABLED", "OPEN"]


def test_a_replica_that_is_down_stays_in_the_count_and_catches_up(polling, replicas):
    replicas[1].is_down = True
    change = polling.force("llm", "open")
    polling.poll()
    assert outcomes(polling, change) == [("applied", None), ("unreachable", None)]
    replicas[1].is_down = False
    polling.poll()
    assert polling.rollout(change).applied == 2


def test_a_csrf_refusal_is_explained_also_when_it_keeps_an_override_from_ending(polling, replicas):
    replicas[0].checks_csrf = True
    change = polling.force("llm", "open", ttl_s=60)
    polling.poll()
    assert "CSRF" in outcomes(polling, change)[1][1]
    replicas[1].checks_csrf, polling.ahead = True, timedelta(seconds=61)
    assert sum("CSRF" in note for source in polling.poll() for note in source.notes) == 1
    replicas[1].checks_csrf = False
    polling.poll()
    assert states(replicas) == ["CLOSED"] * 2


def test_a_breaker_goes_by_its_paths_name_and_its_own_is_escaped(store):
    with Spring("llm #1/eu?") as replica:
        polling = Polling(
            store, f"[[resilience4j]]\nservice = 'app'\nurl = '{replica.url}'\npaths.primary = 'llm #1/eu?'"
        )
        polling.poll()
        polling.force("primary", "open")
        polling.poll()
    assert (replica.breakers, polling.breakers()) == ({"llm #1/eu?": "FORCED_OPEN"}, {"primary": "forced open"})


def test_beside_the_sdk_each_change_counts_only_those_that_it_concerns(store, polling):
    with polling.view() as view:
        assert not view.controls.takes_settings
    report = Report(paths=(DeclaredPath("primary"), DeclaredPath("cache")), breakers=(BreakerReport("primary"),))
    with store.write() as session:
        latest_reports.save(session, [ReceivedReport("app", "instance", "pod-1", report, utc_now())], utc_now())
    deadline = submit(polling.plane, LOCAL, "app", SetDeadline(path="primary", deadline_ms=900, reason="test"))
    changes = deadline, polling.force("primary", "open"), polling.force("llm", "open")
    assert [polling.rollout(change).total for change in changes] == [1, 1, 2]
