import numpy as np
import pandas as pd
import pytest
import yaml

from mmt_ray import api
from mmt_ray.api.arguments import DEMO
from mmt_ray.data.dataset import load_dataset
from tests.builders import staged_table
from tests.commands import Terminal
from tests.data.tables import refusal
from tests.data.workbooks import rows_of, workbook

ROWS = 200
TABLE = staged_table(ROWS).drop(columns=["severity", "cost"]).fillna({"age": 50})
SMALL = TABLE[["split", "age", "outcome"]]
SERIAL, RANDOM = np.arange(ROWS), np.random.default_rng(1).permutation(ROWS)
YES, TESTS = TABLE.outcome == "yes", TABLE.split == "test"


def draft(folder, frame, label="outcome", **options):
    frame.to_csv(folder / "table.csv", index=False, **options)
    return api.init(folder / "table.csv", label)


def arrivals(drafted):
    return [arrival.get("columns") or arrival["column"] for arrival in drafted.experiment["data"]["arrivals"]]


def loaded(folder, drafted):
    (folder / "draft.yaml").write_text(drafted.text, encoding="utf-8")
    return api.load_experiment(folder / "draft.yaml")


def test_columns_that_go_missing_together_are_one_arrival_and_the_rarest_comes_last(tmp_path):
    drafted = draft(tmp_path, TABLE[["size", "marker", "outcome", "age", "grade", "ward", "id", "split"]])
    assert arrivals(drafted) == [["age", "ward"], ["marker", "grade"], ["size"]]
    assert [name for name, kind in drafted.columns.items() if kind == "categories"] == ["grade", "ward"]
    data = loaded(tmp_path, drafted).data
    assert (data.label, data.id, data.split) == ("outcome", "id", "split")
    assert "CHECK THE ORDER" in drafted.text


def test_two_visits_that_mostly_the_same_cases_miss_are_two_arrivals(tmp_path):
    visits = {f"{name}_{day}": np.where(day < RANDOM, SERIAL % 9, np.nan) for name in "abc" for day in (90, 80)}
    drafted = draft(tmp_path, SMALL.assign(**visits))
    assert arrivals(drafted) == [["age"], ["a_80", "b_80", "c_80"], ["a_90", "b_90", "c_90"]]
    assert loaded(tmp_path, drafted).data.steps == ["start", "at_80", "at_90"]


def test_the_draft_of_the_demos_table_finds_the_aircraft_and_passes_check(tmp_path):
    drafted = api.init(DEMO.with_suffix(".csv"), "Late", out=tmp_path / "draft.yaml")
    assert ["built", "manufacturer", "engines", "seats"] in arrivals(drafted)
    review = api.check(tmp_path / "draft.yaml")
    assert (review.warnings, drafted.left_out) == ([], {})
    assert sorted(c for a in review.arrivals for c in a.categories) == sorted(
        ["weekday", "carrier", "origin", "dest", "manufacturer"]
    )


