"""Trainables and callbacks that experiment files name, as users name their own."""

import os
import time
from pathlib import Path

from mmt_ray.trainables import BaselineTrainable, MwoTrainable
from ray import tune

from mmt_ray.experiment import with_settings


class SlowTrainable(MwoTrainable):
    """Leaves time for a fault to land in the middle of an epoch, and between the epochs of a group."""

    report_interval_seconds = 0

    def step(self):
        time.sleep(0.2 * len(self.trials))
        return super().step()


class EagerTrainable(MwoTrainable):
    """Reports every epoch of a group."""

    report_interval_seconds = 0


class GatedTrainable(MwoTrainable):
    """Waits after its second epoch while the node's home folder holds a file named gate."""

    def step(self):
        while self.iteration >= 2 and (Path.home() / "gate").exists():
            time.sleep(0.1)
        return super().step()


class BrittleTrainable(MwoTrainable):
    """Trial 1 raises and trial 2 diverges."""

    def build_learner(self, experiment, data):
        if self.trial == 1:
            raise RuntimeError("a fault of trial 1")
        trainer = super().build_learner(experiment, data)
        if self.trial == 2:
            trainer.parameters_KP.fill_(float("nan"))
        return trainer


class BrokenTrainable(MwoTrainable):
    def build_learner(self, experiment, data):
        raise RuntimeError("nothing works")


class SickTrainable(MwoTrainable):
    def build_learner(self, experiment, data):
        raise RuntimeError("CUDA error: uncorrectable ECC error encountered")


class DoomedTrainable(BaselineTrainable):
    """Trains with a tenth of the learning rate, and the default config kills its worker on any seed but the first."""

    def build_learner(self, experiment, data):
        rate = experiment.train.learning_rate
        if rate < 1e-4 and experiment.train.seed:
            os._exit(1)
        return super().build_learner(with_settings(experiment, {"train.learning_rate": rate / 10}), data)


class Tally(tune.Callback):
    """Writes a line for each result."""

    def __init__(self, path):
        self.path = Path(path)

    def on_trial_result(self, iteration, trials, trial, result, **info):
        with self.path.open("a") as lines:
            print(trial.config["trial"], result["training_iteration"], file=lines)
