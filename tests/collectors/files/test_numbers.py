import pytest

from collectors.files.errors import BadFile
from tests.collectors.files.reading import items, read


def latencies(*cells, separator=";", **options):
    content = f"path{separator}latency_ms\n" + "".join(f'p{separator}"{cell}"\n' for cell in cells)
    return [each.latency_ms for each in items(content, **options)]


@pytest.mark.parametrize(
    "cell",
    [
        "1234.5",
        "1234,5",
        "1,234.5",
        "1.234,5",
        "1\u202f234,5",
        "1'234.5",
        "1.2345E3",
        "１２３４.５",
        "1234.5 ms",
        "1,2345s",
    ],
)
def test_a_number_is_read_in_any_spelling_that_has_one_meaning(cell):
    assert latencies(cell) == [1234.5]


@pytest.mark.parametrize("cell", ["1,23,4", "1_000", "inf", "1e999", "12 parsecs", "#DIV/0!", "1.2.3", "9" * 400])
def test_what_is_no_number_leaves_its_row_out(cell):
    found, report = read(f"path;latency_ms\np;{cell}\n")
    assert not found
    assert "line 2: latency_ms is not a number" in report.reasons[0]


def test_a_cell_further_down_settles_what_an_earlier_one_meant():
    assert latencies("1,234", "12,5") == [1.234, 12.5]
    assert latencies("1,234", "12.5") == [1234, 12.5]
    assert latencies("1.234", "0,125") == [1234, 0.125]


@pytest.mark.parametrize("cells", [("1,234", "800"), ("1.234",), ("1,234", "1.5", "1,5")])
def test_a_number_that_nothing_settles_stops_the_import_and_says_how_to_go_on(cells):
    with pytest.raises(BadFile, match=f"line 2: '{cells[0]}' is ambiguous.*--decimal"):
        latencies(*cells)


def test_the_decimal_mark_can_be_given():
    assert latencies("1,234", decimal="comma") == [1.234]
    assert latencies("1,234", decimal="point") == [1234]


def test_between_commas_a_point_is_a_decimal_point():
    assert latencies("1.234", separator=",") == [1.234]


def test_scores_can_be_verdicts_or_percentages_and_anything_else_is_unscored_and_reported():
    content = "path,latency_ms,ok\n" + "".join(f"p,1,{cell}\n" for cell in ("True", "FALSE", "91%", "(Failed)", ""))
    found, report = read(content, scores=["cited=ok"])
    assert [each.scores.get("cited") for each in found] == [1, 0, 0.91, None, None]
    assert "Score cited: 3 scored, 2 left unscored; line 5 has '(Failed)'." in report.details
    assert report.problems == []