LEFT_OUT = {
    "code": ([f"x{n}" for n in RANDOM], "looks like an id"),
    "Unnamed: 0": (SERIAL, "looks like an id"),
    "case": (5000 + RANDOM, "looks like an id"),
    "RecordID": (RANDOM**2, "looks like an id"),
    "patient_id": (RANDOM // 2, "name it in data.group"),
    "patient": ([f"P{n // 2:03}" for n in RANDOM], "name it in data.group"),
    "code_of_outcome": (YES.astype(int), "copy of the label"),
    "nearly": (YES ^ (SERIAL == 1), "copy of the label"),
    "with gaps": (TABLE.outcome.where(RANDOM % 3 > 0), "copy of the label"),
    "finer": (TABLE.outcome + (RANDOM % 2).astype(str), "copy of the label"),
    "score": (YES + RANDOM / 999, "copy of the label"),
    "cause": (TABLE.ward.where(YES), "copy of the label"),
    "site": ("Leeds", "is constant"),
    "nothing": (np.nan, "is empty"),
    "day": (pd.date_range("2024-01-01", periods=ROWS).strftime("%d/%m/%Y"), "name it in data.split.by"),
    "pulse": (np.where(SERIAL == 7, "6O", RANDOM % 40), "row 9, column 'pulse': '6O' is not a number"),
    "mass": ([f"{n % 60} kg" for n in RANDOM], "is a number with a unit"),
    "OUTCOME": (RANDOM % 2, "is that of the label"),
}
KEPT = {
    "income": (1000 + 7 * RANDOM**2, "numbers"),
    "level": (RANDOM / 7, "numbers"),
    "strong": (YES ^ (RANDOM < 20), "categories"),
    "ward_id": (RANDOM % 5, "categories"),
    "postcode": ([f"{n % 9 * 1500:05}" for n in RANDOM], "categories"),
    "complaint": (np.resize(["pain in the chest", "short of breath", "none"], ROWS), "categories"),
    "ticked": (np.where(RANDOM % 2, "x", ""), "categories"),
}


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crowded")
    drafted = draft(folder, SMALL.assign(**{name: cells for name, (cells, _) in (LEFT_OUT | KEPT).items()}))
    return drafted, load_dataset(loaded(folder, drafted).data).training.schema


@pytest.mark.parametrize("name", LEFT_OUT)
def test_a_column_is_left_out_with_its_reason(crowded, name):
    drafted, schema = crowded
    assert LEFT_OUT[name][1] in drafted.left_out[name]
    assert drafted.left_out[name] in " ".join(line[1:].strip() for line in drafted.text.splitlines())
    assert all(name not in arrival.columns for arrival in schema.arrivals)


@pytest.mark.parametrize("name", KEPT)
def test_a_column_that_is_only_like_those_is_kept_and_read_as_the_draft_says(crowded, name):
    drafted, schema = crowded
    assert drafted.columns[name] == KEPT[name][1]
    assert name in [encoder.column for encoder in getattr(schema.arrivals[0], KEPT[name][1])]


def test_a_table_that_is_sorted_by_its_label_makes_no_column_a_copy(tmp_path):
    assert draft(tmp_path, TABLE.drop(columns="id").sort_values("outcome")).left_out == {}


def test_a_column_is_no_copy_for_being_right_about_the_common_outcome(tmp_path):
    drafted = draft(tmp_path, SMALL.assign(outcome=RANDOM < 10, usual=RANDOM > 190))
    assert drafted.left_out == {}


def test_a_number_in_other_units_is_a_copy_of_a_numeric_label(tmp_path):
    frame = SMALL.assign(outcome=RANDOM + 0.5, falling=1 / (RANDOM + 1), related=RANDOM + TABLE.age * 1.01)
    drafted = draft(tmp_path, frame)
    assert (list(drafted.left_out), drafted.experiment["reward"]["metric"]) == (["falling"], "mae")


def test_the_test_rows_change_nothing_in_the_draft(tmp_path):
    frame = TABLE.assign(copy=YES, site="Leeds")
    spoiled = frame.copy()
    spoiled.loc[TESTS, ["id", "copy", "site", "marker", "outcome"]] = ["same", True, "York", np.nan, "no"]
    assert draft(tmp_path, spoiled).text == draft(tmp_path, frame).text


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"val": "train"}, "The val split of table.csv is empty"), ({"train": "fit"}, "'fit' is not train, val or test")],
)
def test_an_unusable_split_column_is_not_used_and_is_no_feature(tmp_path, change, reason):
    drafted = draft(tmp_path, SMALL.replace(change))
    assert reason in drafted.left_out["split"]
    assert len(load_dataset(loaded(tmp_path, drafted).data).test) == ROWS / 5


