"""Studies whose workers train groups of trials, and the executor of their other runs, on one Ray."""

import _thread
import os
import time
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import psutil
import pytest
import safetensors.numpy
from ray import tune

from mmt_ray import api
from mmt_ray.search import runtime
from mmt_ray.search.executor import RayExecutor
from mmt_ray.search.resources import TrialResources
from mmt_ray.store.store import Store
from tests.builders import write_experiment
from tests.faults import get_largest_group_size
from tests.services import wait_until

SETTINGS = {"resources.trials_per_worker": 4, "search.concurrency": 1, "train.precision": "fp32"}
MWO_SETTINGS = {"search.budget": 12, "search.trainable": "tests.stand_ins:EagerTrainable"}


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    directory = tmp_path_factory.mktemp("groups")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        with runtime.session(None):
            yield write_experiment(directory, SETTINGS)


class EventLog(tune.Callback):
    def __init__(self):
        self.epochs, self.configs, self.completed = defaultdict(list), {}, []

    def on_trial_result(self, trial, result, **info):
        self.epochs[trial.trial_id].append((trial.config["trial"], result["training_iteration"], result["val_reward"]))
        self.configs[trial.config["trial"]] = trial.evaluated_params

    def on_trial_complete(self, trial, **info):
        self.completed.append(trial.config["trial"])


@pytest.fixture(scope="module")
def event_log():
    return EventLog()


@pytest.fixture(scope="module")
def mwo(experiment, event_log):
    callbacks = [event_log, tune.logger.TBXLoggerCallback()]
    return api.search(experiment, study="mwo", settings=MWO_SETTINGS, callbacks=callbacks, logs="logs")


@pytest.fixture(scope="module")
def mmcl(experiment):
    settings = {"search.searcher": "gp", "search.confirm": 2, "train.epochs": 6}
    return api.search(experiment, study="mmcl", method="mmcl", budget=8, settings=settings)


@pytest.fixture(params=["mwo", "mmcl"])
def status(request):
    return request.getfixturevalue(request.param)


def read_results(study):
    with Store(None) as store:
        return store.results(store.study(study).id)


def hash_weights(directory):
    """Ignore the prefix of a blend's member, since `train` orders the members differently."""
    arrays = safetensors.numpy.load_file(directory / "weights.safetensors")
    return sorted((name.rpartition("/")[2], zlib.crc32(array.tobytes())) for name, array in arrays.items())


def assert_train_reproduces(status, directory):
    trained = api.train(api.best(status.study), out=directory / "trained")
    assert (trained.val_reward, trained.test_reward) == (status.val_reward, status.test_reward)
    exported = api.export(status.study, directory / "exported")
    assert hash_weights(exported) == hash_weights(directory / "trained")


def test_a_grouped_search_spends_its_budget_and_leaves_no_checkpoint(status):
    results = read_results(status.study)
    assert get_largest_group_size(results) == 4
    assert (status.state, status.epochs) == ("finished", len(results))
    assert 0 <= status.budget_epochs - status.epochs < 2
    assert "model" in [trial.origin for trial in api.trials(status.study)]
    assert not list(Path(".mmt-ray/artifacts").glob("studies/*/checkpoints/*"))


def test_train_reproduces_the_exported_model_with_and_without_confirmation(status, tmp_path):
    assert_train_reproduces(status, tmp_path)


def test_train_reproduces_a_winner_that_started_in_a_group_and_finished_alone(experiment, tmp_path):
    status = api.search(experiment, budget=2)
    assert status.trial_states == {"complete": 1, "stopped": 3}
    assert_train_reproduces(status, tmp_path)


def test_callbacks_see_one_trial_for_each_config_with_all_of_its_epochs(mwo, event_log):
    expected = defaultdict(list)
    for result in read_results("mwo"):
        expected[result.trial].append((result.trial, result.epoch, result.val_reward))
    assert sorted(event_log.epochs.values()) == list(expected.values())
    assert event_log.configs == {trial.trial: trial.config for trial in api.trials("mwo")}
    assert sorted(event_log.completed) == list(range(mwo.trials))


def test_tensorboard_has_a_directory_for_each_config(mwo):
    directories = {path.parent for path in Path("logs").glob("*/*/events.out.tfevents*")}
    assert sorted(int(directory.name.split("-")[1]) for directory in directories) == list(range(mwo.trials))


def test_with_one_worker_an_interrupted_and_resumed_search_gives_the_same_trials(experiment, mwo):
    class Interrupt(tune.Callback):
        has_interrupted = False

        def on_trial_result(self, result, **info):
            if result["training_iteration"] == 2 and not self.has_interrupted:
                self.has_interrupted = True
                _thread.interrupt_main()

    with pytest.raises(api.StudyInterrupted):
        api.search(experiment, study="resumed", settings=MWO_SETTINGS, callbacks=[Interrupt()])
    assert 0 < api.status("resumed").epochs < mwo.epochs
    resumed = api.resume("resumed")
    assert api.trials("resumed") == api.trials("mwo")
    assert [result.loss for result in read_results("resumed")] == [result.loss for result in read_results("mwo")]
    assert (resumed.winner, resumed.test_reward) == (mwo.winner, mwo.test_reward)


def test_configs_that_diverge_or_are_invalid_fail_alone(experiment):
    weights = [f"mwo.weights.{name}" for name in ("intake", "labs", "scan")]
    space = {"train.learning_rate": [0.01, 0.02, 0.03, 1e30]} | {key: [0, 1] for key in weights}
    start = [{"train.learning_rate": 1e30}, dict.fromkeys(weights, 0), {"train.learning_rate": 0.02}]
    settings = {"search.space": space, "search.start": start, "search.rungs": 1}
    status = api.search(experiment, budget=4, settings=settings)
    trials = api.trials(status.study)
    assert [trial.state for trial in trials] == ["complete", "failed", "failed", "complete"]
    assert "diverged" in trials[1].error
    assert "weight" in trials[2].error


def test_compare_trains_groups_that_equal_single_runs_up_to_rounding(mwo, mmcl):
    comparisons = api.compare(["mwo", "mmcl"], seeds=3)
    for name, comparison in zip(("mwo", "mmcl"), comparisons, strict=True):
        with Store(None) as store:
            seeds = [run.seed for run in store.fresh_runs(store.study(name)) if run.role == "compare"]
        expected = [api.train(api.best(name), seed=seed).test_reward for seed in seeds]
        assert len(seeds) == 3
        assert comparison.test_reward == pytest.approx(np.mean(expected), abs=0.005)


def test_train_reproduces_the_blend_of_a_grouped_auto_study(experiment, tmp_path):
    status = api.auto(experiment, budget=10, study="auto")
    assert get_largest_group_size(read_results("auto.omninet")) > 1
    assert_train_reproduces(status, tmp_path)


def test_the_executor_keeps_the_order_retries_a_dead_worker_and_leaves_no_actor(experiment, tmp_path):
    def square(item):
        if item == 0 and not (tmp_path / "died").exists():  # so the first result arrives after later ones
            while not (tmp_path / "3").exists():
                time.sleep(0.01)
            (tmp_path / "died").touch()
            os._exit(1)
        (tmp_path / str(item)).touch()
        return item**2, os.getpid()

    with RayExecutor(TrialResources(cpu=0.5, gpu=0), max_workers=2) as execute:
        squares, process_ids = zip(*execute(square, range(5)), strict=True)
    assert squares == (0, 1, 4, 9, 16)
    assert (tmp_path / "died").exists()
    wait_until(lambda: not any(map(psutil.pid_exists, process_ids)), what="the actors to exit")
