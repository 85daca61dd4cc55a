import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmt_ray.data.table import Table
from mmt_ray.experiment.data import Spelling
from tests.data.tables import quick, refusal, table_of


def numbers(cells, delimiter=",", others=None, **spelling):
    columns = {"x": pd.Series(cells)} | ({"y": pd.Series(others)} if others else {})
    return Table("t.csv", columns, Spelling(**spelling), delimiter).numbers("x").tolist()


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        (" 12 ", 12),
        ("007", 7),
        ("+.5", 0.5),
        ("1.5E-3", 0.0015),
        ("−4", -4),
        ("\uff11\uff12.\uff15", 12.5),
        ("$\u00a05", 5),
        ("(4.25)", -4.25),
        ("12,5", 12.5),
        ("0,125", 0.125),
        ("1.234", 1.234),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1,234,567", 1234567),
        ("1\u00a0234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("-$3.50", -3.5),
        ("3,50 €", 3.5),
        ("12.5%", 0.125),
    ],
)
def test_a_number_is_read_in_each_common_spelling(cell, value):
    assert numbers([cell]) == [value]


@quick
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8))
def test_printed_floats_are_read_back_exactly(values):
    assert numbers([repr(value) for value in values]) == values


def test_missing_marks_are_missing_among_numbers():
    assert np.isnan(numbers(["", " ", "NA", "n/a", "NaN", "NULL", "?", "-", ".", "#DIV/0!"])).all()


@pytest.mark.parametrize("cells", [["3", "-999", "-999.0", "refused"], [3, -999, -999, math.nan]])
def test_the_users_own_marks_are_missing(cells):
    np.testing.assert_array_equal(numbers(cells, missing=["-999", "refused"]), [3, math.nan, math.nan, math.nan])


@pytest.mark.parametrize(("cells", "delimiter"), [(["1,234"], ","), (["1.234"], ";"), (["1,234", "1.5", "1,5"], ",")])
def test_a_number_that_reads_two_ways_is_refused(cells, delimiter):
    message = refusal(numbers, cells, delimiter)
    assert f"{cells[0]!r} could hold a decimal mark or a thousands separator. Set data.decimal" in message


@pytest.mark.parametrize(("mark", "value"), [(".", 1234), (",", 1.234)])
def test_the_decimal_mark_is_settled_by_the_column_the_table_or_the_setting(mark, value):
    assert numbers(["1,234", f"2{mark}5"])[0] == value
    assert numbers(["1,234"], others=[f"2{mark}5"]) == [value]
    assert numbers(["1,234"], decimal=mark) == [value]


@pytest.mark.parametrize("cell", ["<0.5", "5 kg", "4-", "1,2,3", "inf", "1e999", math.inf])
def test_a_cell_that_is_no_finite_number_is_refused_by_row(cell):
    assert refusal(numbers, [1, cell, cell]).startswith(f"t.csv, row 1 (and 1 more), column 'x': '{cell}' is not a")


def test_rows_that_are_not_asked_for_are_not_read():
    values = table_of(x=["1", "pending", "3"]).numbers("x", np.array([True, False, False]))
    np.testing.assert_array_equal(values, [1, math.nan, math.nan])


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%Y%m%d", None],
)
def test_dates_are_put_in_order_in_each_common_form(form):
    dates = pd.to_datetime(["2024-03-02", "2023-12-31", "2024-02-03", "2024-01-13"])
    assert table_of(day=dates.strftime(form) if form else dates).order("day").argsort().tolist() == [1, 3, 2, 0]


@pytest.mark.parametrize("cells", [["3 May 2024", "1 Jan 2024"], ["3-May-24", "31-Dec-99"], ["1/2/24", "12/31/23"]])
def test_short_months_and_years_are_read(cells):
    assert table_of(day=cells).order("day").tolist() == [2, 1]


def test_time_zones_count_in_the_order():
    assert table_of(at=["2024-01-01T10:00+00:00", "2024-01-01T11:00+02:00"]).order("at").argsort().tolist() == [1, 0]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["01/02/2024", "02/01/2024"], "'01/02/2024' could be day, month or year first. Write dates as 2024-12-31"),
        (["23/01/25", "24/01/13"], "'23/01/25' could be day, month or year first"),
        (["2024-01-01", "soon"], "'soon' cannot be read as a date"),
        (["2024-01-01", "2024-02-30"], "'2024-02-30' cannot be read as a date"),
        (["2024-01-01", ""], "the empty cell gives no time"),
    ],
)
def test_dates_without_one_clear_order_are_refused(cells, expected):
    assert expected in refusal(table_of(day=cells).order, "day")
