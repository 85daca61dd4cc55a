"""Confirming, comparing and `auto`, on one Ray and one store."""

import _thread
import logging
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mmt_ray import api
from mmt_ray.search import executor, runtime
from mmt_ray.search.replicates import get_replicate_seeds
from mmt_ray.store.lease import Lease
from mmt_ray.store.store import Store
from tests.builders import staged_table, write_experiment

EXAMPLES = Path(__file__).parents[2] / "examples"
TOO_SLOW = {"train.learning_rate": 1e-5, "search.space": {"train.learning_rate": [1e-5, 0.02]}}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("answers")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        with runtime.session(None):
            yield write_experiment(folder, {"method": "baseline", "reward.exponent": 1, "search.concurrency": 1})


def fresh_runs(study):
    with Store(None) as store:
        return store.fresh_runs(store.study(study))


class Interrupt(logging.Handler):
    def emit(self, record):
        if record.getMessage().startswith("Confirming"):
            _thread.interrupt_main()


@pytest.fixture(scope="module")
def tuned(home):
    """Its default learns next to nothing. It is stopped as its confirmation begins, and resumed."""
    settings = TOO_SLOW | {"search.confirm": 2, "search.start": [{"train.learning_rate": 0.02}]}
    log = logging.getLogger("mmt_ray.search.confirming")
    log.setLevel(logging.INFO)
    log.addHandler(handler := Interrupt())
    with pytest.raises(api.StudyInterrupted):
        api.search(home, budget=2, study="tuned", settings=settings)
    log.removeHandler(handler)
    assert (api.status("tuned").epochs, fresh_runs("tuned")) == (6, {})
    return api.resume("tuned")


@pytest.fixture(scope="module")
def untuned(home):
    return api.search(home, budget=1, study="untuned", settings=TOO_SLOW | {"search.confirm": 1})


@pytest.fixture(scope="module")
def blended(home):
    """It is stopped once its first child has results, and resumed."""
    pressed = []

    def press_once(status):
        if status.epochs and not pressed:
            pressed.append(_thread.interrupt_main())

    with pytest.raises(api.StudyInterrupted, match=r"resume blended$"):
        api.auto(home, budget=3, study="blended", on_progress=press_once)
    assert api.status("blended").state == "interrupted"
    return api.resume("blended")


def test_the_winner_is_chosen_on_fresh_seeds_that_train_repeats(tuned):
    default, *rivals = tuned.confirmation.finalists
    seeds = get_replicate_seeds(
        api.best("tuned").model_copy(update={"train": api.load_experiment("experiment.yaml").train}), "confirm", 2
    )
    again = [api.train(api.best("tuned"), seed=seed) for seed in seeds]
    [won] = [rival for rival in rivals if rival.trial == tuned.winner.trial]
    assert [run.val_reward for run in again] == won.rewards
    assert np.mean(won.rewards) > np.mean(default.rewards)
    assert (tuned.epochs, tuned.val_reward) == (6, max(won.rewards))
    repeated = api.train(api.best("tuned"))
    assert (repeated.val_reward, repeated.test_reward) == (tuned.val_reward, tuned.test_reward)


def test_the_default_wins_where_nothing_beats_it(untuned):
    assert (untuned.winner.trial, untuned.confirmation.trial) == (0, 0)


def test_a_finalist_that_kills_its_workers_loses_and_train_uses_the_studys_own_trainable(home, monkeypatch):
    monkeypatch.setattr(executor, "MAX_ATTEMPTS", 1)
    settings = TOO_SLOW | {"search.confirm": 1, "search.trainable": "tests.stand_ins:DoomedTrainable"}
    status = api.search(home, budget=2, settings=settings | {"search.start": [{"train.learning_rate": 0.02}]})
    assert status.confirmation.finalists[0].rewards == [0]
    assert api.train(api.best(status.study)).val_reward == status.val_reward


def test_compare_tells_a_real_gain_stores_it_and_trains_nothing_twice(tuned, untuned, monkeypatch):
    reference, found = api.compare(["untuned", "tuned"], seeds=3)
    assert (reference.verdict, found.verdict) == ("reference", "better")
    seeds = [run.seed for run in fresh_runs("tuned") if run.role == "compare"]
    assert found.test_reward == pytest.approx(
        np.mean([api.train(api.best("tuned"), seed=s).test_reward for s in seeds])
    )
    assert len({run.seed for run in fresh_runs("tuned")}) == 2 + 3
    assert api.fresh_predictions("tuned").shape == (3, 80, 3, 2)
    monkeypatch.setattr(runtime, "session", None)
    assert api.compare(["untuned", "tuned"], seeds=3) == [reference, found]
    assert "is better than" in api.report(["untuned", "tuned"], out="both.html").read_text()


