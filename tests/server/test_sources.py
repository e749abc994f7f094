"""Whole servers, pointed at the real Prometheus and the real Envoy."""

import json
import subprocess
from contextlib import closing
from datetime import timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

import breakerboard as bb
from model.times import utc_now
from store import tokens
from store.engine.database import Store
from tests.support.outside.envoy import Envoy
from tests.support.outside.prometheus import Exporter, Prometheus
from tests.support.outside.sites import Page, Site
from tests.support.outside.spring import Spring
from tests.support.programs import free_port, program
from tests.support.servers import cli
from tests.support.waiting import eventually


def calls(name):
    return f'resilience4j_circuitbreaker_calls_seconds_count{{kind="successful",name="{name}"}}'


def sources(server):
    return {source["name"]: source for source in server.http.get("sources").json()}


def scraped(text):
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {(each.name.removeprefix("breakerboard_"), *sorted(each.labels.values())): each.value for each in samples}


def test_a_known_workload_is_counted_across_a_reset_and_a_takeover_and_once_beside_the_sdk(
    start_server, postgres, tmp_path
):
    state = 'resilience4j_circuitbreaker_state{name="rerank",state="open"}'
    with (
        Exporter({calls("rerank"): 1_000_000, state: 1}) as first,
        Exporter({state: 1}) as second,
        Prometheus(tmp_path, {"app": [first.port, second.port]}) as prometheus,
    ):
        config = f"""
        [[prometheus]]
        service = "app"
        url = "{prometheus.url}"
        preset = "resilience4j"
        selector = '{{job="app"}}'
        paths = {{ primary = "rerank" }}
        interval_s = 0.5
        """
        db = postgres.new_database()
        leader = start_server(config=config, db=db)
        eventually(lambda: sources(leader))
        standby = start_server(db=db)
        standby.reload(config)

        def serve(replica, **counts):
            with replica.lock:
                replica.series.update({calls(name): count for name, count in counts.items()})
            query = f'resilience4j_circuitbreaker_calls_seconds_count{{instance="127.0.0.1:{replica.port}"}}'
            eventually(lambda: sum(prometheus.values(query)) == replica.series.total() - 1)

        def answered():
            return {path: each["answered"] for path, each in standby.get("app", "summary")["paths"].items()}

        eventually(lambda: prometheus.values("up") == [1, 1], timeout_s=90)
        serve(first, rerank=300)
        serve(second, rerank=200, hybrid=50)
        eventually(lambda: answered() == {"primary": 500, "hybrid": 50})
        leader.kill()
        serve(first, rerank=100)
        first.series[calls("rerank")] = 0
        serve(first, rerank=30, hybrid=20)
        eventually(lambda: answered() == {"primary": 630, "hybrid": 70})
        standby.stop()
        serve(second, hybrid=30)
        standby.start()
        eventually(lambda: answered() == {"primary": 630, "hybrid": 100})

        summary = standby.get("app", "summary")
        assert (summary["source"], summary["estimated"], summary["fallback_share"]) == ("prometheus", True, None)

        def states():
            return {(each["name"], each["instance"], each["state"]) for each in standby.get("app", "breakers")}

        # At this interval a source is stale after 1.5 s, which one poll may take on a busy machine.
        eventually(lambda: states() == {("primary", f"127.0.0.1:{each.port}", "open") for each in (first, second)})
        eventually(lambda: standby.get("app", "health")["status"] == "healthy")

        app = bb.Service("app", paths=[bb.Path("primary", str.upper, deadline_ms=60_000)], url=standby.url)
        for _ in range(40):
            app.call("query")
        serve(first, rerank=40)
        eventually(lambda: standby.get("app", "summary")["requests"] == 40)
        app.close()
        assert standby.get("app", "summary")["source"] == "records"


def test_forcing_envoy_open_from_the_api_moves_its_traffic_and_expiry_restores_it(start_server, tmp_path):
    with (
        Site({"/": Page("big")}) as big,
        Site({"/": Page("small")}) as small,
        Envoy(tmp_path, big.port, small.port) as envoy,
    ):
        # So long an interval that only the change itself, and then its expiry, can have caused a poll.
        target = f"url = '{envoy.admin}'\nshift.big = 'routing.to_small'\ninterval_s = 3600\ntimeout_s = 60"
        server = start_server(config=f"[[envoy]]\nservice = 'app'\n{target}")
        eventually(lambda: sources(server).get("envoy", {}).get("state") == "working")
        assert envoy.ask() == "big"
        version = server.change("app", kind="breaker", breaker="big", state="open")["version"]
        eventually(lambda: server.get("app", f"changes/{version}/rollout")["applied"] == 1)
        assert {envoy.ask() for _ in range(10)} == {"small"}
        server.change("app", kind="breaker", breaker="big", state="open", ttl_s=1)
        eventually(lambda: envoy.ask() == "big")
        assert envoy.runtime("routing.to_small") is None
        ask = {"kind": "breaker", "breaker": "search", "state": "open", "reason": "test"}
        assert server.http.post("services/app/changes", json=ask).json()["code"] == "no_path_left"
        server.change("app", kind="breaker", breaker="big", state="open")
        eventually(lambda: envoy.ask() == "small")
        server.reload("# no target")
        eventually(lambda: envoy.runtime("routing.to_small") is None)


