"""`flush` against a server that misbehaves on request."""

import threading
import time
from datetime import timedelta
from types import SimpleNamespace

import pytest

import breakerboard as bb
from breakerboard._client import reporter, sender

PATHS = [bb.Path("primary", str.upper, deadline_ms=8000)]


@pytest.fixture
def rag(mock, monkeypatch):
    monkeypatch.setattr(sender, "EVERY_S", 3600)
    with bb.Service("rag", PATHS, url=mock.url, startup_wait_ms=10_000) as service:
        yield service
        mock.fault = lambda route, body: None


def test_it_returns_once_every_record_and_score_is_stored_and_reporting_goes_on(rag, mock):
    ids = [rag.record("primary", 1) for _ in range(2500)]
    rag.score(ids[0], faithfulness=1)
    assert rag.flush(30) is True
    assert ([record["id"] for record in mock.records], len(mock.scores), rag.status().buffered) == (ids, 1, 0)
    rag.call("more")
    assert rag.flush(timeout_s=30)
    assert len(mock.records) == 2501


def test_with_nothing_buffered_it_is_true_at_once(rag):
    assert rag.flush(0) is True
    assert bb.Service("alone", PATHS, url="").flush() is True
    rag.call("question")
    rag.close()
    assert rag.flush(0) is True


def test_it_is_false_while_the_server_fails_and_keeps_the_records_for_later(rag, mock):
    mock.fault = lambda route, body: (503, {}, {}) if route == "requests" else None
    rag.call("question")
    assert rag.flush(0.05) is False
    assert (rag.status().buffered, rag.status().dropped) == (1, 0)
    mock.fault = lambda route, body: None
    assert rag.flush(30)
    assert len(mock.records) == 1


def test_it_tries_again_within_its_time(rag, mock):
    faults = [(503, {}, {}), (503, {}, {"Retry-After": "0.01"})]
    mock.fault = lambda route, body: faults.pop() if route == "requests" and faults else None
    rag.call("question")
    assert rag.flush(30)
    assert (len(mock.records), faults) == (1, [])


def test_it_is_false_if_the_server_refuses_the_records(rag, mock):
    mock.fault = lambda route, body: (400, {}, {}) if route == "requests" else None
    rag.call("question")
    assert rag.flush(30) is False
    assert rag.status().dropped == 1


def test_it_does_not_wait_for_records_that_came_after_it(rag, mock):
    def one_more_for_each_batch(route, body):
        if route == "requests":
            rag.record("primary", 1)

    mock.fault = one_more_for_each_batch
    first = rag.record("primary", 1)
    assert rag.flush(30)
    assert mock.records[0]["id"] == first


def test_each_of_many_threads_finds_its_own_record_stored(rag, mock):
    found = []

    def serve():
        for _ in range(10):
            request_id = rag.call("question").request_id
            found.append(rag.flush(30) and request_id in [record["id"] for record in mock.records])

    threads = [threading.Thread(target=serve) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == [True] * 60


def test_a_freeze_while_a_report_is_answered_does_not_date_later_records_early(rag, mock, monkeypatch):
    def frozen_for_an_hour(route, body):
        if route != "report" or mock.ahead:
            return None
        reply = mock.answer(route, {}, body)
        mock.ahead = timedelta(hours=1)
        return reply

    monkeypatch.setattr(reporter, "SYSTEM", SimpleNamespace(now=lambda: time.monotonic() + mock.ahead.total_seconds()))
    ours = rag._instance.connection.reporter
    before, mock.fault = ours.epoch(), frozen_for_an_hour
    with monkeypatch.context() as patch:
        patch.setattr(reporter, "HEARTBEAT_S", 7200)
        ours._step(leaving=False, at_once=True)
        assert (bool(mock.ahead), ours.epoch()) == (True, pytest.approx(before, abs=60))


def test_what_comes_after_close_is_dropped_with_one_warning(rag, caplog):
    rag.call("before")
    rag.close()
    rag.deadline_ms("primary")
    assert (rag.status().dropped, caplog.messages) == (0, [])
    rag.score(rag.call("after").request_id, helpful=1)
    rag.record("primary", 1)
    assert list(rag.stream("after")) == ["AFTER"]
    assert (rag.status().dropped, rag.flush(0)) == (4, False)
    assert ["used after close()" in each for each in caplog.messages] == [True]
