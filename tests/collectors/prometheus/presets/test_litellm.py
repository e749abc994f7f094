"""On a capture of a real proxy. The right values are what its clients got and what its simulated provider saw."""

from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from collectors.prometheus import scrape_poller
from model.times import utc_now
from store.engine.database import Store
from tests.support.outside.prometheus import Exporter
from tests.support.polling import Polling

_, *_STEPS = Path(__file__).with_name("litellm_capture.txt").read_text().split("\n# step ")
STEPS = {name: dict(line.rsplit(" ", 1) for line in lines) for name, *lines in map(str.splitlines, _STEPS)}
FAILED = "litellm_proxy_failed_requests_metric_total"


class Replay:
    def __init__(self, store, proxy, rest):
        self.proxy, self.now, self._left = proxy, utc_now() - timedelta(minutes=50), iter(STEPS)
        config = f"[[scrape]]\nservice = 'app'\npreset = 'litellm'\nurl = '{proxy.url}/metrics'\ntimeout_s = 60\n"
        self.polling = Polling(store, config + rest)

    def scrape(self, series=None, after_s=15):
        self.now += timedelta(seconds=after_s)
        dict.update(self.proxy.series, series or {})
        return self.polling.poll()[0]

    def through(self, last):
        for step in self._left:
            self.scrape(STEPS[step])
            if step == last:
                return self.polling
        raise KeyError(last)


@pytest.fixture
def replay(tmp_path, monkeypatch):
    with closing(Store(str(tmp_path / "store.db"))) as store, Exporter() as proxy:

        def start(rest='paths = { primary = "big" }'):
            started = Replay(store, proxy, rest)
            monkeypatch.setattr(scrape_poller, "utc_now", lambda: started.now)
            started.scrape()
            return started

        yield start


def test_the_whole_run_gives_the_true_counts(replay):
    polling = replay().through("primary_fails_backup_cooling")
    summary = polling.summary()
    assert (summary.requests, summary.failed) == (49, 15)
    assert polling.answered() == {"primary": 23, "small": 10, "vectors": 1}
    assert set(summary.paths) == {"primary", "small", "vectors"}
    # The provider saw one more 500: a retry, which no counter has.
    assert summary.paths["primary"].causes == {"error": 14, "breaker_open": 8, "deadline": 1}
    assert summary.paths["primary"].errors == {
        "Openai.InternalServerError 500": 10,
        "Openai.RateLimitError 429": 2,
        "Openai.Timeout 408": 1,
        "Openai.BadRequestError 400": 1,
        "Openai.AuthenticationError 401": 1,
    }
    assert summary.paths["small"].causes == {"error": 15}


def test_refused_keys_other_routes_bad_requests_and_health_checks_are_no_traffic(replay):
    polling = replay().through("failed_health_checks")
    summary = polling.summary()
    assert (summary.requests, summary.failed, list(summary.paths)) == (12, 0, ["primary"])
    assert (summary.paths["primary"].causes, polling.breakers()) == ({}, {"primary": "closed"})
    assert summary.paths["primary"].latency_ms.bounds["p50"] == (0, 5000)


def test_a_cooldown_opens_the_deployment_and_not_its_group_until_it_answers(replay):
    run = replay()
    assert run.through("timeout").breakers() == {"primary": "closed", "small": "closed"}
    assert run.through("cooldown").breakers() == {"primary": "open", "small": "closed"}
    assert run.through("cooldown_over").breakers()["primary"] == "open"
    assert run.through("recovery").breakers() == {"primary": "closed", "small": "closed"}
    assert run.through("all_cooling").breakers() == {"primary": "open", "small": "closed"}
    assert run.through("recovery_of_primary").breakers()["primary"] == "closed"


def test_with_no_calls_nothing_says_whether_a_cooldown_is_over(replay):
    run = replay()
    run.through("cooldown")
    run.scrape(after_s=60)
    assert run.polling.breakers() == {"primary": "unknown", "small": "closed"}


def test_groups_can_be_the_paths(replay):
    summary = replay('path_label = "requested_model"').through("all_cooling").summary()
    assert (summary.paths["chat"].causes["breaker_open"], summary.paths["backup"].causes) == (8, {"error": 9})


def test_a_group_of_several_paths_keeps_the_refusals_that_belong_to_all_of_them(replay):
    run = replay()
    run.scrape({'litellm_deployment_success_responses_total{litellm_model_name="other",requested_model="chat"}': 1})
    paths = run.through("during_cooldown").summary().paths
    assert (paths["chat"].causes, "breaker_open" in paths["primary"].causes) == ({"breaker_open": 4}, False)


@pytest.mark.parametrize(
    ("kind", "status", "route", "failed"),
    [
        ("ProxyException", 401, "/chat/completions", 0),
        ("HTTPException", 429, "/chat/completions", 0),
        ("BudgetExceededError", 400, "/chat/completions", 0),
        ("ValueError", 500, "/utils/token_counter", 0),
        ("ProxyException", 503, "/chat/completions", 1),
        ("Openai.RateLimitError", 429, "/v1/audio/speech", 1),
    ],
)
def test_a_request_has_failed_if_the_proxy_took_it_for_a_model_and_gave_no_answer(replay, kind, status, route, failed):
    run = replay()
    labels = f'exception_class="{kind}",exception_status="{status}",route="{route}",requested_model="chat"'
    run.scrape({f"{FAILED}{{{labels}}}": 1})
    assert run.polling.summary().failed == failed