def test_one_config_on_other_seeds_cannot_be_told_from_itself(home, tuned):
    """The twin starts from the first study's winner, and its budget ends there."""
    twin = api.search(home, budget=2, seed=1, study="twin", start_from="tuned", settings=TOO_SLOW | {"search.rungs": 1})
    assert api.trials("twin")[1].config == tuned.winner.config == twin.winner.config
    assert api.compare(["tuned", "twin"], seeds=3)[1].verdict == "cannot tell"
    assert not {run.seed for run in fresh_runs("tuned")} & {run.seed for run in fresh_runs("twin")}


@pytest.mark.parametrize(
    ("settings", "fingerprint", "message"),
    [({"reward.decay": 0.5}, None, "reward.decay"), ({"data.split": {}}, None, "data.split"), ({}, "0", "data itself")],
)
def test_compare_refuses_studies_that_are_not_alike(untuned, settings, fingerprint, message):
    with Store(None) as store:
        experiment = api.load_experiment(api.best("untuned"), settings)
        lease = Lease(store, store.create(None, experiment, [], fingerprint or untuned.fingerprint))
        with lease.held():
            lease.finish([], {"metric": "accuracy"})
    with pytest.raises(api.InputError, match=message):
        api.compare(["untuned", lease.study.name])


def test_auto_blends_its_children_and_train_and_predict_repeat_it(blended):
    children = api.list_studies(name="blended.*", state="finished")
    assert {"trees", "omninet"} <= {child.model for child in children}
    assert (blended.epochs, sum(child.budget for child in children)) == (blended.budget_epochs, 3)
    assert blended.best_single == max(children, key=lambda child: child.val_reward).study
    assert set(api.trials_frame("blended")["study"]) == {child.study for child in children}
    Path("blend.yaml").write_text(api.to_yaml(api.best("blended")))
    again = api.train("blend.yaml")
    assert (again.val_reward, again.test_reward) == (blended.val_reward, blended.test_reward)
    cases = staged_table().query("split == 'test'")
    answers = api.best_model("blended").predict(cases).merge(cases, on="id")
    accuracy = (answers["prediction"] == answers["outcome"]).groupby(answers["step"]).mean()
    assert sum(0.7**step * value for step, value in accuracy.items()) == pytest.approx(blended.test_reward)


def test_a_blend_is_compared_as_train_would_make_it(blended, untuned):
    found = api.compare(["untuned", "blended"], seeds=2)[1]
    seeds = get_replicate_seeds(api.best("blended"), "compare", 2)
    assert found.test_reward == pytest.approx(
        np.mean([api.train(api.best("blended"), seed=s).test_reward for s in seeds])
    )


def test_auto_is_extended_and_deleted_as_one(blended):
    child = blended.best_single
    for refused in (api.resume, api.delete):
        with pytest.raises(api.InputError, match="part of an auto study"):
            refused(child)
    before = api.trials("blended")
    grown = api.resume("blended", budget=4)
    assert (grown.state, grown.epochs) == ("finished", grown.budget_epochs)
    assert all(trial in api.trials("blended") for trial in before)
    folders = len([*Path(".mmt-ray/artifacts/studies").iterdir()])
    family = len(api.list_studies(name="blended*"))
    api.delete("blended")
    assert api.list_studies(name="blended*") == []
    assert len([*Path(".mmt-ray/artifacts/studies").iterdir()]) == folders - family


def test_a_time_limit_leaves_a_whole_study_of_a_smaller_budget(home):
    status = api.auto(home, minutes=0.001, study="hasty")
    assert status.state == "finished"
    assert status.budget_epochs - 3 < status.epochs <= status.budget_epochs < 30


def test_the_examples_forecast_goes_from_a_raw_table_to_predictions(home, tmp_path):
    experiment = runpy.run_path(str(EXAMPLES / "forecast" / "make.py"))["make"](tmp_path, days=300)
    status = api.search(experiment, budget=1, settings={"search.confirm": 0, "train.epochs": 3})
    data = api.best(status.study).data
    assert api.train(api.best(status.study)).val_reward == status.val_reward
    answers = api.predict(api.export(status.study, tmp_path / "model"), data.table).dropna(subset="row")
    truth = pd.read_csv(data.table)[data.forecast.target]
    errors = answers["prediction"].to_numpy() - truth.to_numpy()[answers["row"].astype(int)]
    assert np.nanmean(np.abs(errors)) < (truth - truth.median()).abs().mean()
