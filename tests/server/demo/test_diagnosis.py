"""Each of the demo's incidents, played from its simulated records, gets the right diagnosis."""

import shutil
from contextlib import closing
from datetime import timedelta

import pytest

from model.times import Range
from queries.diagnosis.headline import diagnosis
from queries.whatif.readiness import readiness
from server.demo import history, incidents, simulation
from store.engine.database import Store
from store.requests import ingest
from tests.support import stored
from tests.support.stored import NOW, SERVICE, ago, later

DECLARED = {
    "paths": [
        {"name": path, "stages": ["llm"] if path in (simulation.PRIMARY, simulation.HYBRID) else []}
        for path in simulation.PATHS
    ],
    "settings": [
        {"name": name, "target": path, "value": value}
        for path, plan in simulation.PATHS.items()
        for name, value in (("deadline_ms", plan.deadline_ms), ("forced", None))
    ],
}


def play(store, start, end, *active):
    with store.write() as session:
        ingest.add_records(session, history.records(start, end, active, service=SERVICE), end, store.retention)
    stored.report(store, "demo", end, **DECLARED)


def diagnosed(store, now):
    with stored.view(store, now) as view:
        return diagnosis(view, Range.last(timedelta(minutes=15), now))


@pytest.fixture(scope="module")
def calm_past(tmp_path_factory):
    file = tmp_path_factory.mktemp("calm") / "store.db"
    with closing(Store(str(file))) as store:
        play(store, ago(minutes=20), NOW)
    return file


@pytest.fixture
def store(calm_past, tmp_path):
    with closing(Store(str(shutil.copy(calm_past, tmp_path)))) as opened:
        yield opened


def test_with_no_incident_all_stays_well_and_the_fallback_is_ready(store):
    for step in range(8):
        play(store, later(seconds=15 * step), now := later(seconds=15 * step + 15))
        found = diagnosed(store, now)
        assert (found.main.kind, found.others) == ("well", ())
    with stored.view(store, now) as view:
        ready = readiness(view, simulation.PRIMARY)
    assert (ready.goes_to, ready.warnings) == (simulation.HYBRID, [])


@pytest.mark.parametrize(
    ("incident", "kind", "path", "stage", "advice"),
    [
        (incidents.SLOW_RERANKER, "deadline", simulation.PRIMARY, "reranker", "rerank fewer documents"),
        (incidents.PROVIDER_429, "provider_limit", simulation.PRIMARY, "llm", "quota raised"),
        (incidents.BAD_FALLBACK, "quality", simulation.HYBRID, None, "send its requests to fallback_naive"),
        (incidents.EMPTY_CACHE, "empty", simulation.CACHE, None, "Fix the cache"),
        (incidents.RATE_LIMIT, "rate_limit", simulation.PRIMARY, None, "raise the limit"),
        (incidents.HIGH_LOAD, "high_load", simulation.PRIMARY, None, "Add capacity"),
    ],
)
def test_an_incident_is_diagnosed_while_it_lasts_and_not_after(store, incident, kind, path, stage, advice):
    # With so short a past, a fall in scores needs more evidence.
    end = later(minutes=3 if kind == "quality" else 2)
    play(store, NOW, end, incident)
    main = diagnosed(store, end).main
    assert (main.kind, main.path, main.stage) == (kind, path, stage)
    assert advice in main.advice
    # Only about four requests a minute reach the cache.
    assert abs(main.since - NOW) <= timedelta(seconds=60 if path == simulation.CACHE else 30)

    play(store, end, end := end + timedelta(minutes=5))
    assert diagnosed(store, end).main.kind == "well"


def test_the_slow_reranker_gets_a_deadline_that_cures_it(store):
    play(store, NOW, later(minutes=2), incidents.SLOW_RERANKER)
    assert 950 <= diagnosed(store, later(minutes=2)).main.deadline_ms <= 1200
