from datetime import UTC, datetime, timedelta

import pytest

from collectors.files.storing import StoreTarget
from controlplane.plane import ControlPlane
from model.access import LOCAL
from model.times import Range
from store import retention
from tests.collectors.files.reading import items, run

NOW = datetime(2026, 3, 20, 12, tzinfo=UTC)


@pytest.fixture
def add(store):
    return lambda content, **options: run(content, StoreTarget(store, lambda: NOW), **options)


def summary(store, days=1):
    with ControlPlane(store, clock=lambda: NOW).view(LOCAL, "svc") as view:
        return view.summary(Range(NOW - timedelta(days=days), NOW + timedelta(minutes=1)))


def counts(report):
    return report.added, report.duplicates


def test_equal_rows_with_no_id_or_time_all_count_and_a_second_import_adds_nothing(store, add):
    content = "path,latency_ms\nprimary,100.5\nprimary,100.5\ncache,3\n"
    assert counts(add(content)) == (3, 0)
    assert counts(add(content)) == (0, 3)
    assert counts(add("\ufeff" + content.replace(",", ";").replace(".", ",").replace("\n", "\r\n"))) == (0, 3)
    assert counts(add("path,latency_ms\nprimary,100.5\nprimary,100.5\ncache,4\n")) == (3, 0)
    assert summary(store).requests == 6


def test_rows_with_times_are_recognized_in_an_export_that_overlaps(store, add):
    a, b, c = (f"2026-03-20T11:00:0{second}Z,primary,100\n" for second in range(3))
    header = "time,path,latency_ms\n"
    assert counts(add(header + a + b + a)) == (3, 0)
    assert counts(add(header + c + b + b + a + a)) == (2, 3)
    assert summary(store).requests == 5


def test_the_ids_that_rows_are_given_never_change_since_stores_hold_them():
    found = items("time,path,latency_ms,note\n2026-03-20T11:00:00Z,primary,100,x\n,primary,100,x\n")
    assert [each.id for each in found] == ["row-19d0ae6ef80-4caa40bc3bcb1aba-0", "file-ba5ca0030d0d0d22-0000001"]


def test_a_second_import_that_names_another_score_adds_only_that_score(store, add):
    content = "path,latency_ms,a,b\nprimary,1,1,4\nprimary,2,0,2\n"
    add(content, scores=["a"])
    assert counts(add(content, scores=["a=b", "b"])) == (0, 2)
    assert {name: score.mean for name, score in summary(store).scores.items()} == {"a": 0.5, "b": 3}


def test_a_log_older_than_raw_retention_fills_the_rollups_once(store, add):
    content = "time,path,latency_ms\n2025-12-01T10:00:00Z,primary,100\n2024-01-01T10:00:00Z,primary,100\n"
    list(retention.sweep(store, NOW))
    first = add(content)
    list(retention.sweep(store, NOW + timedelta(hours=2)))
    assert (counts(first), counts(add(content))) == ((1, 0), (0, 1))
    assert first.reasons[0].startswith("line 3: time is before 2025-02-16")
    assert summary(store, days=200).requests == 1


def test_scores_join_their_requests_by_id_whichever_comes_first(store, add):
    add("id,path,latency_ms\nr1,primary,1\n")
    report = add("request_id,faithfulness\nr1,0.9\nr2,0.7\n")
    assert (report.added, report.waiting) == (2, 1)
    assert counts(add("request_id,faithfulness\nr1,0.9\nr2,0.7\n")) == (0, 2)
    add("id,path,latency_ms\nr2,cache,1\n")
    means = {name: path.scores["faithfulness"].mean for name, path in summary(store).paths.items()}
    assert means == {"primary": 0.9, "cache": 0.7}
