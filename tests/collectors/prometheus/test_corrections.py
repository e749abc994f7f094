"""Queries that match nothing, and queries that are corrected, against the real Prometheus with made-up history."""

import time
from contextlib import closing
from datetime import timedelta

import pytest
from sqlmodel import select

from collectors.prometheus import query_poller
from collectors.prometheus.api import Api
from collectors.prometheus.corrections import rereading, watch
from collectors.prometheus.corrections.rereading import Rereading
from model.rollups.tally import Metric, Tally
from model.rollups.tiers import TIERS
from model.times import to_ms, utc_now
from store.engine import key_values
from store.engine.database import Store
from store.rollups import corrections
from store.rollups.delta import decode_cells
from store.tables.traffic import RollupRow
from tests.support.alerting import AlertLoop
from tests.support.outside.prometheus import Prometheus
from tests.support.polling import Polling

pytestmark = pytest.mark.slow

MINUTES = 80
RENAMED_AT = 50
RIGHT = "answered = 'calls_total{ok=\"yes\"}', failed = 'calls_total{ok=\"no\"}'"
WRONG = "answered = 'calls_total'"
TRUTH = {"primary": 60 * MINUTES, "failed": 6 * MINUTES}


def history(end_s):
    """Each minute, 60 answers and 6 failures in the job `a`, and 30 answers in `b`."""

    def series(name, labels, per_minute, first=0, last=MINUTES, start=0):
        minutes = range(first, last + 1)
        return [f"{name}{{{labels}}} {start + per_minute * (n - first)} {end_s - 60 * (MINUTES - n)}" for n in minutes]

    a, b = (f'job="{job}",instance="{job}1",path="primary"' for job in "ab")
    lines = [
        *series("calls_total", f'{a},ok="yes"', 60),
        *series("calls_total", f'{a},ok="no"', 6),
        *series("calls_total", f'{b},ok="yes"', 30),
        *series("old_total", a, 60, last=RENAMED_AT),
        *series("new_total", a, 60, first=RENAMED_AT),
        *series("stars_count", a, 2),
        *series("up", 'job="c",instance="c-1.lan:80"', 0, start=1),
        *series("late_total", 'job="c",instance="c-1.lan:80",path="primary"', 1, first=MINUTES - 5, start=20),
        *series("stars_sum", a, 8),
        *(line for n in range(101) for line in series("wide_total", f'{a},user="u{n}"', 1, first=MINUTES - 5)),
    ]
    return "\n".join(lines)


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """For the pollers, time stands still just after the history's end."""
    now = utc_now()
    with (
        Prometheus(tmp_path_factory.mktemp("prometheus"), history=history(int(now.timestamp()) - 1)) as running,
        pytest.MonkeyPatch.context() as stopped,
    ):
        for module in (query_poller, rereading, watch):
            stopped.setattr(module, "utc_now", lambda: now)
        yield running


@pytest.fixture
def sqlite(tmp_path):
    with closing(Store(str(tmp_path / "store.db"))) as opened:
        yield opened


@pytest.fixture
def source(prometheus):
    def table(queries, rest="", job="a", url=prometheus.url, backfill="90m"):
        head = f"[[prometheus]]\nservice = 'app'\nurl = '{url}'\nbackfill = '{backfill}'\n"
        return f"{head}selector = 'job=\"{job}\"'\nqueries = {{ {queries} }}\n{rest}\n"

    return table


def is_busy(source):
    return "catching up" in source.found or any("is reading again" in note for note in source.notes)


def settled(store, config):
    """Starts on the store, and polls until nothing is left to read."""
    polling = Polling(store, config)
    for _ in range(50):
        sources = {each.name: each for each in polling.poll()}
        if not any(is_busy(sources[each.name]) for each in polling.pollers):
            return polling, sources[polling.pollers[0].name]
    raise AssertionError(sources)


