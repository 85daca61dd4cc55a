"""The main job through the command: search, pull the config and the model out, and use them elsewhere."""

import re
import sqlite3
import subprocess
import sys

import pandas as pd
import pytest

from tests.builders import staged_table, write_experiment
from tests.commands import Terminal


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    terminal = Terminal(tmp_path_factory.mktemp("home"))
    write_experiment(terminal.folder)
    terminal.searched = terminal.run("search", "experiment.yaml", "--study", "first", "--budget", 4)
    terminal.status = terminal.json("status", "first")
    return terminal


@pytest.fixture
def elsewhere(tmp_path, home):
    return Terminal(tmp_path, MMT_RAY_STORE=str(home.folder / ".mmt-ray"))


def test_a_search_ends_with_its_winner_each_step_and_the_next_command(home):
    out = home.searched.out
    assert f"setting of trial {home.status['leaders'][0]['trial']}" in out
    assert f"The stored model scores {home.status['val_reward']:.4f} on validation" in out
    assert re.search(r"accuracy at .*\nintake .*\nlabs .*\nscan ", out)
    assert "mmt-ray best first > best.yaml" in out


def test_nothing_but_progress_goes_to_standard_error(home):
    lines = home.searched.err.splitlines()
    assert lines
    assert all(re.match(r"first: \d+ of 12 epochs", line) for line in lines), lines


def test_list_status_and_trials_agree(home):
    [listed], trials = home.json("list"), home.json("trials", "first")
    assert (listed["study"], listed["state"], listed["epochs"]) == ("first", "finished", 12)
    assert sum(trial["epochs"] for trial in trials) == 12
    assert len(trials) == home.status["trials"]
    home.run("trials", "first", "--out", "trials.csv")
    written = pd.read_csv(home.folder / "trials.csv")
    assert [*written["train.learning_rate"]] == pytest.approx([t["config"]["train.learning_rate"] for t in trials])


def test_best_and_train_in_another_folder_give_the_studys_rewards(home, elsewhere):
    (elsewhere.folder / "best.yaml").write_text(elsewhere.run("best", "first").out)
    trained = elsewhere.json("train", "best.yaml")
    assert (trained["val_reward"], trained["test_reward"]) == (home.status["val_reward"], home.status["test_reward"])


def test_export_and_predict_give_the_studys_test_reward(home, elsewhere):
    cases = staged_table().query("split == 'test'")
    cases.drop(columns=["outcome", "split"]).to_csv(elsewhere.folder / "new.csv", index=False)
    elsewhere.run("export", "first", "--out", "model")
    elsewhere.run("predict", "model", "new.csv", "--out", "answers.csv")
    answers = pd.read_csv(elsewhere.folder / "answers.csv").merge(cases, on="id")
    accuracy = (answers["prediction"] == answers["outcome"]).groupby(answers["step"]).mean()
    assert sum(0.7**step * value**8 for step, value in accuracy.items()) == pytest.approx(home.status["test_reward"])


def test_the_store_holds_versions_and_a_fingerprint_but_no_rows_and_no_pickles(home):
    assert {"torch", "ray", "hpbandster"} <= home.status["versions"].keys()
    assert re.fullmatch("[0-9a-f]{64}", home.status["fingerprint"])
    stored = [path for path in (home.folder / ".mmt-ray").rglob("*") if path.is_file()]
    assert {path.suffix for path in stored} == {".db", ".json", ".safetensors"}
    assert not any(b"case-0" in path.read_bytes() for path in stored)
    assert sqlite3.connect(home.folder / ".mmt-ray/store.db").execute("SELECT count(*) FROM results").fetchone() == (
        12,
    )


def test_best_imports_neither_torch_nor_ray_nor_pandas(home):
    code = "import sys; from mmt_ray import api; api.best('first'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=home.folder, text=True).split()
    assert "sqlalchemy" in modules
    assert not {"torch", "ray", "pandas"} & {*modules}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "train.epoch=3"], "epochs"),
        (["--set", "data.label=outcom"], "outcome"),
        (["--set", "data.label=ward"], "ward"),
        (["--study", "../up"], "cannot name a study"),
        (["--address", "http://127.0.0.1:9"], "Use submit"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_writes_nothing(tmp_path, arguments, message):
    refused = Terminal(tmp_path).run("search", write_experiment(tmp_path), *arguments, "--json", code=2)
    [line] = refused.err.splitlines()
    assert message in line
    assert refused.out == ""
    assert sorted(path.name for path in tmp_path.iterdir()) == ["experiment.yaml", "table.csv"]


def test_an_unknown_or_taken_study_name_is_refused(home):
    assert "Did you mean 'first'?" in home.run("best", "frist", code=2).err
    assert "mmt-ray resume first" in home.run("search", "experiment.yaml", "--study", "first", code=2).err
    assert home.json("status", "first") == home.status


def test_doctor_finds_this_machine_fit_and_trains_on_it(tmp_path):
    findings = Terminal(tmp_path).json("doctor", "--smoke")
    assert {"store", "storage", "versions", "smoke"} <= {finding["check"] for finding in findings if finding["ok"]}
