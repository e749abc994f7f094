"""The real Envoy's metrics and admin API, on simulated traffic."""

import itertools
from contextlib import closing

import httpx
import pytest

from store.engine.database import Store
from tests.support.outside.envoy import Envoy, cluster
from tests.support.outside.sites import Page, Site
from tests.support.polling import Polling
from tests.support.programs import free_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

EJECTS = {"outlier_detection": {"consecutive_5xx": 2, "max_ejection_percent": 100, "base_ejection_time": "600s"}}
NO_PANIC = {"common_lb_config": {"healthy_panic_threshold": {"value": 0}}}
FAILS_IN_PANIC = {"common_lb_config": {"zone_aware_lb_config": {"fail_traffic_on_panic": True}}}
RETRY = {"retry_on": "5xx", "num_retries": 2}
AGGREGATE = "type.googleapis.com/envoy.extensions.clusters.aggregate.v3.ClusterConfig"
DOTTED = "api.one.example", "api.two-b.example", "small.internal"


@pytest.fixture
def envoy(tmp_path):
    turn = itertools.count()
    with Site() as good, Site() as bad:
        good.answer, bad.answer = (lambda _: Page("good")), (lambda _: Page("", 500))
        with Site({"/flaky": lambda _: Page("good", 200 if next(turn) % 2 else 503)}) as moody:
            moody.pages["/slow"] = moody.hang
            members = {"name": "aggregate", "typed_config": {"@type": AGGREGATE, "clusters": ["first", "second"]}}
            clusters = [
                *(cluster(name, good.port) for name in (*DOTTED, "second")),
                cluster("first", bad.port) | EJECTS,
                {"name": "both", "lb_policy": "CLUSTER_PROVIDED", "cluster_type": members},
                cluster("panic", bad.port) | EJECTS,
                cluster("no_panic", bad.port) | EJECTS | NO_PANIC,
                cluster("fails_in_panic", bad.port) | EJECTS | FAILS_IN_PANIC,
                cluster("flaky", moody.port),
                cluster("slow", moody.port),
                cluster("gone.example", free_port()),
            ]
            retries = dict.fromkeys(("both", "flaky", "gone.example"), RETRY)
            retries["slow"] = RETRY | {"per_try_timeout": "0.05s"}
            routes = [
                {"match": {"path": f"/{name}"}, "route": {"cluster": name, "retry_policy": retries.get(name, {})}}
                for name in (each["name"] for each in clusters)
            ]
            weights = [{"name": DOTTED[0], "weight": 100}, {"name": "small", "weight": 0}]
            split = {"weighted_clusters": {"runtime_key_prefix": "by.host", "clusters": weights}}
            routes.append({"match": {"path": "/weighted"}, "route": split})
            with Envoy(tmp_path, good.port, bad.port, clusters=clusters, routes=routes) as running:
                yield running


@pytest.fixture
def watch(tmp_path, envoy):
    with closing(Store(str(tmp_path / "store.db"))) as store:

        def start(kind, rest=""):
            url = f"'{envoy.admin}/stats/prometheus'\npreset = 'envoy'" if kind == "scrape" else f"'{envoy.admin}'"
            polling = Polling(store, f"[[{kind}]]\nservice = '{kind}'\ntimeout_s = 60\nurl = {url}\n{rest}", kind)
            polling.poll()
            return polling

        yield start


def send(envoy, polling, **requests):
    replies = {name: [envoy.ask(f"/{name}") for _ in range(count)] for name, count in requests.items()}
    polling.poll()
    return replies


def test_clusters_with_dots_are_told_apart_and_counted_once(envoy, watch):
    polling = watch("scrape", 'paths = { primary = "api.two-b.example" }')
    send(envoy, polling, **dict(zip(DOTTED, (2, 3, 4), strict=True)), big=1)
    assert polling.answered() == {"api.one.example": 2, "primary": 3, "small.internal": 4, "big": 1}
    assert {"api.one.example": "closed", "primary": "closed"}.items() <= polling.breakers().items()
    assert "api" not in polling.breakers()


def test_a_selector_takes_a_clusters_whole_name(envoy, watch):
    polling = watch("scrape", "selector = 'envoy_cluster_name=\"api.two-b.example\"'")
    send(envoy, polling, **dict.fromkeys(DOTTED, 2))
    assert (polling.answered(), polling.breakers()) == ({"api.two.b.example": 2}, {"api.two.b.example": "closed"})


def test_a_cluster_with_dots_is_forced(envoy, watch):
    [source] = watch("envoy", "shift.api.one.example = { key = 0 }").poll()
    assert any('needs quotes: shift."api.' in note for note in source.notes)
    polling = watch("envoy", """shift."api.one.example".by.host = { "api.one.example" = 0, small = 100 }""")
    polling.force("api.one.example", "open")
    polling.force("api.two-b.example", "open", force=True)
    polling.poll()
    assert [envoy.ask(path) for path in ("/weighted", "/api.two-b.example", "/small.internal")] == [500, 503, "good"]


def test_only_a_cluster_whose_hosts_get_no_traffic_is_open(envoy, watch):
    polling = watch("scrape")
    failing = "both", "panic", "no_panic", "fails_in_panic"
    for name in failing * 2:
        envoy.ask(f"/{name}")
    # Envoy ejects a host on another thread than the one that answered.
    eventually(lambda: httpx.get(f"{envoy.admin}/clusters").text.count("failed_outlier_check") == len(failing))
    replies = send(envoy, polling, **dict.fromkeys(failing, 1))
    assert [each[-1] for each in replies.values()] == ["good", 500, 503, 503]
    states = {"first": "open", "second": "closed", "panic": "closed", "no_panic": "open", "fails_in_panic": "open"}
    assert (states | {"both": "unknown"}).items() <= polling.breakers().items()
    paths = polling.summary().paths
    assert (paths["panic"].causes, paths["no_panic"].causes) == ({"error": 3}, {"error": 2, "breaker_open": 1})
    assert (paths["both"].answered, paths["both"].errors) == (3, {"HTTP 500": 2})

    target = watch("envoy")
    assert (states | {"both": "closed"}).items() <= target.breakers().items()
    notes = [note for source in target.poll() for note in source.notes if "panic mode" in note]
    assert notes == ["panic has no healthy host, and still gets traffic: Envoy is in panic mode"]
    target.force("second", "open", force=True)
    target.poll()
    assert (envoy.ask("/second"), envoy.ask("/both")) == (503, "good")
    with target.view() as view:
        assert "through the aggregate cluster both" in view.controls.breaker("second").notes[0]


def test_each_try_that_was_retried_is_a_miss_and_no_failed_request(envoy, watch):
    polling = watch("scrape", 'counts = "requests"')
    replies = send(envoy, polling, flaky=3, slow=1, **{"gone.example": 2})
    assert list(replies.values()) == [["good"] * 3, [504], [503] * 2]
    summary = polling.summary()
    assert (summary.requests, summary.failed, summary.paths["flaky"].errors) == (6, 3, {"HTTP 503": 3})
    causes = {name: path.causes for name, path in summary.paths.items() if path.causes}
    assert causes == {"flaky": {"error": 3}, "slow": {"deadline": 3}, "gone.example": {"error": 6}}