def figures(store):
    """Answers by path, and failures, over all origins. Every tier must agree."""
    with store.read() as session:
        rows = session.exec(select(RollupRow.tier, RollupRow.cells)).all()
    found = []
    for tier in TIERS:
        tally = Tally(cell for of, cells in rows if of == tier for cell in decode_cells(cells))
        counts = {path: stat.count for path, stat in tally.split(Metric.ANSWERED, "path").items()}
        counts["failed"] = tally.count(Metric.FAILED)
        found.append({name: round(count) for name, count in counts.items() if count})
    assert found == [found[0]] * len(TIERS)
    return found[0]


def firing(store, at=None):
    loop = AlertLoop(store, at or utc_now(), "app")
    loop.look(), loop.look(70)
    return list(loop.firing)


def test_a_mistyped_answered_is_named_and_its_failures_are_no_outage(sqlite, source):
    _, found = settled(sqlite, source(RIGHT.replace("calls", "cals", 1) + ", latency = 'wiat_seconds'"))
    assert found.state == "failing"
    assert found.error.startswith('no series matches cals_total{ok="yes",job="a"}, the query for answered')
    assert found.notes[0].startswith('No series matches wiat_seconds_bucket{job="a"}, the query for latency')
    assert (figures(sqlite), firing(sqlite)) == ({}, [])
    settled(sqlite, source(RIGHT))
    assert figures(sqlite) == TRUTH


def test_failures_from_before_answered_had_a_series_are_not_backfilled(sqlite, source):
    settled(sqlite, source("answered = 'new_total', failed = 'calls_total{ok=\"no\"}'"))
    assert figures(sqlite) == {"primary": 60 * (MINUTES - RENAMED_AT), "failed": 6 * (MINUTES - RENAMED_AT + 1)}


def test_an_app_whose_series_of_answers_has_gone_is_in_an_outage(sqlite, source):
    polling, _ = settled(sqlite, source("answered = 'old_total', failed = 'calls_total{ok=\"no\"}'"))
    [found] = polling.poll()
    assert found.notes == ('No series matches old_total{job="a"}, the query for answered. It has matched before',)
    with polling.view() as view:
        assert "answered" in firing(sqlite, view.last_traffic() - timedelta(minutes=1))


@pytest.mark.parametrize(
    ("answered", "turn_s", "expected"),
    [("cals_total", 3, []), ("old_total", 0, []), ("old_total", 3, ["service_silent"])],
)
def test_a_source_that_is_mistyped_or_catching_up_is_no_silent_service(
    sqlite, source, monkeypatch, answered, turn_s, expected
):
    with monkeypatch.context() as earlier:
        then = query_poller.utc_now() - timedelta(minutes=MINUTES - RENAMED_AT + 5)
        earlier.setattr(query_poller, "utc_now", lambda: then)
        settled(sqlite, source("answered = 'old_total'", backfill="1h"))
    monkeypatch.setattr(query_poller, "_TURN_S", turn_s)
    config = source(f"answered = '{answered}'", "interval_s = 60")
    settled(sqlite, config) if turn_s else Polling(sqlite, config).poll()
    assert firing(sqlite) == expected


def test_corrected_queries_replace_the_wrong_figures_and_their_paths(sqlite, source):
    settled(sqlite, source(WRONG, "path_label = 'ok'"))
    assert figures(sqlite) == {"yes": 60 * MINUTES, "no": 6 * MINUTES}
    polling, found = settled(sqlite, source(RIGHT, "name = 'renamed too'"))
    assert (figures(sqlite), list(polling.summary().paths)) == (TRUTH, ["primary"])
    assert found.notes[0].startswith("The change to its queries holds from")
    settled(sqlite, source(RIGHT, "name = 'renamed too'"))
    assert figures(sqlite) == TRUTH


def test_old_figures_under_other_path_names_page_nobody_while_they_are_read_again(sqlite, source, monkeypatch):
    with monkeypatch.context() as earlier:
        then = query_poller.utc_now() - timedelta(minutes=2)
        for module in (query_poller, watch):
            earlier.setattr(module, "utc_now", lambda: then)
        settled(sqlite, source("answered = 'calls_total{ok=\"yes\"}'", "path_label = 'ok'"))
        earlier.setattr(Rereading, "turn", lambda *_: False)
        earlier.setattr(query_poller, "utc_now", lambda: then + timedelta(minutes=2))
        polling = Polling(sqlite, source("answered = 'calls_total{ok=\"yes\"}'"))
        polling.poll()

    assert polling.summary().fallback_share > 0.9
    assert firing(sqlite, then + timedelta(minutes=2)) == []