@pytest.mark.parametrize(
    ("labels", "metric"),
    [(RANDOM < 90, "accuracy"), (RANDOM < 20, "auroc"), (np.minimum(RANDOM // 10, 2), "balanced_accuracy")],
)
def test_a_rare_outcome_gets_a_metric_that_a_constant_answer_cannot_win(tmp_path, labels, metric):
    assert draft(tmp_path, SMALL.assign(outcome=labels)).experiment["reward"]["metric"] == metric


def test_files_and_free_text_are_arrivals_of_their_own(tmp_path):
    (tmp_path / "0.csv").write_text("time,pulse,posture,spo2\n0,61,lying,97\n1,63,lying,96\n")
    names = {"image": "a/{}.JPG", "audio": "{}.wav#t=1,2.5", "video": "{}.mp4", "array": "{}.npy", "series": "{}.csv"}
    cells = {kind: [name.format(n) for n in SERIAL] for kind, name in names.items()}
    notes = [f'She said "{n} days",\nand left.' for n in SERIAL]
    frame = SMALL.assign(**cells, letter=[f"{n}.txt" for n in SERIAL], note=notes, list=[[n, 1.5] for n in range(ROWS)])
    drafted = draft(tmp_path, frame.assign(image=frame.image.where(SERIAL % 2 == 0, "NA")))
    data = loaded(tmp_path, drafted).data
    kinds = {arrival.columns[0]: arrival.kind for arrival in data.arrivals}
    assert kinds == {"age": "table", "letter": "text", "note": "text", "list": "array"} | {kind: kind for kind in names}
    assert (data.steps[0], data.steps[-1], data.missing) == ("start", "image", ["NA"])
    assert data.arrivals[data.steps.index("series")].channels == ["pulse", "spo2"]
    assert "There is no file 'a/0.JPG'" in drafted.text


def test_lists_in_parquet_are_arrays_if_equally_long_and_else_series(tmp_path):
    lists = {"vector": [[n, 1.5] for n in SERIAL], "pulse": [[60] * (n % 4) or None for n in SERIAL]}
    others = {"tags": [["a"]] * ROWS, "blob": [{"bytes": b"\xff"}] * ROWS, "raw": [b"\xff"] * ROWS}
    SMALL.assign(**lists, **others).to_parquet(tmp_path / "table.parquet")
    drafted = api.init(tmp_path / "table.parquet", "outcome")
    assert drafted.columns == {"age": "numbers", "vector": "array", "pulse": "series"}
    assert list(drafted.left_out) == list(others)


def test_any_name_stays_text_as_a_key_and_in_a_comment(tmp_path):
    names = ["no", "007", "null", "a: b", "#1", "[x], y", "*a", 'it\'s "x"', "a\nmethod: mmcl", "b\u2028c\x07", "Größe"]
    kept = {name: np.where(n == RANDOM % 11, np.nan, RANDOM % 7) for n, name in enumerate(names)}
    frame = SMALL.assign(**kept, **{f"{name}!": 1 for name in names}, outcome=np.where(YES, "y\ntask: x", "n"))
    drafted = draft(tmp_path, frame.rename(columns={"outcome": "~"}), label="~")
    experiment = loaded(tmp_path, drafted)
    assert (set(experiment.data.features), experiment.data.label) == ({"age", *names}, "~")
    assert list(drafted.left_out) == [f"{name}!" for name in names]
    assert list(yaml.safe_load(drafted.text)) == ["name", "data", "reward"]
    assert len(load_dataset(experiment.data).training.schema.steps) == 1 + len(names)


def test_headers_that_name_no_single_column_are_left_out(tmp_path):
    frame = SMALL.assign(a=SERIAL, b=RANDOM, c=RANDOM)
    drafted = draft(tmp_path, frame, header=[*SMALL, "", "twice", "twice"])
    assert (list(drafted.left_out), arrivals(drafted)) == (["", "twice"], [["age"]])


def test_columns_with_gaps_of_their_own_stay_within_the_limit_on_arrivals(tmp_path):
    gappy = pd.DataFrame(np.random.default_rng(0).choice([1, 2, np.nan], (ROWS, 62))).add_prefix("x")
    drafted = draft(tmp_path, SMALL.join(gappy))
    assert sorted(loaded(tmp_path, drafted).data.features) == sorted(["age", *gappy])


def test_a_table_as_people_save_it_gives_the_same_arrivals(tmp_path):
    clean = draft(tmp_path, TABLE)
    marked = draft(tmp_path, TABLE, sep=";", decimal=",", na_rep="NA")
    (tmp_path / "t.xlsx").write_bytes(workbook(about=[["outcome", "Meaning"]] * 2, data=[["Outcome"], *rows_of(TABLE)]))
    assert arrivals(marked) == arrivals(api.init(tmp_path / "t.xlsx", "outcome")) == arrivals(clean)
    assert marked.experiment["data"]["missing"] == ["NA"]


def test_a_named_encoding_goes_into_the_draft(tmp_path):
    SMALL.to_csv(tmp_path / "t.csv", index=False, encoding="utf-16")
    assert "--encoding for init" in refusal(api.init, tmp_path / "t.csv", "outcome")
    assert loaded(tmp_path, api.init(tmp_path / "t.csv", "outcome", encoding="utf-16")).data.encoding == "utf-16"


@pytest.mark.parametrize(
    ("frame", "label", "expected"),
    [
        (SMALL, "outcom", "Did you mean 'outcome'?"),
        (SMALL.assign(outcome="no"), "outcome", "has one class only"),
        (SMALL.assign(age=1), "outcome", "has no column to predict 'outcome' from.\n  'age': It is constant."),
    ],
)
def test_a_table_without_a_task_is_refused(tmp_path, frame, label, expected):
    assert expected in refusal(draft, tmp_path, frame, label)


def test_the_file_finds_its_table_and_is_never_replaced(tmp_path):
    SMALL.to_csv(table := tmp_path / "~t.csv", index=False)
    beside, away = tmp_path / "draft.yaml", tmp_path / "new" / "draft.yaml"
    assert api.init(table, "outcome", out=beside).experiment["data"]["table"] == "./~t.csv"
    api.init(table, "outcome", out=away)
    assert [api.load_experiment(path).data.table for path in (beside, away)] == [str(table)] * 2
    beside.write_text("mine")
    assert "init replaces no file" in refusal(api.init, table, "outcome", out=beside)
    assert beside.read_text() == "mine"


def test_the_command_prints_the_draft_alone(tmp_path):
    expected, terminal = draft(tmp_path, TABLE), Terminal(tmp_path)
    printing = terminal.start("init", "table.csv", "--label", "outcome")
    answer = terminal.json("init", "table.csv", "--label", "outcome", "--out", "draft.yaml")
    assert answer["experiment"] == yaml.safe_load((tmp_path / "draft.yaml").read_text())
    assert (printing.wait().code, printing.out, "'id'" in printing.err) == (0, expected.text, True)