def test_broken_sources_stop_no_other_no_secret_is_kept_and_one_that_is_removed_goes(start_server):
    with Site() as site:
        site.pages = {
            "/hung": site.hang,
            "/echo": lambda request: Page({"healthy": False, "error": request.headers["Authorization"]}, 503),
            "/red": Page({"cluster_name": "search", "status": "red"}),
        }
        config = "".join(
            f"[[health]]\nservice = 'app'\nname = '{name}'\nurl = '{url}'\ntoken_env = 'KEY'\ntimeout_s = 600\n"
            for name, url in (("hung", f"{site.url}/hung"), ("echo", f"{site.url}/echo?key=hunter2-query"))
        )
        config += f"[[prometheus]]\nservice = 'app'\nurl = 'http://127.0.0.1:{free_port()}'\npreset = 'vllm'\n"
        arguments = ["--health", f"search={site.url}/red"]
        server = start_server(config=config, environment={"KEY": "hunter2"}, arguments=arguments)
        search = f"127.0.0.1:{site.port}"
        expected = {"vllm metrics": "failing", "hung": "waiting", "echo": "working", search: "working"}
        eventually(lambda: {name: each["state"] for name, each in sources(server).items()} == expected)
        assert sources(server)["echo"]["checks"][0]["error"] == "Bearer ***"
        asked = cli("check", "--url", server.url)
        assert (asked.returncode, "1 of 4 sources cannot be read" in asked.stderr) == (1, True)
        assert server.stop() == 0
        config_file = server.folder / "breakerboard.toml"
        config_file.unlink()
        assert not any(b"hunter2" in file.read_bytes() for file in server.folder.iterdir())
        server.start()
        eventually(lambda: list(sources(server)) == [search])
        assert (server.get("app", "health")["checks"], server.get("search", "health")["status"]) == ([], "down")


def test_check_tries_each_source_with_no_server_and_changes_nothing(tmp_path):
    with Spring("llm") as spring:
        spring.breakers["llm"] = "OPEN"
        target = f"[[resilience4j]]\nservice = 'app'\nurl = '{spring.url}'\ntimeout_s = 60\n"
        (tmp_path / "breakerboard.toml").write_text(target)
        good = cli("check", "--json", cwd=tmp_path)
        mixed = cli("check", "--health", f"app=127.0.0.1:{free_port()}", cwd=tmp_path)
    assert (good.returncode, [each["found"] for each in json.loads(good.stdout)]) == (0, ["1 breaker: llm"])
    assert (mixed.returncode, "connection refused" in mixed.stderr) == (1, True)
    assert all(text in " ".join(mixed.stdout.split()) for text in ("last success never", "open llm on resilience4j"))
    assert (spring.updates, [file.name for file in tmp_path.iterdir()]) == ([], ["breakerboard.toml"])


def test_metrics_show_the_summary_and_leave_out_what_has_no_data(server, service):
    missed = [{"path": "primary", "cause": "deadline", "latency_ms": 800}]
    primary = {"service": service, "path": "primary", "latency_ms": 500, "scores": {"faith": 0.9}}
    fallback = {"service": service, "path": 'a "b"\\', "latency_ms": 300, "earlier_attempts": missed}
    server.send([primary] * 6 + [fallback] * 4)
    server.send([{**primary, "service": f"{service}-idle", "time": (utc_now() - timedelta(hours=1)).isoformat()}])
    server.change(service, kind="breaker", breaker="primary", state="open")
    text = server.http.get(f"{server.url}/metrics").text
    found = scraped(text)

    def value(name, *labels):
        return found.get((name, *sorted((service, *labels))))

    assert (value("requests"), value("fallback_share"), value("path_share", 'a "b"\\')) == (10, 0.4, 0.4)
    assert value("path_latency_seconds", "primary", "95") == pytest.approx(0.5, rel=0.01)
    assert (value("path_misses", "primary", "deadline"), value("override", "primary", "open")) == (4, 1)
    assert (value("path_score", "primary", "faith"), value("path_score", 'a "b"\\', "faith")) == (
        pytest.approx(0.9),
        None,
    )
    assert (found["requests", f"{service}-idle"], found.get(("fallback_share", f"{service}-idle"))) == (0, None)
    assert found["intake_total", "accepted"] >= 10
    linted = subprocess.run([program("promtool"), "check", "metrics"], input=text, capture_output=True, text=True)
    assert linted.returncode == 0, linted.stderr
    assert server.http.get(f"{server.url}/metrics?window=soon").status_code == 422


def test_once_there_are_tokens_metrics_and_sources_need_a_viewer_and_keep_to_its_services(start_server):
    server = start_server(arguments=[f"--health={name}=127.0.0.1:{free_port()}" for name in ("ours", "theirs")])
    eventually(lambda: [each["state"] for each in server.http.get("sources").json()] == ["failing"] * 2)
    with closing(Store(server.db)) as store, store.write() as session:
        app = tokens.create(session, "app", "app", None, utc_now())
        viewer = tokens.create(session, "viewer", "viewer", ["ours"], utc_now())
    for url in (f"{server.url}/metrics", "sources"):
        eventually(lambda url=url: server.http.get(url).status_code == 401)
        assert server.http.get(url, headers={"Authorization": f"Bearer {app}"}).status_code == 403
        text = server.http.get(url, headers={"Authorization": f"Bearer {viewer}"}).text
        assert ('"ours"' in text, "theirs" in text) == (True, False)


def test_check_names_a_mistyped_query_and_fails(tmp_path):
    with Exporter({"failures_total": 3}) as app:
        queries = "queries = { answered = 'anwsers_total', failed = 'failures_total', missed = 'misses_total' }"
        (tmp_path / "breakerboard.toml").write_text(
            f"[[scrape]]\nservice = 'app'\nurl = '{app.url}/metrics'\n{queries}"
        )
        done = cli("check", cwd=tmp_path)
    assert done.returncode == 1
    assert "no series matches anwsers_total, the query for answered" in done.stdout
    assert "No series matches misses_total, the query for missed" in done.stdout
