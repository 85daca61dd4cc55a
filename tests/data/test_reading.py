import csv
import gzip
import hashlib
import unicodedata

import pandas as pd
import pytest

from mmt_ray.data.dataset import load_dataset, survey_dataset
from mmt_ray.data.reading import read_table
from mmt_ray.experiment.data import Spelling
from tests.data.tables import all_contents, describe, load, refusal, visits

FRAME = visits()
CLEAN = FRAME.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)


def saved(frame=FRAME, **options):
    return frame.to_csv(index=False, **options)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return load(tmp_path_factory.mktemp("clean"), CLEAN)


SAME = {
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "blank rows": f"{HEADER}\n\n   \n{BODY},,,,,,\n\n",
    "title": f"Visits, 2024\n\n{CLEAN}",
    "Markdown fence": f"```csv\n{CLEAN}```\n",
    "separator line": "sep=;\n" + saved(sep=";"),
    "tabs": saved(sep="\t"),
    "bars": saved(sep="|"),
    "decimal comma": saved(sep=";", decimal=","),
    "thousands commas": saved(float_format="{:,.2f}".format),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "spaces after separators": saved(sep=";").replace(";", "; "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "header in capitals, with spaces": f"{HEADER.upper().replace(',', ' ,')}\n{BODY}",
    "columns reversed": saved(FRAME.iloc[:, ::-1]),
    "index column": FRAME.to_csv(),
    **{f"{mark} among numbers": saved(FRAME.fillna({"culture": ""}), na_rep=mark) for mark in ("NA", "NULL", "none")},
    "thousands points": saved(sep=";", float_format=lambda n: f"{n:_.2f}".replace(".", ",").replace("_", ".")),
    "title that is the label's name": f"Admitted\n{CLEAN}",
    "header cell on two lines": CLEAN.replace("visit", '"visit\nnumber"'),
    "spaces around labels and splits": CLEAN.replace(",yes,", ", yes ,").replace(",test", ",TEST "),
    "Validation for val": CLEAN.replace(",val", ",Validation"),
    "some accents decomposed": CLEAN.replace("Ü", unicodedata.normalize("NFD", "Ü"), 5),
    "one value in capitals": CLEAN.replace("chest pain", "Chest  Pain", 1),
    "one value with a full stop": CLEAN.replace("chest pain", "chest pain.", 1),
    "one label in capitals": CLEAN.replace(",yes,", ",YES,", 1),
    "other split names": CLEAN.replace(",train", ",Training").replace(",val", ",dev"),
}


@pytest.mark.parametrize("form", SAME)
def test_a_table_as_people_save_it_gives_the_same_data(tmp_path, clean, form):
    assert SAME[form] != CLEAN
    assert all_contents(load(tmp_path, SAME[form])) == all_contents(clean)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.convert_dtypes(),
        FRAME.astype({"complaint": "category", "age": "float32"}),
        FRAME.set_index("age"),
        FRAME.set_axis(range(500, 0, -10)),
        FRAME.assign(crp=float("nan")),
        FRAME.assign(admitted=FRAME.admitted == "yes", complaint=FRAME.age > 50),
        FRAME.assign(admitted=FRAME.age / 7),
    ],
    ids=["plain", "nullable", "categorical", "named index", "filtered", "empty column", "booleans", "regression"],
)
def test_csv_and_parquet_give_the_same_data_set(tmp_path, frame):
    frame.to_parquet(tmp_path / "visits.parquet")
    parquet, text = load_dataset(describe(tmp_path / "visits.parquet")), load(tmp_path, frame.to_csv())
    assert all_contents(parquet) == all_contents(text)
    assert parquet.training.schema == text.training.schema


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(tmp_path, clean, encoding):
    assert "data.encoding" in refusal(load, tmp_path, CLEAN.encode(encoding))
    named = load(tmp_path, CLEAN.encode(encoding), encoding=encoding)
    assert named.training.schema == clean.training.schema


