from datetime import UTC, datetime, timedelta, timezone
from urllib.parse import quote

import pytest


@pytest.fixture
def service(server, service):
    server.send([{"service": service, "path": "primary", "latency_ms": 100}])
    return service


def test_a_range_is_widened_to_rollup_edges_and_may_have_any_offset(server, service):
    start = (datetime.now(UTC) - timedelta(minutes=5)).astimezone(timezone(timedelta(hours=5, minutes=30)))

    # Typed by hand, with the "+" not escaped.
    summary = server.http.get(f"services/{service}/summary?start={start.isoformat()}").json()

    assert summary["requests"] == 1
    assert timedelta(0) <= start - datetime.fromisoformat(summary["start"]) < timedelta(seconds=10)


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("window=soon", "window"),
        ("start=1960-01-01T00:00:00Z", "years 1971 to 2199"),
        ("window=0s", "range is empty"),
        ("start=2026-01-01T00:00:00", "offset"),
        ("start=2026-01-02T00:00:00Z&end=2026-01-01T00:00:00Z", "start must be before end"),
        ("window=1h&start=2026-01-01T00:00:00Z", "not both"),
    ],
)
def test_a_bad_range_is_422_and_says_why(server, service, query, named):
    reply = server.http.get(f"services/{service}/summary?{query}")

    assert (reply.status_code, reply.json()["code"]) == (422, "invalid")
    assert named in reply.json()["message"]


@pytest.mark.parametrize("route", ["services/nobody/summary", "nothing-here"])
def test_what_does_not_exist_is_404_in_the_usual_form(server, route):
    reply = server.http.get(route)

    assert (reply.status_code, list(reply.json())) == (404, ["code", "message"])


def test_a_name_in_any_script_or_with_an_environment_can_be_read_back(server, service):
    name = f"{service} 检索?#%بحث@staging"
    server.send([{"service": name, "path": "primary", "latency_ms": 1}])

    assert server.get(quote(name, safe=""), "summary")["requests"] == 1


def test_what_an_instance_reports_is_read_under_the_contracts_names(server, service):
    report = {
        "host": "node-1",
        "release": "1.4.2",
        "settings": [{"name": "deadline_ms", "target": "primary", "value": 800}],
        "breakers": [{"name": "primary", "state": "half_open", "forced": "closed"}],
        "checks": [{"name": "qdrant", "status": "down", "critical": False, "latency_ms": 3}],
    }
    assert server.http.put(f"services/{service}/instances/pod-1", json=report).json()["live_instances"] == 1
    server.change(service, kind="deadline", path="primary", deadline_ms=1000)

    def picked(items, *names):
        return [tuple(each[name] for name in names) for each in items]

    instances, breakers, health = (server.get(service, route) for route in ("instances", "breakers", "health"))
    [setting] = server.get(service, "config")["settings"]
    assert picked(instances, "instance", "host", "release", "config_version", "live") == [
        ("pod-1", "node-1", "1.4.2", 0, True)
    ]
    assert picked(breakers, "name", "instance", "state", "forced") == [("primary", "pod-1", "half_open", "closed")]
    assert health["status"] == "degraded"
    assert picked(health["checks"], "source", "name", "status") == [
        ("pod-1", "pod-1", "degraded"),
        ("pod-1", "qdrant", "down"),
    ]
    assert (setting["code_value"], setting["live_value"], setting["change"]["version"]) == (800, 1000, 1)
