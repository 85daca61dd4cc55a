"""Whole studies through the Python API, on one Ray that the caller has started."""

import _thread
import json

import pytest
import ray
from ray import tune

from mmt_ray import api
from mmt_ray.search import runtime
from mmt_ray.store.store import Store
from tests.builders import staged_table, write_experiment
from tests.services import wait_until


@pytest.fixture(scope="module", autouse=True)
def ray_session():
    with runtime.session(None):
        yield
        assert ray.is_initialized()


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def results(study):
    with Store(None) as store:
        return store.results(store.study(study).id)


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def test_an_mmcl_study_spends_its_budget_and_train_repeats_its_winner(tmp_path):
    status = api.search(write_experiment(tmp_path, {"train.epochs": 6}), method="mmcl", budget=4, seed=3)
    assert (status.state, status.epochs, len(results(status.study))) == ("finished", 24, 24)
    assert status.val_reward == max(trial.val_reward for trial in api.trials(status.study) if trial.epochs == 6)
    again = api.train(api.best(status.study))
    assert (again.val_reward, again.test_reward) == (status.val_reward, status.test_reward)


def test_spoiling_the_test_rows_changes_no_pick_no_validation_figure_and_no_weight(tmp_path):
    spoiled = staged_table()
    test = spoiled["split"] == "test"
    spoiled.loc[test, "outcome"] = spoiled.loc[test, "outcome"].map({"yes": "no", "no": "yes"})
    spoiled.loc[test, ["age", "ward"]] = [1e6, "nowhere"]
    settings = {"search.concurrency": 1, "search.budget": 10}
    clean = api.search(write_experiment(tmp_path / "a", settings), method="baseline")
    dirty = api.search(write_experiment(tmp_path / "b", settings, spoiled), method="baseline")
    assert "model" in [trial.origin for trial in api.trials(clean.study)]
    assert api.trials(clean.study) == api.trials(dirty.study)
    models = [api.export(status.study, tmp_path / status.study) for status in (clean, dirty)]
    assert [path.read_bytes() for path in files(models[0])] == [path.read_bytes() for path in files(models[1])]
    assert dirty.test_reward < clean.test_reward


def test_resume_extends_a_study_refuses_changed_data_and_keeps_only_the_best_models(tmp_path):
    first = api.search(write_experiment(tmp_path), budget=2, study="grown")
    before = api.trials("grown")
    with pytest.raises(api.InputError, match="cannot shrink"):
        api.resume("grown", budget=1)
    (tmp_path / "table.csv").rename(tmp_path / "moved.csv")
    staged_table(seed=1).to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(api.InputError, match="changed"):
        api.resume("grown", budget=8)
    assert api.status("grown") == first

    grown = api.resume("grown", budget=8, data="moved.csv")
    assert (grown.state, grown.epochs) == ("finished", 24)
    assert api.trials("grown")[: len(before)] == before
    assert grown.val_reward >= first.val_reward
    kept = [path.relative_to(tmp_path).parts[4] for path in files(tmp_path / ".mmt-ray/artifacts")]
    assert kept == ["models"] * 2 * 3 + ["val_predictions"] * grown.trial_states["complete"]


def test_checkpoints_that_cannot_win_are_removed_while_the_study_runs(tmp_path):
    counts = []

    class Count(tune.Callback):
        def on_trial_result(self, **info):
            counts.append(len([*tmp_path.glob(".mmt-ray/artifacts/studies/*/checkpoints/*.safetensors")]))

    status = api.search(write_experiment(tmp_path, {"search.concurrency": 1}), budget=12, callbacks=[Count()])
    assert status.trials > 12
    assert 1 < max(counts) <= 6  # the trials of one bracket


def test_trials_that_raise_or_diverge_are_recorded_and_the_search_goes_on(tmp_path):
    status = api.search(write_experiment(tmp_path, {"search.trainable": "tests.stand_ins:BrittleTrainable"}))
    errors = {trial.trial: trial.error for trial in api.trials(status.study) if trial.state == "failed"}
    assert status.state == "finished"
    assert errors.keys() == {1, 2}
    assert errors[1] == "RuntimeError: a fault of trial 1"
    assert "diverged" in errors[2]


def test_when_the_first_trials_all_fail_the_study_stops_with_their_error(tmp_path):
    experiment = write_experiment(tmp_path, {"search.trainable": "tests.stand_ins:BrokenTrainable"})
    with pytest.raises(api.MmtRayError, match=r"first trials all failed.*nothing works"):
        api.search(experiment, budget=50, study="broken", settings={"search.concurrency": 1})
    status = api.status("broken")
    assert (status.state, status.trial_states["failed"]) == ("failed", 3)


def test_a_callback_from_the_file_hears_of_each_epoch_once(tmp_path):
    experiment, tally = write_experiment(tmp_path), tmp_path / "tally"
    callbacks = {"tests.stand_ins:Tally": {"path": str(tally)}, "ray.tune.logger:TBXLoggerCallback": None}
    experiment.write_text(
        experiment.read_text().replace("search:\n", f"search:\n  callbacks: {json.dumps(callbacks)}\n")
    )
    status = api.search(experiment, logs=tmp_path / "logs")
    assert sorted(tally.read_text().splitlines()) == sorted(f"{r.trial} {r.epoch}" for r in results(status.study))
    assert len({path.parent for path in tmp_path.glob("logs/*/trial-*/events.out.tfevents*")}) == status.trials


def test_ctrl_c_in_python_raises_keeps_the_results_and_frees_the_callers_ray(tmp_path):
    class Interrupt(tune.Callback):
        def on_trial_result(self, trials, **info):
            if len(trials) > 3 and not hasattr(self, "pressed"):
                self.pressed = _thread.interrupt_main()

    with pytest.raises(api.StudyInterrupted, match="mmt-ray resume paused"):
        api.search(write_experiment(tmp_path), budget=20, study="paused", callbacks=[Interrupt()])
    status = api.status("paused")
    assert status.state == "interrupted"
    assert 0 < status.epochs < 60
    wait_until(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"], what="free CPUs")


def test_a_sick_card_stops_the_study_and_fails_no_trial(tmp_path):
    experiment = write_experiment(tmp_path, {"search.trainable": "tests.stand_ins:SickTrainable"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mmt_ray.search.scheduler.MAX_ATTEMPTS", 1)
        with pytest.raises(api.MmtRayError, match="uncorrectable ECC"):
            api.search(experiment, study="sick")
    assert "failed" not in api.status("sick").trial_states


def test_a_resume_that_cannot_start_leaves_a_finished_study_as_it_was_and_a_failing_callback_is_dropped(
    tmp_path, caplog
):
    class Fragile(tune.Callback):
        def on_trial_result(self, **info):
            raise ConnectionError("the tracker is down")

    finished = api.search(write_experiment(tmp_path), budget=1, study="done", callbacks=[Fragile()])
    assert caplog.text.count("the tracker is down") == 1
    with pytest.raises(api.InputError, match="connected to Ray already"):
        api.resume("done", budget=50, address="127.0.0.1:9")
    assert api.status("done") == finished


@pytest.mark.parametrize("arguments", [{"tracking_token": "abc"}, {"tracking_uri": "https://me:pw@example.com"}])
def test_a_callbacks_secret_is_refused_before_it_is_stored(tmp_path, arguments):
    with pytest.raises(api.InputError, match="by the environment"):
        api.search(write_experiment(tmp_path), settings={"search.callbacks": {"tests.stand_ins:Tally": arguments}})
