import pytest
from sqlmodel import func, select

from controlplane import removal
from controlplane.changes import submit
from controlplane.changes.requests import SetBreaker, SetDeadline
from model.access import LOCAL
from model.errors import UnknownService
from queries.changes.overrides import active_overrides
from store.engine import key_values
from store.tables import metadata
from tests.support.alerting import URL, AlertLoop, traffic
from tests.support.stored import SERVICE, add, record, report, score, summary


def filled_tables(store):
    with store.read() as session:
        tables = metadata().sorted_tables
        return {table.name for table in tables if session.scalar(select(func.count()).select_from(table))}


def test_a_removed_service_is_gone_at_once_and_its_rows_soon_after(store):
    plane = AlertLoop(store).plane
    add(store, [record(id="a")])
    score(store, "not yet there", 1)
    report(store, "pod", breakers=[{"name": "primary", "state": "open"}])
    with store.write() as session:
        for key in (f"cursor/{SERVICE}/metrics", f"cursor/other/{SERVICE}/metrics", f"holds/{SERVICE}/envoy"):
            key_values.put(session, key, 1)

    removed = removal.remove_service(plane, LOCAL, SERVICE, URL)

    assert removed.warnings == ["It comes back, empty, as long as these instances run: pod."]
    assert plane.service_names(LOCAL) == []
    with pytest.raises(UnknownService):
        summary(store)
    list(removal.unfinished_steps(plane))
    assert filled_tables(store) == {"marks"}
    with store.read() as session:
        marks = [key_values.get(session, key, int) for key in (f"cursor/{SERVICE}/metrics", f"holds/{SERVICE}/envoy")]
        assert (marks, key_values.get(session, f"cursor/other/{SERVICE}/metrics", int)) == ([None, 1], 1)


def test_one_that_comes_back_starts_empty_and_has_its_change_log(store):
    alert_loop = AlertLoop(store)
    add(store, [record(id="a"), record(id="b", path="mistyped")])
    submit.submit(alert_loop.plane, LOCAL, SERVICE, SetDeadline(path="primary", deadline_ms=900, reason="test"))

    assert removal.remove_service(alert_loop.plane, LOCAL, SERVICE, URL).warnings == [
        "Still in force if it comes back, unless undone: version 1 (Deadline of primary set to 900 ms)."
    ]
    assert alert_loop.plane.service_names(LOCAL) == []
    assert add(store, [record(id="a")]).accepted == 1
    list(removal.unfinished_steps(alert_loop.plane))

    assert (summary(store).requests, list(summary(store).paths)) == (1, ["primary"])
    with alert_loop.view() as view:
        assert view.number("deadline_ms", "primary") == 900


def test_an_open_incident_is_closed_and_not_called_resolved(store):
    alert_loop = AlertLoop(store)
    alert_loop.run(4, traffic(failed=20))
    assert [each.kind for each in alert_loop.told] == ["firing"]

    removal.remove_service(alert_loop.plane, LOCAL, SERVICE, URL)
    alert_loop.look()

    assert [each.ending for each in alert_loop.told] == [None, "removed"]
    assert "the service was removed" in alert_loop.titles[-1]
    assert alert_loop.firing == {}


def test_its_override_is_in_no_banner_until_it_comes_back(store):
    plane = AlertLoop(store).plane
    add(store, [record()])
    submit.submit(plane, LOCAL, SERVICE, SetBreaker(breaker="primary", state="open", reason="test", force=True))

    removal.remove_service(plane, LOCAL, SERVICE, URL)

    assert active_overrides(plane, LOCAL) == []
    add(store, [record()])
    assert [each.target for each in active_overrides(plane, LOCAL)] == ["primary"]