def test_a_series_first_count_is_kept_with_no_selector_if_its_target_was_scraped_before(sqlite, source):
    settled(sqlite, source("answered = 'late_total'").replace("selector", "# selector"))
    assert figures(sqlite) == {"primary": 25}


def test_promql_that_the_selector_does_not_narrow_is_pointed_out(sqlite, source):
    _, found = settled(sqlite, source("answered = 'calls_total or old_total'", backfill="5m"))
    assert found.notes == ("The selector is not added to PromQL, so answered is not narrowed by job",)


def test_a_server_that_reads_no_quoted_label_names_is_said_to_be_too_old(sqlite, source):
    [found] = Polling(sqlite, source(RIGHT).replace("'job=", '\'"k8s.job"=')).poll()
    assert found.error.startswith("quoted label names need Prometheus 3")


@pytest.mark.parametrize(
    ("queries", "rest", "job"),
    [
        (RIGHT, "counts = 'attempts'", "a"),
        (RIGHT, "", "b"),
        ("failed = 'calls_total{ok=\"yes\"}', answered = 'calls_total{ok=\"no\"}'", "", "a"),
    ],
    ids=["origin", "selector", "swapped"],
)
def test_whatever_changes_what_is_written_is_a_correction(sqlite, source, queries, rest, job):
    settled(sqlite, source(queries, rest, job))
    settled(sqlite, source(RIGHT))
    assert figures(sqlite) == TRUTH


def test_a_scores_range_that_is_put_right_brings_its_past(sqlite, source):
    settled(sqlite, source(RIGHT + ", scores = { stras = 'stars' }"))
    polling, _ = settled(sqlite, source(RIGHT + ", scores = { stars = { metric = 'stars', low = 1, high = 5 } }"))
    [(name, score)] = polling.summary(hours=4).scores.items()
    assert (name, score.count, score.mean, figures(sqlite)) == ("stars", 2 * MINUTES, pytest.approx(4), TRUTH)


def test_wrong_paths_that_used_up_the_limit_make_room(sqlite, source):
    settled(sqlite, source("answered = 'wide_total'", "path_label = 'user'", backfill="10m"))
    polling, _ = settled(sqlite, source("answered = 'wide_total'", backfill="10m"))
    assert (figures(sqlite), list(polling.summary().paths)) == ({"primary": 505}, ["primary"])


def test_a_sibling_keeps_its_counts(sqlite, source):
    sibling = source(RIGHT, "name = 'b'", job="b")
    settled(sqlite, source(WRONG) + sibling)
    settled(sqlite, source(RIGHT) + sibling)
    assert figures(sqlite) == TRUTH | {"primary": 90 * MINUTES}


def test_what_a_removed_sibling_wrote_stays(sqlite, source):
    settled(sqlite, source(WRONG) + source(RIGHT, "name = 'b'", job="b"))
    settled(sqlite, source(RIGHT))
    assert figures(sqlite) == {"primary": 96 * MINUTES}


def test_a_kill_and_a_second_server_count_nothing_twice(store, source, monkeypatch):
    settled(store, source(WRONG))
    save, saved = corrections.save, []

    def die_in_the_second_hour(session, service, ledger):
        saved.append(ledger)
        if len(saved) == 3:
            raise RuntimeError("killed")
        save(session, service, ledger)

    with monkeypatch.context() as dying:
        dying.setattr(corrections, "save", die_in_the_second_hour)
        dying.setattr(query_poller, "_TURN_S", 60)
        Polling(store, source(RIGHT)).poll()
    assert sum(figures(store).values()) == pytest.approx(66 * MINUTES, abs=1)

    replace = Rereading._replace

    def let_the_other_in(*arguments, **keywords):
        monkeypatch.setattr(Rereading, "_replace", replace)
        settled(store, source(RIGHT))
        return replace(*arguments, **keywords)

    monkeypatch.setattr(Rereading, "_replace", let_the_other_in)
    settled(store, source(RIGHT))
    assert figures(store) == TRUTH


