import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from collectors.health import parsing
from tests.support.outside.spring import health_body
from tests.support.programs import public_data

LITELLM_ERROR = {"model": "gpt", "error": "litellm.RateLimitError: over quota\nstack trace: Traceback ..."}
CLUSTER = {"cluster_name": "search", "timed_out": False, "number_of_nodes": 3}


def read(status, body):
    return parsing.read(status, (body if isinstance(body, str) else json.dumps(body)).encode())


def components(reading):
    return {each.name: each.status for each in reading.components}


@pytest.mark.parametrize(
    ("http", "body", "status"),
    [
        (200, "", "healthy"),
        (204, "", "healthy"),
        (503, "", "down"),
        (500, "<html>Oops</html>", "down"),
        (200, "<html>Welcome</html>", "healthy"),
        (200, "ok", "healthy"),
        (200, "Degraded", "degraded"),
        (200, "Unhealthy\n", "down"),
        (200, "all shards are ready", "healthy"),
        (503, "some shards are not ready", "down"),
        (200, '"I\'m alive!"', "healthy"),
        (200, {"title": "qdrant", "version": "1.9"}, "healthy"),
        (200, {"status": "UP"}, "healthy"),
        (200, {"status": "UNKNOWN"}, "unknown"),
        (200, {"status": "OUT_OF_SERVICE"}, "down"),
        (200, {"status": "Pass"}, "healthy"),
        (200, {"status": "WARN"}, "degraded"),
        (200, {"status": "fail"}, "down"),
        (200, {**CLUSTER, "status": "green"}, "healthy"),
        (200, {**CLUSTER, "status": "yellow"}, "degraded"),
        (408, {**CLUSTER, "status": "yellow"}, "degraded"),
        (200, {**CLUSTER, "status": "red"}, "down"),
        (200, {"status": "red"}, "down"),
        (200, {"healthy": False}, "down"),
        (200, {"status": "healthy", "db": "Not connected"}, "healthy"),
        (503, {"status": "healthy", "db": "disconnected"}, "down"),
        (503, {"status": "shutting_down"}, "down"),
        (200, {"healthy_endpoints": [], "unhealthy_endpoints": [LITELLM_ERROR]}, "down"),
        (200, {"healthy_endpoints": [], "unhealthy_endpoints": []}, "unknown"),
        (200, '\ufeff{"status": "DOWN"}', "down"),
        (200, '{"status": "DO', "unknown"),
        (200, '{"a":' * 50_000, "unknown"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_the_worse_of_body_and_status_code_decides(http, body, status):
    assert read(http, body).status == status


def test_checks_are_read_from_a_503_too():
    checks = {"vectors": {"healthy": True, "latency_ms": 12.5}, "llm": {"healthy": False, "error": "timed out"}}
    reading = read(503, {"healthy": False, "timestamp": 1, "checks": checks})
    found = [(each.name, each.status, each.latency_ms, each.error) for each in reading.components]
    assert found == [("vectors", "healthy", 12.5, None), ("llm", "down", None, "timed out")]
    assert (reading.status, reading.why) == ("down", "failing: llm")


@pytest.mark.parametrize("latency", ["NaN", "-1", "1e400", '"fast"', "true"])
def test_a_latency_that_is_no_latency_is_left_out(latency):
    [check] = read(
        200, f'{{"healthy": true, "checks": {{"db": {{"healthy": true, "latency_ms": {latency}}}}}}}'
    ).components
    assert (check.status, check.latency_ms) == ("healthy", None)


def test_spring_says_up_while_its_breakers_are_open():
    states = {"a": "CLOSED", "b": "OPEN", "c": "HALF_OPEN", "d": "FORCED_OPEN", "e": "DISABLED"}
    reading = read(200, health_body(states))
    assert (reading.system, reading.status) == ("Spring Boot", "healthy")
    assert [(each.name, each.state, each.forced) for each in reading.breakers] == [
        ("a", "closed", None),
        ("b", "open", None),
        ("c", "half_open", None),
        ("d", "unknown", "open"),
        ("e", "unknown", "closed"),
    ]


@pytest.mark.parametrize("below", ["components", "details"])
def test_springs_nested_components_are_read_in_both_its_formats(below):
    replica = {"status": "DOWN", "details": {"error": "refused"}}
    reading = read(503, {"status": "DOWN", below: {"db": {"status": "DOWN", below: {"replica": replica}}}})
    assert components(reading) == {"db": "down", "db.replica": "down"}
    assert reading.components[1].error == "refused"


def test_the_ietf_example_passes_while_children_warn():
    reading = parsing.read(200, public_data("health", "ietf_health.json").read_bytes())
    assert (reading.system, reading.status) == ("health+json", "healthy")
    assert components(reading)["memory:utilization"] == "degraded"
    assert [each.latency_ms for each in reading.components] == [250, None, None, None, None]


def test_the_microprofile_examples_are_read():
    down = parsing.read(503, public_data("health", "microprofile_down_503.json").read_bytes())
    assert (down.system, components(down)) == ("MicroProfile", {"firstCheck": "down", "secondCheck": "healthy"})
    assert parsing.read(200, public_data("health", "microprofile_up_200.json").read_bytes()).status == "healthy"


def test_aspnet_gives_durations_and_a_degraded_200():
    entries = {"sql": {"status": "Degraded", "duration": "00:00:01.0123456", "description": "slow", "data": {}}}
    reading = read(200, {"status": "Degraded", "totalDuration": "00:00:01.1", "entries": entries})
    [sql] = reading.components
    assert (reading.status, sql.status, sql.latency_ms, sql.error) == ("degraded", "degraded", 1012.3456, "slow")


def test_terminus_entries_count_once():
    up, down = {"db": {"status": "up"}}, {"redis": {"status": "down", "message": "refused"}}
    reading = read(503, {"status": "error", "info": up, "error": down, "details": up | down})
    assert [(each.name, each.status) for each in reading.components] == [("db", "healthy"), ("redis", "down")]


def test_kubernetes_lines_are_checks_unless_excluded():
    text = "[+]ping ok\r\n[+]log excluded: ok\r\n[-]etcd failed: reason withheld\r\nwarn: x\r\nreadyz check failed\r\n"
    assert components(read(500, text)) == {"ping": "healthy", "etcd": "down"}


def test_litellm_deployments_of_one_model_make_one_component_without_the_stack_trace():
    reading = read(200, {"healthy_endpoints": [{"model": "gpt"}], "unhealthy_endpoints": [LITELLM_ERROR] * 2})
    [gpt] = reading.components
    assert (reading.status, gpt.status, gpt.error) == ("degraded", "degraded", "litellm.RateLimitError: over quota")


TOP = ["status", "checks", "components", "details", "entries", "healthy", "healthy_endpoints", "unhealthy_endpoints"]
INNER = ["db", "state", "failureRate", "name", "error", "duration", "observedValue", "observedUnit", "model", "data"]
KEYS = st.sampled_from(TOP + INNER)
LEAVES = st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(["UP", "ok", "red", "OPEN", ""])
JSON = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.dictionaries(KEYS, JSON, max_size=5))
def test_no_shape_of_body_makes_a_503_anything_but_down(body):
    assert read(503, body).status == "down"