REFUSED = {
    "empty": (b"", "is empty. It needs a header"),
    "header only": (HEADER, "has a header but no rows"),
    "cut workbook": (b"PK\x03\x04\x14\x00", "is a zip archive, or a workbook that is damaged or has a password"),
    "gzipped": (gzip.compress(CLEAN.encode()), "is gzipped. Save the table as CSV or Parquet"),
    "cut Parquet": (FRAME.to_parquet()[:100], "is a damaged Parquet file"),
    "unknown column": (CLEAN.replace("complaint", "complaints"), "no column 'complaint'. Did you mean 'complaints'?"),
    "no header": (BODY, "has no column 'admitted'"),
    "column twice": (CLEAN.replace("visit", "age"), "has 2 columns named 'age'. Rename or remove"),
    "unquoted comma": ("Title\n" + CLEAN.replace('"', ""), "in row 4, saw 8. Put cells that hold ',' in double"),
    "unclosed quote": (CLEAN + '"050,1', "row 52 opens a double quote"),
    "cut last row": (CLEAN + "050,4", "row 52, column 'split'"),
    "totals": (CLEAN + "Total:,2650,,999,,25,train\n", "row 52, begins with 'Total:' and looks like totals. Remove"),
    "units": (f"{HEADER}\nno.,-,,–,,,\n{BODY}", "row 2, has only dashes in the named columns, like a row of units"),
    "stray word": (f"Title\n\n{HEADER}\n\n000,old,,,,no,train\n{BODY}", "row 5, column 'age': 'old' is not a number"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_an_unusable_file_gives_one_line_that_names_the_cause(tmp_path, form):
    content, expected = REFUSED[form]
    message = refusal(load, tmp_path, content)
    assert message.startswith("visits.csv")
    assert expected in message
    assert "\n" not in message


def test_total_is_a_value_where_other_rows_have_it(tmp_path):
    assert len(load(tmp_path, FRAME.assign(visit="total")).test) == 10


@pytest.mark.parametrize(("first", "missing"), [("a,NA,NA", []), ("a,-,-", ["-"]), ("0,-,-", [])])
def test_a_first_row_that_is_marked_as_missing_or_has_a_number_is_no_row_of_units(tmp_path, first, missing):
    (tmp_path / "t.csv").write_text(f"t,x,y\n{first}\nb,-,-\nc,1,2\n")
    assert len(read_table(str(tmp_path / "t.csv"), Spelling(missing=missing), ["x", "y"])) == 3


def test_an_absent_file_is_named(tmp_path):
    path = tmp_path / "absent.csv"
    assert f"{path}: there is no such file" in refusal(load_dataset, describe(path))


def test_ids_keep_their_spelling(tmp_path):
    ids = ["007", "1e3", "1.0", "NA", "12345678901234567890"]
    (tmp_path / "ids.csv").write_text("\n".join(["id", *ids]))
    assert list(read_table(str(tmp_path / "ids.csv"), Spelling(), ["id"]).raw("id")) == ids


def test_an_exact_header_wins_over_one_in_another_case():
    table = read_table(pd.DataFrame({"PH": [1], "pH": [7]}), Spelling(), ["pH"])
    assert table.numbers("pH").tolist() == [7]


def test_one_column_cannot_be_named_in_two_spellings():
    assert "in two ways" in refusal(read_table, pd.DataFrame({"age": [1]}), Spelling(), ["age", "Age"])


def test_an_optional_column_may_be_absent():
    table = read_table(FRAME, Spelling(), ["age"], optional=["crp", "ward"])
    assert ("crp" in table, "ward" in table) == (True, False)


def test_a_column_of_lists_is_refused(tmp_path):
    assert "holds lists" in refusal(load, tmp_path, FRAME.assign(complaint=[[1, 2]] * len(FRAME)).to_parquet())


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_long_texts_with_quotes_and_line_breaks_pass_through(tmp_path, separator):
    reviews = ['"Bad", I said;\n\nreview,stars\n\tand left.', "Gut. " * 40_000, "Total", "NA"]
    pd.DataFrame({"review": reviews, "stars": range(4)}).to_csv(tmp_path / "t.csv", sep=separator, index=False)
    table = read_table(str(tmp_path / "t.csv"), Spelling(), ["review", "stars"])
    assert (list(table.raw("review")), table.numbers("stars").tolist()) == (reviews, [0, 1, 2, 3])


def test_lists_in_parquet_pass_through_beside_numbers_that_need_the_tables_decimal_mark(tmp_path):
    pd.DataFrame({"pulse": [[60.5, 62], None], "x": ["1,234", "5"], "y": ["2,5", "1"]}).to_parquet(tmp_path / "t.pq")
    table = read_table(str(tmp_path / "t.pq"), Spelling(), ["pulse", "x", "y"])
    assert (list(table.raw("pulse")[0]), table.raw("pulse")[1]) == ([60.5, 62], None)
    assert table.numbers("x").tolist() == [1.234, 5]


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d-%b-%Y", "%B %d, %Y", "%Y-%m-%d %H:%M"])
def test_dates_in_another_spelling_give_the_same_splits(tmp_path, form):
    days = pd.date_range("2023-12-10", periods=50)[::-1]
    iso = all_contents(load(tmp_path, FRAME.assign(day=days), split={"by": "day"}))
    assert all_contents(load(tmp_path, FRAME.assign(day=days.strftime(form)), split={"by": "day"})) == iso


def test_a_misspelt_only_column_is_answered_with_the_nearest_header(tmp_path):
    (tmp_path / "t.csv").write_text("Visits, 2024\n" + saved(sep=";"))
    assert "Did you mean 'admitted'?" in refusal(read_table, str(tmp_path / "t.csv"), Spelling(), ["admited"])


def test_a_table_that_changed_since_its_fingerprint_is_refused(tmp_path):
    fingerprint, data = load(tmp_path, CLEAN).fingerprint, describe(tmp_path / "visits.csv")
    assert survey_dataset(data, fingerprint).fingerprint == hashlib.sha256(CLEAN.encode()).hexdigest()
    load(tmp_path, FRAME.iloc[1:])
    assert "has changed since the study began" in refusal(survey_dataset, data, fingerprint)
