from datetime import UTC, datetime

import pytest

from collectors.files.errors import BadFile
from tests.collectors.files.reading import items, read

INSTANT = datetime(2026, 3, 20, 14, 30, 5, tzinfo=UTC)


def log(*cells):
    return "path;latency_ms;time\n" + "".join(f"p;1;{cell}\n" for cell in cells)


def times(*cells, **options):
    return [each.time for each in items(log(*cells), **options)]


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-03-20T14:30:05Z", "2026-03-20 14:30:05", "2026-03-20T20:00:05+0530", "2026-03-20 14:30:05.0000000"),
        *("2026-03-20 14:30:05,000", "2026-03-20 14:30:05 UTC", "2026/03/20 14:30:05", "2026年3月20日 14:30:05"),
        *("20.03.2026 14:30:05", "20/03/26 14:30:05", "3/20/2026, 2:30:05\u202fPM", "20-Mar-2026 14:30:05"),
        *("Fri, 20 Mar 2026 14:30:05 GMT", "20/Mar/2026:07:30:05 -0700", "March 20, 2026 2:30:05 pm"),
        "Fri Mar 20 2026 15:30:05 GMT+0100 (Central European Standard Time)",
        *("1774017005", "1774017005.0", "1774017005000", "1774017005000000000", "20260320143005", "46101,6042245370"),
    ],
)
def test_an_instant_is_read_in_any_usual_spelling(cell):
    assert times(cell) == [INSTANT]


@pytest.mark.parametrize("cell", ["14:30:05", "March 2026", "812", "31/31/2026", "soon", "0001-01-01T00:00+05:00"])
def test_what_is_no_whole_date_leaves_its_row_out(cell):
    assert read(log(cell))[1].reasons[0].startswith("line 2: time is not a whole date")


def test_a_date_further_down_settles_whether_the_day_comes_first():
    assert [each.month for each in times("01/02/2026", "13/02/2026")] == [2, 2]
    assert [each.month for each in times("01/02/2026", "01/13/2026")] == [1, 1]
    assert times("01.02.2026")[0].month == 2


def test_an_order_that_nothing_settles_stops_the_import_until_it_is_given():
    with pytest.raises(BadFile, match=r"line 2: '01/02/2026' could have the day or the month first.*--date-order"):
        times("01/02/2026")
    assert times("01/02/2026", date_order="mdy")[0].month == 1


def test_a_time_with_no_offset_is_in_the_given_zone_and_otherwise_said_to_be_utc():
    assert times("2026-03-20 15:30:05", "2026-03-20 15:30:05 CET", zone="Europe/Berlin") == [INSTANT, INSTANT]
    assert "read as UTC" in read(log("2026-03-20 15:30:05"))[1].notes[0]
    assert "--timezone" in read(log("2026-03-20 15:30:05 CST"))[1].reasons[0]


@pytest.mark.parametrize(
    ("header", "cells", "maps"),
    [
        ("Date,Time", "2026-03-20,15:00:00", []),
        ("Date,Time", "2026-03-20,15:00:00", ["time=Date"]),
        ("Time,Day", "3:00 PM,3/20/2026", []),
        ("date,time", "20.03.2026,17:00:00+02:00", []),
        ("date,time", "2026-03-20 00:00:00,15:00", []),
        ("date,time", "46101,0.625", []),
        ("date,time", "46101,15:00", []),
        ("date,time", "2026-03-20,2026-03-20T15:00:00Z", []),
        ("start_date,start_time", "20 Mar 2026,15:00:00.000", ["time=start_time"]),
        ("Tag,Uhrzeit", "20.03.2026,15:00", ["date=Tag", "time=Uhrzeit"]),
    ],
)
def test_a_day_and_a_time_of_day_in_two_columns_are_joined(header, cells, maps):
    [found] = items(f"{header},path,latency_ms\n{cells},p,1\n", maps=maps)
    assert found.time == datetime(2026, 3, 20, 15, tzinfo=UTC)


@pytest.mark.parametrize("maps", [[], ["time=Date"]])
def test_half_of_a_time_is_not_made_whole_by_guessing(maps):
    found, report = read("Date,Time,path,latency_ms\n2026-03-20,9:05,p,1\n2026-03-20,,p,1\n,9:05,p,1\n", maps=maps)
    assert [each.time for each in found] == [datetime(2026, 3, 20, 9, 5, tzinfo=UTC)]
    assert report.reasons[0] == "line 3: the time of day is empty, beside '2026-03-20'"
    assert report.reasons[1].startswith("line 4: time is not a whole date")
