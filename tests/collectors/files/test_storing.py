from datetime import UTC, datetime, timedelta

import pytest

from collectors.files.importer import AlreadyImported
from collectors.files.storing import StoreTarget
from controlplane import removal
from controlplane.plane import ControlPlane
from model.access import LOCAL
from model.errors import Refused
from model.times import Range
from queries.imports import imports
from store import retention
from store.requests import search
from tests.collectors.files.reading import items, run

NOW = datetime(2026, 3, 20, 12, tzinfo=UTC)


@pytest.fixture
def add(store):
    return lambda content, **options: run(content, StoreTarget(store, lambda: NOW, LOCAL), **options)


def summary(store, days=1):
    with ControlPlane(store, clock=lambda: NOW).view(LOCAL, "svc") as view:
        return view.summary(Range(NOW - timedelta(days=days), NOW + timedelta(minutes=1)))


def stored(store):
    with store.read() as session:
        return search.find(session, "svc", Range(NOW - timedelta(days=1), NOW + timedelta(days=1))).records


def listed(store):
    return imports(ControlPlane(store), LOCAL)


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
    assert add(content, scores=["b"]).warnings == []
    moved = add(content, scores=["a=b", "b"])
    assert (counts(moved), moved.warnings[0].endswith("give --replace.")) == ((0, 2), True)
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


@pytest.mark.parametrize("ids", [("id,", "a,", "b,"), ("", "", "")], ids=["with ids", "without"])
@pytest.mark.parametrize("corrected", [{"maps": ["latency_ms=took:s"]}, {"zone": "Europe/Berlin"}], ids=str)
def test_a_file_read_another_way_is_known_again_and_can_replace_its_earlier_import(store, add, ids, corrected):
    content = "{}time,path,took\n{}2026-03-20 11:00:00,primary,6\n{}2026-03-20 11:00:05,primary,6\n".format(*ids)
    first = {"maps": ["latency_ms=took:ms"]}
    add(content, **first)

    with pytest.raises(AlreadyImported, match=r"already in svc, read another way: import 1, .* --map latency_ms=took"):
        add(content, **first | corrected)
    assert summary(store).requests == 2

    assert counts(add(content, **first | corrected, replace=True)) == (2, 0)
    found = stored(store)
    expected = (6000, 11) if "maps" in corrected else (6, 10)
    assert [(each.latency_ms, each.time.hour) for each in found] == [expected] * 2
    assert (summary(store).requests, [each.id for each in listed(store)]) == (2, [2])


def test_a_log_that_has_grown_since_is_known_again_too_and_keeps_the_scores_of_other_files(store, add):
    content = "id,time,path,took\na,2026-03-20T11:00:00Z,primary,6"
    add(content, maps=["latency_ms=took:ms"])
    add("request_id,faithfulness\na,0.9\n")
    grown = content + "\nb,2026-03-20T11:00:09Z,primary,6\n"

    with pytest.raises(AlreadyImported):
        add(grown, maps=["latency_ms=took:s"])
    add(grown, maps=["latency_ms=took:s"], replace=True)

    assert (summary(store).requests, summary(store).scores["faithfulness"].mean) == (2, 0.9)


def test_a_reading_whose_rows_would_be_refused_replaces_nothing(store, add):
    content = "time,path,latency_ms\n2026-03-20 11:00:00,primary,6\n"
    add(content)

    with pytest.raises(Refused, match="nothing was replaced, since the newest row is read as 2026-03-20 15:00 UTC"):
        add(content, zone="America/New_York", replace=True)

    assert summary(store).requests == 1
    assert "in the future" in run(content.replace("2026", "2096"), None).warnings[0]


def test_ids_that_restart_within_a_second_differ_unless_one_export_has_whole_seconds(add):
    row = "id,time,path,latency_ms\n1,2026-03-20T11:00:00{}Z,primary,5\n".format
    assert [counts(add(row(fraction))) for fraction in (".100", ".400", "")] == [(1, 0), (1, 0), (0, 1)]


def test_the_same_file_with_the_same_options_is_the_same_import(store, add):
    content = "path,latency_ms,error\nprimary,1,\nprimary,2,HTTP 500\n"
    assert [add(content).import_id, add(content).import_id] == [1, 1]
    assert [(each.state, each.counts) for each in listed(store)] == [("complete", "2 requests, 1 with no answer")]


def test_other_rows_of_a_file_are_simply_added_and_those_of_another_path_with_a_warning(store, add):
    content = "run,a_ms,b_ms\nx,1,2\ny,3,4\n"
    add(content, path="a", maps=["latency_ms=a_ms"], where=["run=x"])
    assert add(content, path="a", maps=["latency_ms=a_ms"], where=["run=y"]).warnings == []

    [warning] = add(content, path="b", maps=["latency_ms=b_ms"], where=["run=y"]).warnings

    assert warning.startswith("The same file is also there as import 2,")
    assert summary(store).requests == 3


def test_ids_that_restart_at_other_times_are_requests_of_their_own_in_one_file_or_two(store, add):
    rows = [f"{n % 3 + 1},2026-03-20T11:00:0{n}Z,primary,5\n" for n in range(9)]
    one, two = ("id,time,path,latency_ms\n" + "".join(part) for part in (rows[:6], rows[6:]))

    report = add(one)

    assert counts(report) == (6, 0)
    assert report.warnings[0].startswith("3 rows (line 5 and later) had the id of a request at another time")
    assert [counts(add(each)) for each in (two, one, two)] == [(3, 0), (0, 6), (0, 3)]
    assert summary(store).requests == 9


def test_ids_that_restart_with_no_time_to_tell_them_by_are_named_as_a_clash(add):
    report = add("id,path,latency_ms\n1,primary,5\n1,primary,5\n1,cache,9\n")

    assert counts(report) == (1, 2)
    assert report.warnings[0].startswith("1 row (line 4) had the id of a stored request but another path, latency")


def test_scores_of_a_path_are_no_traffic(store, add):
    add("user_input,faithfulness\nq1,0.9\nq2,0.7\n", path="cache")

    found = summary(store)
    assert (found.requests, found.paths["cache"].scores["faithfulness"].mean) == (0, pytest.approx(0.8))
    assert stored(store) == []
    with ControlPlane(store, clock=lambda: NOW).view(LOCAL, "svc") as view:
        assert view.last_traffic() is None


def test_the_primary_that_was_named_last_holds_until_its_import_is_undone(store):
    def add(content, primary, minutes):
        return run(content, StoreTarget(store, lambda: NOW + timedelta(minutes=minutes), LOCAL), primary=primary)

    add("path,latency_ms\nbig,1\nsmall,1\nsmall,2\nsmall,3\n", "big", -2)
    wrong = add("path,latency_ms\nsmall,4\n", "small", -1)
    assert summary(store).primary == "small"

    removal.undo_import(ControlPlane(store), LOCAL, wrong.import_id)

    assert (summary(store).primary, summary(store).fallback_share) == ("big", 0.75)