@pytest.mark.parametrize(
    "queries",
    [RIGHT.replace("yes", "yse"), RIGHT.replace("no", "on"), RIGHT.replace("failed = 'calls", "failed = 'cals")],
)
def test_a_query_that_matches_nothing_deletes_nothing(sqlite, source, queries):
    settled(sqlite, source(RIGHT))
    settled(sqlite, source(queries))
    assert figures(sqlite) == TRUTH


def test_a_renamed_metric_keeps_the_history_of_its_old_name(sqlite, source):
    settled(sqlite, source("answered = 'old_total'"))
    settled(sqlite, source("answered = 'new_total'", "paths = { big = 'primary' }"))
    assert figures(sqlite) == pytest.approx({"primary": 60 * RENAMED_AT, "big": 60 * (MINUTES - RENAMED_AT)}, abs=10)


def test_only_what_backfill_reaches_is_replaced(sqlite, source):
    settled(sqlite, source(WRONG))
    settled(sqlite, source(RIGHT, backfill="30m"))
    found = figures(sqlite)
    assert (found["failed"], sum(found.values())) == (pytest.approx(180, abs=12), pytest.approx(66 * MINUTES, abs=1))


def test_hours_whose_finest_tier_is_gone_are_replaced_too(sqlite, source):
    with sqlite.write() as session:
        this_hour_ms = int(time.time()) // 3600 * 3_600_000
        key_values.advance_horizons(session, {key_values.RAW: 0, 10: this_hour_ms, 60: this_hour_ms, 600: 0, 3600: 0})
    settled(sqlite, source(WRONG))
    polling, _ = settled(sqlite, source(RIGHT))
    assert (polling.answered(hours=4), polling.summary(hours=4).failed) == ({"primary": 60 * MINUTES}, 6 * MINUTES)


def test_what_prometheus_no_longer_has_stays(sqlite, source, monkeypatch):
    settled(sqlite, source(WRONG))
    between, kept_ms = Api.between, to_ms(query_poller.utc_now() - timedelta(minutes=30))

    def with_short_retention(*arguments):
        found = (each._replace(samples=[s for s in each.samples if s[0] > kept_ms]) for each in between(*arguments))
        return [each for each in found if each.samples]

    monkeypatch.setattr(Api, "between", with_short_retention)
    settled(sqlite, source(RIGHT))
    found = figures(sqlite)
    assert (found["failed"], sum(found.values())) == (pytest.approx(174, abs=2), pytest.approx(66 * MINUTES, abs=1))


def test_a_siblings_prometheus_that_is_down_makes_it_wait(sqlite, source, prometheus):
    sibling = source(RIGHT, "name = 'b'", job="b")
    settled(sqlite, source(WRONG) + sibling)
    found = Polling(sqlite, source(RIGHT) + sibling.replace(prometheus.url, f"{prometheus.url}/gone")).poll()[1]
    assert found.notes[0].startswith("Reading again has to wait")
    assert figures(sqlite) == {"primary": 96 * MINUTES}


def test_an_edit_of_the_url_name_or_interval_is_no_correction(sqlite, source, prometheus):
    settled(sqlite, source(RIGHT))
    _, found = settled(sqlite, source(RIGHT, "name = 'new'\ninterval_s = 5", url=f"{prometheus.url}/api/v1"))
    assert (found.notes, figures(sqlite)) == ((), TRUTH)


@pytest.mark.parametrize(("before", "notes"), [(RIGHT, 0), (WRONG, 1)], ids=["unchanged", "corrected"])
def test_a_store_from_before_the_ledger(sqlite, source, before, notes):
    settled(sqlite, source(before))
    with sqlite.write() as session:
        key_values.remove(session, "ledger/app/sources")
    _, found = settled(sqlite, source(RIGHT))
    assert (len(found.notes), figures(sqlite)) == (notes, TRUTH)
