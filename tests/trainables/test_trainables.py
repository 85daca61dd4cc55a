"""The Trainables as a user's own Ray Tune run drives them."""

import weakref

import pytest
from mmt_ray.trainables import BaselineTrainable, MmclTrainable, MwoTrainable

from mmt_ray import api
from mmt_ray.data.dataset import load_dataset
from tests.builders import write_experiment

CONFIG = {"train.learning_rate": 0.02, "mwo.weights.scan": 0.1, "mmcl.alpha": 0.5}


@pytest.mark.parametrize("kind", [BaselineTrainable, MwoTrainable, MmclTrainable])
def test_a_trial_that_is_paused_and_moved_to_a_used_actor_equals_an_unbroken_training(tmp_path, kind):
    experiment = api.load_experiment(write_experiment(tmp_path))
    data = load_dataset(experiment.data).training

    class Bound(kind):
        def setup(self, config):
            super().setup(config, experiment, data)

    first, used = Bound(CONFIG), Bound({"train.learning_rate": 0.5})
    first.train(), used.train()
    checkpoint = first.save(str(tmp_path / "checkpoint"))
    assert used.reset_config(CONFIG)
    used.restore(checkpoint)
    results = [used.train(), used.train()]
    assert [result["done"] for result in results] == [False, True]
    assert results[-1]["val_reward"] == api.train(experiment, settings=CONFIG | {"method": kind.method}).val_reward


def test_a_reused_actor_drops_its_trainer_and_then_releases_gpu_memory(tmp_path, monkeypatch):
    experiment = api.load_experiment(write_experiment(tmp_path))

    class Bound(MwoTrainable):
        def setup(self, config):
            super().setup(config, experiment, load_dataset(experiment.data).training)

    trainable, is_freed_at_release = Bound(CONFIG), []
    trainable.train()
    parameters = weakref.ref(trainable.trainer.parameters_KP)
    with monkeypatch.context() as patch:
        patch.setattr("torch.cuda.is_initialized", lambda: True)
        patch.setattr("torch.cuda.empty_cache", lambda: is_freed_at_release.append(parameters() is None))
        trainable.reset_config(CONFIG)
    assert is_freed_at_release == [True]
