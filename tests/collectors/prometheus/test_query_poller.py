"""Against the real Prometheus, holding 40 hours of made-up history: more than one range query may span."""

import time
from contextlib import closing
from datetime import timedelta

import pytest

from collectors.prometheus import api, query_poller
from model.times import utc_now
from store.engine.database import Store
from tests.support.outside.prometheus import Prometheus
from tests.support.outside.sites import Page, Site
from tests.support.polling import Polling
from tests.support.programs import free_port

pytestmark = pytest.mark.slow

MINUTES = 40 * 60
RESET_AT = 1000


def history(end_s):
    """Each minute, 60 answers from the primary on `a`, which restarts once, and 6 from the fallback on `b`."""
    times = [end_s - 60 * (MINUTES - minute) for minute in range(MINUTES + 1)]
    on_a = [1_000_000 + 60 * n if n < RESET_AT else 60 * (n - RESET_AT + 1) for n in range(len(times))]
    lines = [f'calls_total{{job="app",instance="a",path="primary"}} {n} {t}' for n, t in zip(on_a, times, strict=True)]
    lines += [f'calls_total{{job="app",instance="b",path="fallback"}} {6 * n} {t}' for n, t in enumerate(times)]
    return "\n".join(lines)


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with Prometheus(tmp_path_factory.mktemp("prometheus"), history=history(int(time.time()) - 5)) as running:
        yield running


@pytest.fixture
def sqlite(tmp_path):
    with closing(Store(str(tmp_path / "store.db"))) as opened:
        yield opened


def config(url, answered="calls_total", rest='backfill = "41h"'):
    return f"[[prometheus]]\nservice = 'app'\nurl = '{url}'\nqueries.answered = '{answered}'\n{rest}\n"


def caught_up(polling):
    while "catching up" in (source := polling.poll()[0]).found:
        assert source.error is None
    return source


def test_a_first_connection_backfills_exactly_and_nothing_adds_to_that(sqlite, prometheus):
    truth = {"primary": 60 * MINUTES, "fallback": 6 * MINUTES}
    edited = config(prometheus.url, rest="backfill = '41h'\nselector = 'job=\"app\"'")
    for text in (config(prometheus.url), config(prometheus.url), edited, edited + "name = 'renamed'"):
        polling = Polling(sqlite, text)
        caught_up(polling)
        assert polling.answered(hours=42) == truth
    assert polling.answered(hours=10)["primary"] == pytest.approx(60 * 600, rel=0.02)


def test_promql_is_read_in_chunks_under_the_limit_on_points(sqlite, prometheus):
    polling = Polling(sqlite, config(prometheus.url, "sum by (path) (rate(calls_total[3m]))"))
    assert caught_up(polling).error is None
    assert polling.answered(hours=42) == pytest.approx({"primary": 60 * MINUTES, "fallback": 6 * MINUTES}, rel=0.01)


def test_the_time_of_an_outage_is_caught_up_with(store, prometheus, monkeypatch):
    text = config(prometheus.url, rest='backfill = "3h"')
    with monkeypatch.context() as earlier:
        earlier.setattr(query_poller, "utc_now", lambda: utc_now() - timedelta(hours=2))
        caught_up(before := Polling(store, text))
    assert before.answered(hours=1) == {}
    caught_up(after := Polling(store, text))
    assert after.answered(hours=6)["primary"] == pytest.approx(60 * 300, rel=0.02)


def test_a_selector_that_is_put_right_still_gets_its_backfill(sqlite, prometheus):
    source = caught_up(Polling(sqlite, config(prometheus.url, rest="backfill = '1h'\nselector = 'job=\"typo\"'")))
    assert source.error.startswith('no series matches calls_total{job="typo"}')
    caught_up(polling := Polling(sqlite, config(prometheus.url, rest="backfill = '1h'")))
    assert polling.answered(hours=2)["primary"] == pytest.approx(3600, rel=0.1)


def test_a_window_whose_reply_is_too_large_is_asked_for_in_smaller_ones(sqlite, prometheus, monkeypatch):
    monkeypatch.setattr(api, "MOST_BYTES", 700)
    polling = Polling(sqlite, config(prometheus.url, rest="backfill = '30m'"))
    assert caught_up(polling).error is None
    assert polling.answered()["primary"] == pytest.approx(1800, rel=0.2)


def test_bad_promql_is_explained_in_prometheuss_words(sqlite, prometheus):
    [source] = Polling(sqlite, config(prometheus.url, "rate(calls_total[1m]")).poll()
    assert source.error.startswith("Prometheus refused a query:")
    assert "parse error" in source.error


@pytest.mark.parametrize(
    ("page", "error"),
    [
        (Page("", 404), "use [[scrape]]"),
        (Page("<html>"), "does not answer as Prometheus does"),
        (Page("", 401), "wants credentials"),
        (Page("", 302, {"Location": "/login"}), "redirects to /login"),
        (Page("", 502), "HTTP 502"),
    ],
)
def test_something_else_at_the_url_is_asked_once_and_explained(sqlite, page, error):
    with Site({"/api/v1/query": page}) as site:
        [source] = Polling(sqlite, config(site.url)).poll()
    assert error in source.error
    assert site.hits.total() == 1


def test_a_prometheus_that_hangs_or_is_gone_does_not_make_the_service_down(sqlite):
    with Site() as site:
        site.pages["/api/v1/query"] = site.hang
        polling = Polling(sqlite, config(site.url, rest="timeout_s = 0.2") + config(f"http://127.0.0.1:{free_port()}"))
        errors = [source.error for source in polling.poll()]
    assert errors == ["no answer within 0.2 s", "connection refused: nothing listens there"]
    with polling.view() as view:
        assert view.health.status == "unknown"
