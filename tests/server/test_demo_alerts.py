"""The demo's incidents, played from its simulated records on a clock that the test moves, to a real webhook."""

import shutil
from contextlib import closing
from datetime import timedelta

import pytest

from breakerboard._protocol.reports import BreakerReport, DeclaredPath, DeclaredSetting, Report
from controlplane.alerting.receivers import build
from model.config.notify import NotifySettings
from model.reports import ReceivedReport
from server.demo import history, incidents, simulation
from store.engine.database import Store
from store.fleet import latest_reports
from store.requests import ingest
from tests.support.alerting import URL, AlertLoop
from tests.support.stored import NOW

SHARE, QUALITY = "Fallback share is high", "Quality has dropped"
STEP = timedelta(seconds=20)
PATHS = tuple(
    DeclaredPath(path, ("llm",) if path in (simulation.PRIMARY, simulation.HYBRID) else ()) for path in simulation.PATHS
)
SETTINGS = (
    DeclaredSetting("budget_ms", "", simulation.BUDGET_MS),
    *(DeclaredSetting("shadow_rate", path, plan.shadow_rate) for path, plan in simulation.PATHS.items()),
)


def arrive(store, start, end, active):
    llm = BreakerReport("llm", "open" if incidents.PROVIDER_429 in active else "closed")
    instance = ReceivedReport(
        simulation.SERVICE, "instance", "demo", Report(paths=PATHS, settings=SETTINGS, breakers=(llm,)), end
    )
    with store.write() as session:
        ingest.add_records(session, history.records(start, end, active), end, store.retention)
        latest_reports.save(session, [instance], end)


def play(alert_loop, minutes, active, until=lambda: False):
    end = alert_loop.now + timedelta(minutes=minutes)
    while alert_loop.now < end and not until():
        arrive(alert_loop.plane.store, alert_loop.now, alert_loop.now + STEP, active)
        alert_loop.look(STEP.total_seconds())


@pytest.fixture(scope="module")
def calm_past(tmp_path_factory):
    file = tmp_path_factory.mktemp("calm") / "store.db"
    with closing(Store(str(file))) as store:
        arrive(store, NOW - timedelta(minutes=20), NOW, ())
    return file


def test_an_earlier_incident_in_a_short_history_does_not_excuse_the_next(tmp_path):
    with closing(Store(str(tmp_path / "store.db"))) as store:
        slow = [incidents.SLOW_RERANKER]
        for start, end, active in (60, 43, ()), (43, 38, slow), (38, 10, ()), (10, 0, slow):
            arrive(store, NOW - timedelta(minutes=start), NOW - timedelta(minutes=end), active)
        alert_loop = AlertLoop(store, service=simulation.SERVICE)
        alert_loop.look()
        play(alert_loop, 1, slow)
        assert alert_loop.firing


@pytest.mark.parametrize(
    ("incident", "titles", "says"),
    [
        (incidents.SLOW_RERANKER, [SHARE], "cause on primary: deadline passed"),
        (incidents.PROVIDER_429, [SHARE], "cause on primary: breaker open"),
        (incidents.BAD_FALLBACK, [f"{QUALITY} in shadow calls", QUALITY], "faithfulness on fallback_hybrid has fallen"),
        (incidents.EMPTY_CACHE, ["A fallback gives no answers"], "cache "),
        (incidents.RATE_LIMIT, ["Requests go unanswered"], "cause on primary: rate limited"),
        (incidents.HIGH_LOAD, [SHARE], "cause on primary: shed under load"),
    ],
)
def test_an_incident_notifies_within_two_minutes_again_if_it_turns_worse_and_once_when_it_ends(
    calm_past, tmp_path, webhook, incident, titles, says
):
    with closing(Store(str(shutil.copy(calm_past, tmp_path)))) as store:
        alert_loop = AlertLoop(store, service=simulation.SERVICE)
        alert_loop.plane.receivers[:] = build([NotifySettings(url=webhook.url)])
        alert_loop.look()
        assert not alert_loop.firing

        play(alert_loop, 2, [incident])
        first = webhook.received[0]
        assert says in first["message"]
        assert first["message"].endswith(f"{URL}/service?service=rag-demo&window=15m")

        play(alert_loop, 2, [incident])
        play(alert_loop, 8, (), until=lambda: not alert_loop.firing)
        play(alert_loop, 1, ())
        start, *worse = told = [f"rag-demo: {title}" for title in titles]
        assert webhook.titles == [start, *(f"Update: {title}" for title in worse), f"Resolved: {told[-1]}"]
        assert not alert_loop.firing
