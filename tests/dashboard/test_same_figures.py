"""For any range, the Service page, the API, the CSV and the report count the same requests."""

import csv
import io
import re
from bisect import bisect_left
from contextlib import closing
from datetime import datetime, timedelta
from random import Random

import pytest
from fastapi.testclient import TestClient
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dashboard.context import Context
from dashboard.pages.service.page_data import PageData
from dashboard.selection import Selection
from dashboard.shown_range import ShownRange
from dashboard.ui.time_zone import Zone
from dashboard.visit import Visit
from model.access import LOCAL
from model.rollups.tiers import Retention
from server.config_file import Settings
from server.http.api import build_api
from server.runtime import Runtime
from store import retention
from tests.support.stored import NOW, SERVICE, add, ago, fell_back, later, record

# Now, and where each finer tier ends.
AGES = [timedelta(0), *list(Retention().by_tier.values())[:-1]]
HOUR_S = 3600

instants = st.builds(
    lambda age, by_s: NOW - age + timedelta(seconds=by_s),
    st.sampled_from(AGES),
    st.integers(-30, 30) | st.integers(-2 * HOUR_S, 2 * HOUR_S),
)
windows = (st.integers(1, HOUR_S) | st.integers(1, 50 * 24 * HOUR_S)).map("{}s".format)
selections = st.one_of(
    st.builds(Selection, st.just(SERVICE), windows, end=st.none() | instants),
    st.builds(Selection, st.just(SERVICE), start=instants.filter(lambda start: start < NOW)),
    st.lists(instants, min_size=2, max_size=2, unique=True).map(
        lambda ends: Selection(SERVICE, start=min(ends), end=max(ends))
    ),
)


@pytest.fixture(scope="module")
def records():
    """Oldest first, and thickest where the ranges have their edges. Some come from a clock that runs ahead."""
    rng = Random(0)
    times = [ago(days=rng.uniform(0, 50)) for _ in range(200)]
    for age in AGES:
        times += [NOW - age + timedelta(seconds=rng.randint(-by_s, by_s)) for by_s in (60, 3 * HOUR_S) * 100]
    kinds = [record] * 4 + [fell_back, lambda time: fell_back(time=time, error="Boom")]
    return [rng.choice(kinds)(time=time) for time in sorted(times) if time < later(minutes=4)]


@pytest.fixture(scope="module")
def runtime(tmp_path_factory, records):
    with closing(Runtime.open(str(tmp_path_factory.mktemp("figures") / "store.db"), Settings(), "")) as opened:
        opened.plane.clock = lambda: NOW
        add(opened.store, records, imported=True)
        list(retention.sweep(opened.store, NOW))
        yield opened


@pytest.fixture(scope="module")
def api(runtime):
    with TestClient(build_api(runtime), base_url=f"http://127.0.0.1/api/v1/services/{SERVICE}") as client:
        yield client


def counts_of_series(requests, *shares):
    parts = (round(sum(n * (share or 0) for n, share in zip(requests, each, strict=True))) for each in shares)
    return sum(requests), *parts


@settings(derandomize=True, deadline=None, max_examples=40)
@given(selections)
@example(Selection(SERVICE, "24h", end=ago(hours=13, minutes=23)))
@example(Selection(SERVICE, "7d"))
def test_page_api_csv_and_report_count_the_requests_of_the_range_that_is_shown(runtime, api, records, selection):
    context = Context(runtime.plane, runtime.authenticator, Settings, "")
    visit = Visit(context, selection, ShownRange(selection, runtime.plane), Zone())
    shown, times = visit.range(), [each["time"] for each in records]
    within = records[bisect_left(times, shown.start) : bisect_left(times, shown.end)]
    failed = sum("error" in each for each in within)
    expected = len(within), sum(each["path"] == "fallback" for each in within) - failed, failed

    with runtime.plane.view(LOCAL, SERVICE) as view:
        page = PageData(visit, view)
        assert (page.summary.requests, page.summary.paths["fallback"].answered, page.summary.failed) == expected
        assert counts_of_series(page.series.requests, page.series.fallback_share, page.series.failed_share) == expected

    def get(route, **more):
        return api.get(route, params=selection.to_query() | more).raise_for_status()

    summary, series = get("summary").json(), get("series").json()
    assert (summary["requests"], summary["paths"]["fallback"]["answered"], summary["failed"]) == expected
    assert counts_of_series(series["requests"], series["fallback_share"], series["failed_share"]) == expected

    rows = list(csv.DictReader(io.StringIO(get("export", format="csv").content.decode("utf-8-sig"))))
    columns = ("requests", "fallback: answered", "failed")
    assert tuple(sum(int(row[column]) for row in rows) for column in columns) == expected

    for first, last in (summary, summary), (series, series), (rows[0], rows[-1]):
        assert (datetime.fromisoformat(first["start"]), datetime.fromisoformat(last["end"])) == (shown.start, shown.end)

    report = get("export").text
    assert f"{shown.start:%Y-%m-%d %H:%M:%S} to {shown.end:%Y-%m-%d %H:%M:%S}" in report
    assert f"Requests<b>{expected[0]:,}</b>" in report
    assert re.search(rf'fallback</bdi></td>\s*<td class="whole">{expected[1]:,}<', report)
