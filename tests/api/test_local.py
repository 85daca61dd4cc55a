import json
import shutil

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from sklearn import metrics

from mmt_ray import api
from tests.builders import ARRIVALS, staged_table, write_experiment

TABLE = staged_table()
TEST_ROWS = TABLE[TABLE.split == "test"].reset_index(drop=True)
CHANCES = ["p_no", "p_yes"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A model folder that has outlived its experiment file and its table."""
    folder = tmp_path_factory.mktemp("trained")
    api.train(write_experiment(folder / "source"), out=folder / "model")
    shutil.rmtree(folder / "source")
    return folder / "model"


def test_check_describes_the_table(tmp_path):
    review, train = api.check(write_experiment(tmp_path)), TABLE[TABLE.split == "train"]
    labs, scan = (train[ARRIVALS[name]].notna().any(axis=1) for name in ("labs", "scan"))
    assert (review.instances, review.steps, review.splits) == (400, 3, {"train": 240, "val": 80, "test": 80})
    assert (review.task, review.metric, review.positive, review.warnings) == ("classification", "accuracy", "yes", [])
    assert review.classes == train.outcome.value_counts().to_dict()
    assert review.coefficients == {"intake": 1, "labs": 0.7, "scan": 0.49}
    assert review.types == {"1": 240, "11": labs.sum(), "111": (labs & scan).sum(), "101": (~labs & scan).sum()}
    assert [arrival.missing for arrival in review.arrivals] == pytest.approx([0, 1 - labs.mean(), 1 - scan.mean()])
    intake = review.arrivals[0]
    assert (intake.numbers, intake.categories) == (["age"], ["ward"])
    assert intake.missing_cells == pytest.approx(train.age.isna().mean() / 2)


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"outcome": np.where(TABLE.cost > 1250, "yes", "no")}, "the outcome is rare: always answering 'no'"),
        ({"outcome": TABLE.outcome.mask(TABLE.index == 3, "maybe")}, "cannot be learned: maybe"),
        ({"outcome": TABLE.outcome.mask(TABLE.index == 4, "maybe")}, "1 test rows have a class that no other split"),
        ({"ward": TABLE.id}, "teach little: ward"),
    ],
)
def test_check_and_train_warn_of_data_that_would_mislead(tmp_path, caplog, change, warning):
    experiment = write_experiment(tmp_path, {"train.epochs": 1}, TABLE.assign(**change))
    (found,) = api.check(experiment).warnings
    api.train(experiment)
    assert warning in found
    assert found in caplog.messages


@pytest.mark.parametrize("command", [api.check, api.train])
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train.epoch": 3}, "Did you mean 'epochs'"),
        ({"data.label": "outcom"}, "Did you mean 'outcome'"),
        ({"reward.metric": "mae"}, "the label holds classes"),
        ({"mwo.weights.lab": 0.5}, "Did you mean 'labs'"),
        ({"mwo.weights": {"intake": 0, "labs": 0, "scan": 0}}, "all 0"),
    ],
)
def test_check_refuses_what_train_would(tmp_path, command, settings, message):
    with pytest.raises(api.InputError, match=message):
        command(write_experiment(tmp_path), settings=settings)


def accuracy(truth, answers):
    return metrics.accuracy_score(truth, answers.prediction)


def auroc_of_three(truth, answers):
    return metrics.roc_auc_score(truth, answers[["p_mild", "p_moderate", "p_severe"]], multi_class="ovr")


def mae_score(truth, answers):
    costs = TABLE.cost[TABLE.split == "train"]
    return 1 / (1 + metrics.mean_absolute_error(truth, answers.prediction) / (costs - costs.median()).abs().mean())


@pytest.mark.parametrize(
    ("method", "label", "metric", "score", "least"),
    [
        ("mmcl", "outcome", "accuracy", accuracy, 0.7),
        ("mwo", "severity", "auroc", auroc_of_three, 0.75),
        ("baseline", "cost", "mae", mae_score, 0.55),  # a constant answer scores about 0.5
    ],
)
def test_the_written_model_gives_the_test_reward_that_train_reported(tmp_path, method, label, metric, score, least):
    settings = {"method": method, "data.label": label, "reward.metric": metric, "train.epochs": 9}
    trained = api.train(write_experiment(tmp_path, settings), out=tmp_path / "model")
    TEST_ROWS.drop(columns=label).to_csv(tmp_path / "new.csv", index=False)
    api.predict(tmp_path / "model", tmp_path / "new.csv", out=tmp_path / "answers.csv")
    scores = [score(TEST_ROWS[label], at) for _, at in pd.read_csv(tmp_path / "answers.csv").groupby("step")]
    assert trained.test_reward == pytest.approx(sum(0.7**t * value**8 for t, value in enumerate(scores)), rel=1e-6)
    assert scores[-1] > least


@pytest.mark.parametrize("settings", [{"method": "baseline"}, {"reward.by": "type"}, {"method": "mmcl"}])
def test_spoiling_the_test_rows_changes_no_validation_figure_and_no_weight(tmp_path, settings):
    spoiled = TABLE.copy()
    spoiled.loc[TABLE.split == "test", ["age", "ward", "marker", "size", "outcome"]] = [1e6, "moon", np.nan, -5, "no"]
    clean, dirty = (
        api.train(write_experiment(tmp_path / name, settings, table), out=tmp_path / name / "model")
        for name, table in (("clean", TABLE), ("dirty", spoiled))
    )
    assert (dirty.val_reward, dirty.val_metrics) == (clean.val_reward, clean.val_metrics)
    assert dirty.test_reward != clean.test_reward
    for file in (tmp_path / "clean/model").iterdir():
        assert (tmp_path / "dirty/model" / file.name).read_bytes() == file.read_bytes()


def test_train_reports_each_epoch_and_ends_with_the_best_validation_reward(tmp_path):
    reports = []
    trained = api.train(write_experiment(tmp_path), on_epoch=lambda *report: reports.append(report))
    done, planned, rewards = zip(*reports, strict=True)
    assert (done, planned, trained.epochs) == ((1, 2, 3), (3, 3, 3), 3)
    assert list(rewards) == sorted(rewards)
    assert trained.val_reward == rewards[-1]


def test_the_seed_and_the_table_can_be_given_beside_the_experiment(tmp_path, monkeypatch):
    settings = {"train.epochs": 1, "reward.metric": "auroc"}
    plain = write_experiment(tmp_path / "plain", settings)
    other = write_experiment(tmp_path / "other", settings | {"train.seed": 5}, staged_table(seed=1))
    monkeypatch.chdir(tmp_path)
    assert api.train(plain, seed=5, data="other/table.csv") == api.train(other) != api.train(other, seed=0)


def test_train_refuses_a_folder_that_holds_anything_before_it_trains(tmp_path):
    with pytest.raises(api.InputError, match="not an empty folder"):
        api.train(write_experiment(tmp_path), out=tmp_path, on_epoch=lambda *_: pytest.fail("it trained"))


def test_a_training_that_fails_leaves_no_folder(tmp_path):
    with pytest.raises(api.MmtRayError, match="diverged"):
        api.train(write_experiment(tmp_path, {"train.learning_rate": 1e30}), out=tmp_path / "model")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["experiment.yaml", "table.csv"]


def test_a_model_folder_holds_json_and_safetensors_and_neither_pickles_nor_ids(model):
    assert sorted(file.name for file in model.iterdir()) == ["model.json", "weights.safetensors"]
    description = (model / "model.json").read_text()
    assert json.loads(description)["format"] == 1
    assert "case-0" not in description
    weights = safetensors.numpy.load_file(model / "weights.safetensors")
    assert {array.dtype for array in weights.values()} == {np.dtype("float32")}


def test_predict_gives_a_line_for_each_row_and_step(model):
    answers = api.predict(model, TABLE[5:7])
    assert list(answers) == ["row", "id", "step", "prediction", *CHANCES]
    lines = [[row, f"case-000{row + 5}", step] for row in range(2) for step in range(3)]
    assert answers[["row", "id", "step"]].to_numpy().tolist() == lines
    np.testing.assert_allclose(answers.p_no + answers.p_yes, 1)
    assert list(answers.prediction) == list(np.where(answers.p_yes > 0.5, "yes", "no"))


@pytest.mark.parametrize("step", [1, "1", "labs"])
def test_one_step_needs_no_columns_of_later_arrivals(model, step):
    answers = api.predict(model, TEST_ROWS[ARRIVALS["intake"] + ARRIVALS["labs"]], step=step)
    assert list(answers.step) == [1] * 80
    np.testing.assert_allclose(answers[CHANCES], api.predict(model, TEST_ROWS).query("step == 1")[CHANCES], atol=1e-6)


def test_a_step_column_gives_each_row_its_own_step_and_later_cells_are_not_read(model):
    rows = TEST_ROWS[:4].assign(reached=["0", "labs", "2", None])
    answers = api.predict(model, rows.assign(size=["pending", "pending", *rows["size"][2:]]), step_column="reached")
    assert list(answers.step) == [0, 1, 2, 2]
    np.testing.assert_allclose(answers[CHANCES], api.predict(model, rows).iloc[[0, 4, 8, 11]][CHANCES], atol=1e-6)


def test_a_missing_arrival_is_answered_differently_from_one_not_due_yet(model):
    not_due, missing, _ = api.predict(model, TEST_ROWS[:1].assign(marker=np.nan, grade=None)).p_yes
    assert abs(missing - not_due) > 1e-4


def test_unseen_categories_share_one_answer_that_is_not_that_of_a_gap_or_a_known_category(model):
    rows = TEST_ROWS.iloc[[0] * 6].assign(ward=["moon", "mars", None, "east", "north", "west"])
    moon, mars, *others = api.predict(model, rows, step=0).p_yes
    assert moon == pytest.approx(mars, abs=1e-6)
    assert min(abs(moon - other) for other in others) > 1e-4


def test_a_table_in_another_spelling_gives_the_same_answers(model, tmp_path):
    TEST_ROWS.to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    api.predict(model, tmp_path / "new.csv", out=tmp_path / "answers.parquet", encoding="utf-16", decimal=",")
    expected = api.load_model(model).predict(TEST_ROWS)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "answers.parquet"), expected)


def test_whole_number_classes_and_an_id_named_row_keep_their_spelling(tmp_path):
    table = TABLE.assign(outcome=np.where(TABLE.outcome == "yes", 10, 2), row=[f"{i:04}" for i in TABLE.index])
    api.train(write_experiment(tmp_path, {"data.id": "row", "train.epochs": 1}, table), out=tmp_path / "model")
    answers = api.predict(tmp_path / "model", tmp_path / "table.csv", step=0)
    assert list(answers) == ["row", "id_row", "step", "prediction", "p_2", "p_10"]
    assert list(answers.id_row) == list(table.row)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "no column 'size'"),
        ({"step": 3}, "there is no step '3'"),
        ({"step": 0, "step_column": "reached"}, "not both"),
        ({"step_column": "reached"}, "no column 'size', and some row has reached 'scan'"),
        ({"step_column": "ward"}, "is not a step"),
        ({"step": 0, "out": "answers.xlsx"}, "ends in .csv or .parquet"),
        ({"step": 0, "out": "./new.csv"}, "would replace the table"),
    ],
)
def test_predict_refuses_bad_input_and_writes_nothing(model, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    TEST_ROWS.drop(columns="size").assign(reached=2).to_csv("new.csv", index=False)
    with pytest.raises(api.InputError, match=message):
        api.predict(model, "new.csv", **{"out": "answers.csv"} | arguments)
    assert [file.name for file in tmp_path.iterdir()] == ["new.csv"]


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.json", lambda content: content[:100], "damaged"),
        ("model.json", lambda content: b"[]", "damaged"),
        ("model.json", lambda content: content.replace(b'"width":8', b'"width":4'), "do not belong together"),
        ("model.json", lambda content: content.replace(b'"format":1', b'"format":2'), "Upgrade"),
        ("weights.safetensors", lambda content: content[:-4], "damaged"),
    ],
)
def test_a_damaged_or_newer_model_folder_is_refused(model, tmp_path, name, damage, message):
    copy = shutil.copytree(model, tmp_path / "model")
    (copy / name).write_bytes(damage((model / name).read_bytes()))
    with pytest.raises(api.InputError, match=message):
        api.load_model(copy)


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(api.InputError, match="is not a model folder"):
        api.predict(tmp_path, TEST_ROWS)
