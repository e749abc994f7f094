import csv
import io
from datetime import UTC, datetime

import pytest

from dashboard.ui.csv_text import csv_bytes


def read_back(data):
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "  =1+1", "\tx", "\rx", "＝1+1"])
def test_text_that_could_run_as_a_formula_is_marked_as_text(text):
    assert read_back(csv_bytes([text], [[text]])) == [[f"'{text}"], [f"'{text}"]]


def test_numbers_times_and_ordinary_text_are_kept():
    row = [-1.5, 3, None, datetime(2026, 1, 2, 3, 4, tzinfo=UTC), 'a "b",\n检索']
    assert read_back(csv_bytes(list("abcde"), [row]))[1] == ["-1.5", "3", "", "2026-01-02T03:04:00+00:00", row[4]]


def test_text_is_quoted_so_that_a_spreadsheet_that_splits_on_semicolons_keeps_it_whole():
    assert csv_bytes(["reason"], [["slow;=1+1"]]) == b'\xef\xbb\xbf"reason"\r\n"slow;=1+1"\r\n'
