from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import breakerboard as bb
from tests.support.waiting import eventually

DEADLINE = {"kind": "deadline", "path": "primary", "deadline_ms": 1000, "reason": "reranker is slow"}
OPEN = {"kind": "breaker", "breaker": "primary", "state": "open", "reason": "outage"}


@pytest.fixture
def service(server, service):
    server.send([{"service": service, "path": "primary", "latency_ms": 100}])
    return service


def test_the_log_is_newest_first_with_who_why_and_until_when(server, service):
    first = server.change(service, **DEADLINE, ttl_s=600)
    server.change(service, kind="undo", version=1, reason="did not help")

    log = server.get(service, "changes")

    assert [(c["version"], c["kind"], c["actor"], c["reason"]) for c in log] == [
        (2, "undo", "local", "did not help"),
        (1, "deadline", "local", "reranker is slow"),
    ]
    assert log[1]["expires_at"] == first["expires_at"] is not None


@pytest.mark.parametrize(
    ("ask", "status", "code", "named"),
    [
        ({**DEADLINE, "reason": " "}, 422, "invalid", "reason"),
        ({**DEADLINE, "deadline_ms": -5}, 422, "invalid", "deadline_ms"),
        ({**DEADLINE, "deadline_ms": True}, 422, "invalid", "deadline_ms"),
        ({**DEADLINE, "ttl": 60}, 422, "invalid", "ttl"),
        ({**OPEN, "state": "ajar"}, 422, "invalid", "state"),
        ({"kind": "reboot", "reason": "r"}, 422, "invalid", "kind"),
        ({**DEADLINE, "path": "nope"}, 404, "not_found", "Known: primary"),
        ({**DEADLINE, "expected_version": 3}, 409, "version_conflict", "version 0"),
        (OPEN, 409, "no_path_left", "force"),
    ],
)
def test_a_refused_change_says_why_and_changes_nothing(server, service, ask, status, code, named):
    reply = server.http.post(f"services/{service}/changes", json=ask)

    assert (reply.status_code, reply.json()["code"]) == (status, code)
    assert named in reply.json()["message"]
    assert server.get(service, "changes") == []


def test_a_long_poll_ends_with_the_change_and_otherwise_with_204(server, service):
    route = f"services/{service}/live-config"
    held = {"fingerprint": server.http.get(route).json()["fingerprint"]}
    assert server.http.get(route, params={**held, "wait_s": 0.01}).status_code == 204

    with ThreadPoolExecutor() as pool:
        poll = pool.submit(server.http.get, route, params={**held, "wait_s": 50})
        server.change(service, **DEADLINE)

    assert poll.result().json()["settings"] == [
        {"name": "deadline_ms", "target": "primary", "values": [{"value": 1000, "ttl_s": None}]}
    ]


def test_a_change_made_on_one_server_reaches_an_instance_on_another(start_server, postgres):
    db = postgres.new_database()
    one, other = start_server(db=db), start_server(db=db)
    with closing(bb.Service("rag", paths=[bb.Path("primary", deadline_ms=800)], url=other.url)) as rag:
        eventually(lambda: one.get("rag", "instances"))

        one.change("rag", **DEADLINE)

        eventually(lambda: rag.deadline_ms("primary") == 1000)
        eventually(lambda: one.get("rag", "changes/1/rollout")["applied"] == 1)


def test_a_trial_its_promotion_and_autopilot_from_the_command_line(server, service):
    def run(command, *words):
        return server.cli(command, service, *words, "--reason", "why not")

    paths = [bb.Path("primary", str.upper, deadline_ms=800)]
    with bb.Service(service, paths, url=server.url, startup_wait_ms=60_000) as rag:
        rag.call("Hi")
        eventually(lambda: server.get(service, "instances"))
        assert "such as 10%, not '0.1'" in run("deadline", "primary", "1000", "--share", "0.1").stderr
        tried = run("deadline", "primary", "1000", "--share", "10%", "--ramp", "--bound", "fallback=5%", "--wait", "1m")
        assert (tried.returncode, f"breakerboard promote {service} 1 " in tried.stdout) == (0, True)
        trial = server.get(service, "config")["trial"]
        assert (trial["share"], trial["ramp"], trial["guard"]["fallback_rise"]) == (0.1, True, 0.05)
        assert (run("promote", "1", "--wait", "1m").returncode, rag.deadline_ms("primary")) == (0, 1000)
    assert run("autopilot", "primary", "--between", "600", "1500", "--mode", "apply").returncode == 0
    assert server.get(service, "changes")[0]["autopilot"] == {"mode": "apply", "min_ms": 600, "max_ms": 1500}
