from dataclasses import replace

import numpy as np
import pytest

from mmt_ray.experiment import validate, with_settings
from mmt_ray.training.grouping import estimate_group_size, get_static_config, is_batchable
from tests.builders import EXPERIMENT
from tests.training.support import data_of, split_of

DATA = data_of(split_of(["111"] * 200))


def build_experiment(settings):
    return with_settings(validate(EXPERIMENT), {"train.batch_size": 40} | settings)


@pytest.mark.parametrize(
    ("settings", "cpu_size", "gpu_size"),
    [
        ({}, 128, 128),  # 8 × (40 × 3 + 8) = 2**10 values for a run, of 2**17 on a CPU and 2**23 on a GPU
        ({"model.members": 4}, 32, 128),
        ({"model.width": 64, "model.feed_forward": 128}, 11, 128),  # 64 × (120 + 64) = 11,776
        ({"model.width": 392, "model.feed_forward": 1264}, 1, 32),  # 512 × (120 + 392) = 2**18
        ({"train.batch_size": 5000}, 26, 128),  # a batch has at most the 200 rows: 8 × 608
    ],
)
def test_the_group_size_has_the_worked_values(settings, cpu_size, gpu_size):
    sizes = [estimate_group_size(build_experiment(settings), DATA, on_gpu) for on_gpu in (False, True)]
    assert sizes == [cpu_size, gpu_size]


def test_a_large_table_limits_the_group_size():
    data = replace(DATA, train=replace(DATA.train, labels=np.zeros(10**6)))
    assert estimate_group_size(build_experiment({}), data, on_gpu=True) == 2**26 // (3 * (10**6 + 200 * 2))


@pytest.mark.parametrize("name", ["trees", "cmfn", "grud", "package.module:Network"])
def test_models_that_cannot_be_batched_train_alone(name):
    experiment = build_experiment({"method": "baseline"})
    model = with_settings(experiment, {"model": {"name": name}}).model
    experiment = experiment.model_copy(update={"model": model})
    assert not is_batchable(experiment)
    assert estimate_group_size(experiment, DATA, on_gpu=True) == 1


def test_the_static_config_omits_the_per_run_keys():
    config = {"train.learning_rate": 0.1, "mwo.weights.labs": 0.5, "mmcl.alpha": 0.6, "model.width": 8}
    assert get_static_config(config) == {("model.width", 8)}
