import gzip
import io
from datetime import UTC, datetime

import pytest

from breakerboard._protocol.records import Record
from collectors.files.errors import BadFile
from collectors.files.formats import table
from collectors.files.options import ImportOptions
from tests.collectors.files.reading import Kept, items, read, run

CLEAN = """\
id,time,path,latency_ms,error,faithfulness
r1,2026-03-20T10:00:00Z,primary,1812.5,,0.91
r2,2026-03-04T15:00:01Z,café,300.25,,0.78
r3,2026-03-04T15:00:02Z,primary,0,429,
"""
HEADER, *ROWS = CLEAN.splitlines()


def record(id, day, clock, path, latency_ms, **more):
    time = datetime(2026, 3, day, *clock, tzinfo=UTC)
    return Record(service="svc", id=id, time=time, path=path, latency_ms=latency_ms, **more)


EXPECTED = [
    record("r1", 20, (10, 0, 0), "primary", 1812.5, scores={"faithfulness": 0.91}),
    record("r2", 4, (15, 0, 1), "café", 300.25, scores={"faithfulness": 0.78}),
    record("r3", 4, (15, 0, 2), "primary", 0, error="429"),
]
SEMICOLONS = CLEAN.replace(",", ";")
SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1812", "1.812"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "header in words": "\n".join(["ID,Timestamp,Path ,Latency (ms),Error,Faithfulness", *ROWS]),
    "blank rows": "\n".join([HEADER, "", ROWS[0], ",,,,,", "   ", *ROWS[1:], ",,,,,"]),
    "title above": 'Requests, "March\nTime,10:00\n\n' + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "code fence": f"```csv\n{CLEAN}```\n",
    "row of units": "\n".join([HEADER, ",,,ms,,", *ROWS]),
    "row of dashes": "\n".join([HEADER, ",,,-,,-", *ROWS]),
    "row of totals": CLEAN + "Total,,,2112.75,,\n",
    "header repeated": "\n".join([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "accent apart from its letter": CLEAN.replace("é", "e\u0301"),
    "pandas floats": CLEAN.replace("429", "429.0").replace(",,0.91", ",None,0.91"),
    "a path in capitals once": CLEAN.replace("primary", "Primary", 1),
    "day first": CLEAN.replace("2026-03-20T", "20/03/2026 ").replace("2026-03-04T", "04/03/2026 "),
    "month first": CLEAN.replace("2026-03-20T", "3/20/2026 ").replace("2026-03-04T", "3/4/2026 "),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_files_records(way):
    assert items(SAVED[way]) == EXPECTED


def test_a_gzipped_log_is_read_and_a_damaged_one_is_named():
    packed = gzip.compress(CLEAN.encode())
    assert items(packed, name="log.csv.GZ") == EXPECTED
    with pytest.raises(BadFile, match="gzip file is damaged"):
        items(packed[:-20], name="log.csv.gz")


def test_a_bad_row_costs_only_itself_and_is_named_by_its_line():
    found, report = read('path,latency_ms,note\na,1,"two\nlines"\na,fast,\na,-1,\na,1,5,x\n,3,\na,,\na,2,\n')
    assert [each.latency_ms for each in found] == [1, 2]
    assert report.problems == [
        "5 rows left out:",
        "line 4: latency_ms is not a number: 'fast'",
        "line 5: latency_ms must be a finite number, at least 0",
        "line 6: it has 4 cells and the header 3; quote a cell that holds the separator",
        "line 7: path is empty; fill it in, or give --path",
        "line 8: latency_ms is empty",
    ]


def test_a_path_named_total_is_only_skipped_at_the_bottom():
    assert [each.path for each in items("path,latency_ms\ntotal,1\nprimary,2\n")] == ["total", "primary"]


def test_a_cell_with_a_megabyte_of_retrieved_text_is_passed_over():
    assert len(items(f'path,latency_ms,contexts\na,1,"{"word " * 200_000}"\n')) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("path,latency_ms\n", "the file has no rows"),
        ('path,latency_ms\na,1\n"b,2\na,3\n', "line 3: a quoted cell does not end properly"),
        ("path,latency_ms,latency_ms\na,1,2\n", "two columns are named 'latency_ms'"),
        ("path,latency_ms\n,s\na,1\n", "line 2 says that 'latency_ms' is in s"),
        (("path,latency_ms\n" + "a,1\n" * 20_000 + "é,1\n").encode("latin-1"), "not text in UTF-8"),
        ("path,latency_ms\n" + "".join(f"/page/{n},1\n" for n in range(200)), "more than the limit of 100 paths"),
        ("path,latency_ms\na,1\n" + "x" * (16 * 2**20 + 1), "line 3: the row is longer than the limit of 16 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_broken_file_is_refused_before_any_of_it_is_sent(content, message):
    target = Kept()
    with pytest.raises(BadFile, match=message):
        run(content, target)
    assert target.items == []


@pytest.mark.parametrize("above", ["", "Requests,,,\nExported,2026-03-20,,\n\n"])
@pytest.mark.parametrize("header", [",when,route,elapsed", "when,,route,elapsed", ",,route,elapsed"])
def test_a_header_with_blank_cells_is_still_the_header(above, header):
    content = f"{above}{header}\n0,2026-03-20 10:00:00,error,5\n1,2026-03-20 10:00:01,cache,7\n"
    found = items(content, maps=["path=route", "latency_ms=elapsed"])
    assert [(each.path, each.latency_ms) for each in found] == [("error", 5), ("cache", 7)]
    with table.opened(io.BytesIO(content.encode()), "log.csv", ImportOptions("svc")) as unmapped:
        assert unmapped.columns == header.split(",")


def test_rows_above_the_header_are_not_lost_silently():
    _, report = read("p,1\npath,latency_ms\np,2\n")
    assert "Line 2 was taken as the header, and the lines above it were skipped." in report.details


@pytest.mark.parametrize("separator", ",;\t|")
def test_spaces_after_a_closing_quote_are_passed_over_and_lines_keep_their_numbers(separator):
    content = 'path,latency_ms,note\na,4,\n"a" ,"5","two\nlines" \n"a",,"x"\n"a","6" '.replace(",", separator)
    found, report = read(content)
    assert ([each.latency_ms for each in found], report.reasons) == ([4, 5, 6], ["line 5: latency_ms is empty"])
