from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mmt_ray import api
from mmt_ray.data.dataset import load_dataset
from mmt_ray.data.reading import read_table
from mmt_ray.experiment.data import Spelling
from tests.builders import staged_table, write_experiment
from tests.data.tables import all_contents, describe, load, refusal, visits
from tests.data.workbooks import rows_of, workbook

FRAME = visits()
HEADER, *BODY = ROWS = rows_of(FRAME)
NOTES = [["Column", "Meaning"], ["admitted", "Whether she stayed"], ["age", "In years"]]


def load_book(folder, sheets, **given):
    (folder / "visits.xlsx").write_bytes(workbook(**sheets))
    return load_dataset(describe(folder / "visits.xlsx", **given))


def column_of(folder, cells, **spelling):
    (folder / "t.xlsx").write_bytes(workbook(one=[["x"], *([cell] for cell in cells)]))
    return read_table(str(folder / "t.xlsx"), Spelling(**spelling), ["x"])


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return load(tmp_path_factory.mktemp("clean"), FRAME)


SAME = {
    "plain": {"data": ROWS},
    "title and blank rows": {"data": [["Visits", 2024], [], HEADER, [" "], *BODY[:9], [], *BODY[9:]]},
    "away from the corner": {"data": [[], *([None, *row] for row in ROWS)]},
    "headers in capitals": {"data": [[f" {name.upper()}\n" for name in HEADER], *BODY]},
    "among other sheets": {"notes": NOTES, "blank": [], "data": ROWS, "template": [HEADER]},
    "numbers as text": {"data": rows_of(FRAME.astype({"age": str, "crp": str}))},
    "NA among numbers": {"data": rows_of(FRAME.astype({"crp": object}).fillna({"crp": "NA"}))},
}


@pytest.mark.parametrize("form", SAME)
def test_a_workbook_gives_the_same_data_as_the_csv_file(tmp_path, clean, form):
    dataset = load_book(tmp_path, SAME[form])
    assert all_contents(dataset) == all_contents(clean)
    assert dataset.training.schema.target == clean.training.schema.target


REFUSED = {
    "two sheets": ({"old": ROWS, "notes": NOTES, "new": ROWS}, "has the named columns in sheet 'old', sheet 'new'."),
    "no such column": ({"notes": NOTES, "data": [row[:-1] for row in ROWS]}, "sheet 'data' has no column 'split'"),
    "empty": ({"data": []}, "visits.xlsx is empty"),
    "header only": ({"data": [HEADER]}, "visits.xlsx has a header but no rows"),
    "totals": ({"data": [*ROWS, ["Total", 2650, None, 9.5]]}, "row 52, begins with 'Total'"),
    "stray word": (
        {"notes": NOTES, "data": [[], ["Title"], HEADER, ["x", "old", *BODY[0][2:]], *BODY]},
        "visits.xlsx, sheet 'data', row 4, column 'age': 'old' is not a number",
    ),
}


@pytest.mark.parametrize("form", REFUSED)
def test_an_unusable_workbook_is_refused_with_the_cause(tmp_path, form):
    sheets, expected = REFUSED[form]
    assert expected in refusal(load_book, tmp_path, sheets)


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_each_format_keeps_ids_numbers_dates_and_truth_values(suffix):
    """The files were written by openpyxl, xlwt and odfpy. A sheet of notes and a title come before the table."""
    path = Path(__file__).parent / "saved" / f"visits.{suffix}"
    table = read_table(str(path), Spelling(), ["id", "crp", "day", "smokes"])
    assert list(table.raw("id")) == ["007", "12", "1e3"]
    np.testing.assert_array_equal(table.numbers("crp"), [1.234, np.nan, 2000])
    assert list(table.raw("day")) == ["2024-02-01", "2024-01-02 08:30:00", "2023-12-31"]
    assert table.order("day").tolist() == [3, 2, 1]
    assert list(table.raw("smokes")) == ["True", "False", ""]


def test_a_typed_number_is_exact_and_says_nothing_of_the_decimal_mark_in_text(tmp_path):
    assert column_of(tmp_path, [1.234, "2,5", "1.000"]).numbers("x").tolist() == [1.234, 2.5, 1000]
    assert column_of(tmp_path, [1.234, 0.1 + 0.2], decimal=",").numbers("x").tolist() == [1.234, 0.1 + 0.2]
    assert "'1,234' could hold a decimal mark" in refusal(column_of(tmp_path, [2.5, "1,234"]).numbers, "x")


def test_a_date_among_numbers_is_refused(tmp_path):
    """A spreadsheet turns a typed 1.5 or 1/5 into a date."""
    table = column_of(tmp_path, [1.25, datetime(2024, 5, 1)])
    assert "row 3, column 'x': '2024-05-01' is not a number" in refusal(table.numbers, "x")


def test_a_model_answers_a_workbook_as_it_does_the_same_rows(tmp_path):
    api.train(write_experiment(tmp_path, {"train.epochs": 1}), out=tmp_path / "model")
    new = staged_table(8, seed=1).assign(id=[f"{n:03}" for n in range(8)]).drop(columns="outcome")
    (tmp_path / "new.xlsx").write_bytes(workbook(notes=NOTES, cases=[["New cases"], *rows_of(new)]))
    model = api.load_model(tmp_path / "model")
    pd.testing.assert_frame_equal(model.predict(tmp_path / "new.xlsx"), model.predict(new))
