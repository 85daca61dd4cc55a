"""The quick ways through a table give what the thorough ones do."""

import numpy as np
import pandas as pd
import pytest

from mmt_ray.data.cells import plain_numbers
from mmt_ray.data.drafting.leaks import COPY_SLIPS, FEWEST_ROWS, copies_label
from mmt_ray.data.encoding import CategoryEncoder
from mmt_ray.data.few_rows import FEW_ROWS
from mmt_ray.data.reading import read_table
from mmt_ray.experiment.data import Spelling
from tests.data.tables import refusal

CELLS = ["", "NA", "nan", "inf", "7", "-0.5", "+1e3", ".5", "5.", "1.234", "2.25", "0x10", "1,5", "1_0", "-999", " 3"]
CELLS += ["-9.9", "NULL", "None", ".", "-", "1e999", "0.125", "007", None, "1,234", "-0,250", "1.234,5", "2,5E-3"]


def table_of(cells, **spelling):
    return read_table(pd.DataFrame({"x": cells, "other": "2,5"}), Spelling(**spelling), ["x", "other"])


def findings(cells, **spelling):
    table, rows = table_of(cells, **spelling), np.array([True, True, False])
    numbers = table.numbers("x").tobytes()
    return numbers, table.holds_numbers("x", rows), table.missing_marks("x", rows), table.decimal_evidence()


@pytest.mark.parametrize("decimal", [None, ".", ","])
def test_plain_numbers_are_read_as_the_thorough_reading_reads_them(monkeypatch, decimal):
    spelling = {"missing": ["-999", "-9.9"], "decimal": decimal}
    columns = [pd.Series(cells, dtype="str") for cells in np.random.default_rng(0).choice(CELLS, (300, 3))]
    plain = [cells for cells in columns if plain_numbers(cells, Spelling(**spelling))]
    quick = [findings(cells, **spelling) for cells in plain]
    monkeypatch.setattr("mmt_ray.data.table.plain_numbers", lambda *_: None)
    assert len(plain) > 30
    assert quick == [findings(cells, **spelling) for cells in plain]


def test_a_point_that_could_stand_between_thousands_is_not_plain():
    assert table_of(["1.234", "5"]).numbers("x").tolist() == [1234, 5]


@pytest.mark.parametrize("slips", [0, 10, 20, 30, 60, 1000])
def test_a_few_rows_acquit_no_column_that_all_rows_show_to_be_a_copy(slips):
    random = np.random.default_rng(slips)
    values = random.permutation(2000).astype(float)
    labels = ((values > 999) ^ (np.arange(2000) < slips)).astype(float)
    changes, by_chance = np.count_nonzero(np.diff(labels[values.argsort()])), 2 * 2000 * labels.var()
    assert by_chance > FEWEST_ROWS
    assert copies_label(values, labels, True) == (changes - 1 <= COPY_SLIPS * (by_chance - 1)) == (slips <= 20)


@pytest.mark.parametrize("cell", ["a", "A ", "new", "", None, np.nan, pd.NA, 1, 1.0, "1.0", 2.5, True])
def test_one_row_has_the_category_that_it_has_among_many(cell):
    encoder = CategoryEncoder(column="x", categories=["1", "2.5", "a", "True"])
    one, many = (encoder.encode(table_of([cell] * rows), np.ones(rows, bool)) for rows in (1, FEW_ROWS + 1))
    assert one[0] == many[0]


@pytest.mark.parametrize("kind", [None, object])
@pytest.mark.parametrize("cell", [1.234, np.float32(0.1), 7, -999, -999.0, np.nan, None, pd.NA, "1,5", "NA"])
def test_one_row_has_the_number_that_it_has_among_many(cell, kind):
    one, many = (table_of(pd.Series([cell] * rows, dtype=kind), missing=["-999"]) for rows in (1, FEW_ROWS + 1))
    np.testing.assert_array_equal(one.many_numbers(["x"], np.ones(1, bool), "")[0, 0], many.numbers("x")[0])
    assert np.isnan(one.many_numbers(["x"], np.zeros(1, bool), "")).all()


@pytest.mark.parametrize("cell", [np.inf, True])
def test_one_row_is_refused_as_many_are(cell):
    assert "row 0, column 'x'" in refusal(table_of([cell]).many_numbers, ["x"], np.ones(1, bool), "")


def test_an_open_quote_in_the_last_column_swallows_no_rows(tmp_path):
    (tmp_path / "t.csv").write_text('a,b\n1,5" nail\n2,"open\n3,x\n')
    assert "is not a regular table" in refusal(read_table, str(tmp_path / "t.csv"), Spelling(), ["a", "b"])
