"""Trainers on the small staged table, and splits written out by hand."""

import copy
import tempfile

import numpy as np
import pytest
from torch.nn.utils import vector_to_parameters

from mmt_ray.data.dataset import Schema, TrainingData, load_dataset
from mmt_ray.data.encoding import Encoded, TableEncoder
from mmt_ray.data.splits import Split
from mmt_ray.data.target import Target
from mmt_ray.experiment import load_experiment
from mmt_ray.experiment.data import Spelling
from mmt_ray.training.device import use_threads
from mmt_ray.training.network_trainer import NetworkTrainer
from mmt_ray.training.protocols import RunFailure
from tests.builders import write_experiment

METHODS = ["baseline", "mwo", "mmcl"]
BINARY = Target(classes=["no", "yes"], positive=1)


@pytest.fixture(autouse=True)
def one_thread():
    """On tensors this small, further threads only wait for each other."""
    with use_threads(1):
        yield


def load_test_case(settings=None, table=None):
    """Return the experiment on the staged table, in fp32 unless `settings` say otherwise, and its training data."""
    with tempfile.TemporaryDirectory() as directory:
        experiment = load_experiment(write_experiment(directory, {"train.precision": "fp32"} | (settings or {}), table))
        return experiment, load_dataset(experiment.data).training


def build_test_trainer(settings=None, table=None):
    experiment, data = load_test_case(settings, table)
    return NetworkTrainer([experiment], data)


def train_to_end(trainer):
    """Train the remaining epochs, and return run 0's result of each. Raise its error if it fails."""
    experiment = trainer.experiments[0] if isinstance(trainer, NetworkTrainer) else trainer.experiment
    results = []
    for _ in range(trainer.epoch, experiment.train.epochs):
        if isinstance(result := trainer.train_epoch()[0], RunFailure):
            raise result.error
        results.append(result)
    return results


def copy_current_network(trainer, index=0):
    """Return a network with a run's latest parameters, which are neither the averaged nor the best ones."""
    network = copy.deepcopy(trainer.network)
    vector_to_parameters(trainer.parameters_KP[index].clone(), network.parameters())
    return network


def predict_validation(trainer):
    return trainer.get_predictor(0).predict(trainer.data.val.arrivals)


def split_of(arrived, labels=None, weights=None, last_step=None):
    """`arrived` has a word such as "101" for each instance. The labels alternate unless given."""
    frames = np.array([[int(mark) for mark in word] for word in arrived])
    count, steps = frames.shape
    return Split(
        [Encoded((), column) for column in frames.T],
        np.array(np.arange(count) % 2 if labels is None else labels, float),
        np.array(weights or [1] * count, float),
        np.array(last_step or [steps - 1] * count),
    )


def data_of(split, target=BINARY):
    """The split serves for training and validation. Its steps are named a, b, c and so on."""
    names = [chr(ord("a") + step) for step in range(len(split.arrivals))]
    arrivals = [TableEncoder(name=name, numbers=[], categories=[]) for name in names]
    return TrainingData(Schema(spelling=Spelling(), id=None, arrivals=arrivals, target=target), split, split)
