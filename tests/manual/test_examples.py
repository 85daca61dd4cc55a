"""The examples of the README and the manual, taken from the pages and run on one Ray."""

import html
import json
import math
import re
import sys
import types

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
from sklearn.metrics import roc_auc_score

from mmt_ray import api
from mmt_ray.search import runtime
from tests.manual.pages import BLOCKS, PAGES, read
from tests.manual.reader import Reader, run
from tests.services import ROOT

FIGURES = []


@pytest.fixture(scope="module")
def reader(tmp_path_factory, backbones):
    reader = Reader(tmp_path_factory.mktemp("clone"), backbones)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(reader.triage)
        patch.setattr(go.Figure, "show", lambda figure: FIGURES.append(figure))
        patch.setenv("PYTHONPATH", str(reader.root / "examples/own_model"), prepend=":")  # for Ray's workers
        with runtime.session(None):
            yield reader


def error_of_the_median(reader):
    pm25 = pd.read_csv(reader.root / "air/readings.csv").pm25
    return (pm25 - pm25.median()).abs().mean()


@pytest.mark.parametrize("page", dict.fromkeys(block.page for block in BLOCKS if block.runs))
def test_a_page_can_be_followed_and_each_yaml_on_it_learns(reader, page):
    for code, printed in reader.follow(page).printed.items():
        if any(block.code == code and block.language == "yaml" for block in BLOCKS):
            result = json.loads(printed)
            last = [*result["test_metrics"].values()][-1]
            assert last < error_of_the_median(reader) if result["metric"] == "mae" else last > 0.75, code


def test_the_readme_shows_the_whole_experiment_file():
    assert read(ROOT / "examples/triage/triage.yaml") in read(PAGES["README.md"])


def test_make_demo_finds_that_the_departure_tells_most(reader, monkeypatch):
    [command] = re.findall(r"^demo:.*\n\t\$\(BIN\)/(.*)", read(ROOT / "Makefile"), re.MULTILINE)
    monkeypatch.setattr("mmt_ray.api.searching.DEMO", reader.root / "mmt_ray/data/demo/flights.yaml")
    assert "mmt-ray best flights-mwo > best.yaml" in run(command.split())
    metrics = api.status("flights-mwo").test_metrics
    assert 0.6 < metrics["schedule"] < 0.85 < metrics["departure"]
    assert "departure: 0." in run(["python", "../own_loop.py", "flights-mwo"])


def test_the_readmes_model_answers_at_each_step_and_better_at_each(reader):
    followed = reader.follow("README.md")
    assert followed.output("mmt-ray check").startswith("2,000 instances")
    answers, cases = pd.read_csv("answers.csv"), pd.read_csv("new-cases.csv")
    assert [*zip(answers.visit, answers.step, strict=True)] == [(v, step) for v in cases.visit for step in range(3)]
    assert f"\n{','.join(answers)}\n" in read(PAGES["README.md"])
    assert answers.prediction.eq("yes").equals(answers.p_yes > 0.5)
    unseen = pd.read_csv("next-year.csv")
    steps = api.predict("model", "next-year.csv").groupby("step").p_yes
    intake, labs, xray = (roc_auc_score(unseen.admitted, chances) for _, chances in steps)
    assert 0.65 < intake < labs < xray
    assert xray > 0.85


def test_the_readmes_report_holds_the_verdict_that_compare_printed(reader):
    verdict = reader.follow("README.md").output("mmt-ray compare").splitlines()[-1]
    assert {"first", "blend"} <= {*re.findall(r"\w+", verdict)}
    assert verdict in html.unescape(read(reader.triage / "report.html"))


def test_init_drafts_the_arrivals_that_the_readme_gives(reader):
    reader.follow("commands.md")
    drafted, written = (api.load_experiment(name).data.arrivals for name in ("draft.yaml", "triage.yaml"))
    assert [arrival.columns for arrival in drafted] == [arrival.columns for arrival in written]


def test_a_winner_is_retrained_exported_and_asked_for_one_step(reader):
    names = reader.follow("commands.md").names
    whole, retrained = (
        api.predict(model, "new-cases.csv").query("step == 1") for model in ("first-model", "retrained")
    )
    np.testing.assert_allclose(pd.read_csv("after-labs.csv").p_yes, whole.p_yes, atol=1e-5)
    assert 0.8 < np.corrcoef(whole.p_yes, retrained.p_yes)[0, 1] < 1 - 1e-6
    assert (names["experiment"].model.width, names["status"].budget, len(names["answers"])) == (32, 2, 60)


def test_train_repeats_the_blend(reader):
    followed, blend = reader.follow("auto.md"), api.status("blend")
    assert all(member.study in followed.output("mmt-ray status") for member in blend.members)
    assert f"{blend.val_reward:.4f} on validation, {blend.test_reward:.4f} on test" in followed.output("mmt-ray train")


def test_the_notebook_draws_both_studies(reader):
    reader.follow("report.md")
    trials, metrics = FIGURES
    assert trials.data
    assert all(any(study in str(trace.name) for trace in metrics.data) for study in ("plain", "first"))


def test_a_plain_tune_run_finds_the_better_rate(reader):
    assert "{'train.learning_rate': 0.01}" in reader.follow("search.md").output("from pathlib")


def test_a_search_keeps_to_the_space_of_the_example(reader):
    trials = api.trials_frame(json.loads(reader.follow("experiment-file.md").output("search:"))["study"])
    assert len(trials) > 1
    assert trials["model.width"].isin([32, 64, 128]).all()
    assert trials["train.learning_rate"].between(1e-4, 1e-2).all()


@pytest.mark.parametrize("model", ["weighted", "staged"])
def test_the_readers_own_loops_beat_a_constant_answer(reader, model):
    names = reader.follow("downstream.md").names
    share = names["y"].mean().item()
    constant = -share * math.log(share) - (1 - share) * math.log(1 - share)
    assert names["losses"](names[model], slice(None)).mean() < constant


def test_the_readers_own_network_metric_and_reward_are_used(reader, monkeypatch):
    names = reader.follow("downstream.md").names
    searched = api.status("own-model-mwo", store=reader.root / ".mmt-ray")
    assert (searched.model, searched.metric) == ("flight_model:SumNet", "flight_model:brier_score")
    assert api.train(api.best(searched.study, store=reader.root / ".mmt-ray")).val_reward == searched.val_reward
    monkeypatch.setitem(sys.modules, "page", types.SimpleNamespace(**names))
    trained = api.train("triage.yaml", settings={"model.name": "page:Net", "reward.function": "page:weakest_step"})
    assert trained.test_reward == trained.test_metrics["intake"] > 0.6


def test_the_media_example_tells_the_faulty_pumps(reader):
    reader.follow("media.md")
    answers, pumps = (pd.read_csv(reader.root / "pumps" / name) for name in ("answers.csv", "pumps.csv"))
    assert (answers.query("step == 5").prediction.to_numpy() == pumps.faulty).mean() > 0.85


def test_the_forecast_beats_the_median_and_every_gap_is_filled(reader):
    reader.follow("streams.md")
    readings, forecasts, filled = (
        pd.read_csv(reader.root / f"air/{name}.csv") for name in ("readings", "forecasts", "filled")
    )
    both = readings.merge(forecasts, on=["station", "date"])
    assert (both.prediction - both.pm25).abs().mean() < error_of_the_median(reader)
    assert filled.pm25.notna().all()
    assert filled.query("pm25_filled == 0").pm25.mean() == pytest.approx(readings.pm25.mean())
