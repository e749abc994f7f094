from datetime import timedelta

import pytest

from model.times import Range
from queries.diagnosis.headline import diagnosis
from tests.support import stored
from tests.support.stored import NOW, add, ago, report
from tests.support.traffic import fallen, missed, sqlite_only, steady  # noqa: F401


def runs(count, seconds, end=NOW, search_ms=55):
    stages = [{"name": "planner", "latency_ms": 65}, {"name": "search", "latency_ms": search_ms}]
    return steady(count, seconds, end, latency_ms=65 + search_ms, stages=stages)


@pytest.mark.parametrize(
    ("trouble", "told"),
    [
        (runs(300, 300, search_ms=900), "The search stage takes 900 ms"),
        (fallen(300, 300, missed("call_fell_back", error="search"), path="degraded"), "call to search that falls back"),
        (steady(300, 300, cause="call_failed", error="search"), "the call to search that fails"),
        (steady(300, 300, cause="budget", error="search"), "use up their budget, most often in a call to search"),
        (steady(300, 300, cause="error", error="KeyError"), "Runs end with KeyError"),
    ],
)
def test_the_diagnosis_of_a_run_names_the_service_and_advises_no_change_that_a_run_cannot_take(store, trouble, told):
    report(store, "pod", paths=[{"name": "primary"}, {"name": "degraded"}], is_run=True)
    add(store, [*runs(900, 900, NOW - timedelta(minutes=5)), *trouble])
    with stored.view(store) as view:
        found = diagnosis(view, Range(ago(minutes=15), NOW))
    assert (told in found.main.cause, found.main.remedies, "breaker" in found.text(now=NOW)) == (True, (), False)
