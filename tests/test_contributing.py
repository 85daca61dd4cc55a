"""The contributor's examples, each added to a copy of the package as the page says, and then used."""

import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import brier_score_loss

from mmt_ray import api
from mmt_ray.search.runtime import code_environment
from tests.builders import staged_table, write_experiment
from tests.commands import Terminal
from tests.services import ROOT

PAGE = (ROOT / "docs" / "contributing.md").read_text(encoding="utf-8")
FILES = re.findall(r"^```python\n# (\S+)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
LINES = re.findall(r"^```diff\n # (\S+)\n (.*\n)\+(.*\n)```", PAGE, re.MULTILINE)
DUMP = {"data.arrivals": [{"name": "dump", "kind": "binary", "column": "file", "frames": 2}]}
TRAININGS = {
    "metric": {"reward.metric": "brier"},
    "method": {"method": "early"},
    "model": {"model.name": "pool", "model.width": 12, "model.members": 2},
    "kind": DUMP,
}
TRAIN = """
import json, sys
from mmt_ray import api

settings = json.loads(sys.argv[1])
done = {name: vars(api.train("experiment.yaml", settings=own, out=name)) for name, own in settings.items()}
for name in settings:
    api.predict(name, "table.csv", out=f"{name}.csv")
print(json.dumps(done))
"""


@pytest.fixture(scope="module")
def terminal(tmp_path_factory):
    """In a folder whose table names a file for each case. Those of the outcome `yes` hold higher bytes."""
    code, folder = tmp_path_factory.mktemp("code"), tmp_path_factory.mktemp("data")
    code_environment(code)
    assert len(FILES) == len(LINES) == len(TRAININGS)
    for (path, source), (listed_in, heading, line) in zip(FILES, LINES, strict=True):
        with (code / path).open("x", encoding="utf-8") as new:
            new.write(source)
        before, after = (code / listed_in).read_text(encoding="utf-8").split(heading)
        (code / listed_in).write_text(before + heading + line + after, encoding="utf-8")
    table, random = staged_table().assign(file=lambda table: table["id"] + ".bin"), np.random.default_rng(0)
    for name, outcome in zip(table["file"], table["outcome"], strict=True):
        (folder / name).write_bytes(random.integers(128 * (outcome == "yes"), 256, 64, np.uint8).tobytes())
    write_experiment(folder, table=table)
    return Terminal(folder, PYTHONPATH=str(code))


@pytest.fixture(scope="module")
def trained(terminal):
    command = [sys.executable, "-c", TRAIN, json.dumps(TRAININGS)]
    return json.loads(subprocess.check_output(command, cwd=terminal.folder, env=terminal.environment))


def last_answers(terminal, name):
    """On the test rows."""
    answers, table = (pd.read_csv(terminal.folder / f"{file}.csv") for file in (name, "table"))
    return answers[answers["step"] == answers["step"].max()].merge(table[table["split"] == "test"], on="id")


def test_a_new_metric_scores_as_scikit_learn_does(terminal, trained):
    answers = last_answers(terminal, "metric")
    truth = 2 * brier_score_loss(answers["outcome"] == "yes", answers["p_yes"])  # over both classes
    assert trained["metric"]["test_metrics"]["scan"] == pytest.approx(truth, abs=1e-5)


def test_a_new_method_trains_as_mwo_does_with_the_same_weights(terminal, trained):
    weights = {"mwo.weights": {"intake": 1, "labs": 0.5, "scan": 0.25}}
    api.train(terminal.folder / "experiment.yaml", method="mwo", settings=weights, out=terminal.folder / "mwo")
    assert len({(terminal.folder / name / "weights.safetensors").read_bytes() for name in ("method", "mwo")}) == 1


@pytest.mark.parametrize(("name", "least"), [("model", 0.75), ("kind", 0.95)])
def test_a_new_network_and_a_new_kind_of_arrival_learn_and_predict(terminal, trained, name, least):
    answers = last_answers(terminal, name)
    accuracy = (answers["prediction"] == answers["outcome"]).mean()
    assert accuracy == pytest.approx([*trained[name]["test_metrics"].values()][-1])
    assert accuracy > least


def test_init_knows_a_new_kind_by_its_ending(terminal):
    terminal.run("init", "table.csv", "--label", "outcome", "--out", "draft.yaml")
    arrivals = yaml.safe_load((terminal.folder / "draft.yaml").read_text())["data"]["arrivals"]
    assert [arrival["column"] for arrival in arrivals if arrival.get("kind") == "binary"] == ["file"]


def test_a_search_takes_all_four_at_once_and_best_still_needs_no_torch(terminal):
    settings = TRAININGS["metric"] | TRAININGS["model"] | DUMP | {"search.concurrency": 1}
    options = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    status = terminal.json("search", "experiment.yaml", "--method", "early", "--budget", 2, *options)
    assert [status[key] for key in ("state", "metric", "method", "model")] == ["finished", "brier", "early", "pool"]
    timed = Terminal(terminal.folder, **terminal.environment, PYTHONPROFILEIMPORTTIME="1")
    best = timed.run("best", status["study"])
    assert yaml.safe_load(best.out)["data"]["arrivals"] == DUMP["data.arrivals"]
    assert {"torch", "ray", "numpy", "yaml"} & set(re.findall(r"\| +(\w+)$", best.err, re.MULTILINE)) == {"yaml"}
