"""Stand-in trainables that sleep through each epoch, and note when they did."""

import os
import time
from pathlib import Path

import numpy as np
from mmt_ray.trainables import MwoTrainable
from ray import tune

from mmt_ray.training.model_files import from_files
from mmt_ray.training.protocols import EpochResult
from mmt_ray.training.reward import Score

EPOCH_SECONDS = 2


def sleep_an_epoch(settings, epoch):
    """Returns a reward that rises with the epochs, and towards the middle of the space."""
    started = time.time()
    time.sleep(EPOCH_SECONDS)
    with Path(os.environ["SLEEP_FOLDER"], f"{os.getpid()}.log").open("a") as log:
        print(hash(tuple(value for _, value in sorted(settings.items()))), started, time.time(), file=log)
    return epoch / (1 + epoch) - sum((value - 0.5) ** 2 for value in settings.values())


class SleepingTrainer:
    """Its model is a trained one that lies ready, so that the study can end as any other."""

    is_batched = False

    def __init__(self, settings):
        self.settings, self.epoch = settings, 0

    def train_epoch(self):
        self.epoch += 1
        score = Score(sleep_an_epoch(self.settings, self.epoch), {})
        return [EpochResult(self.epoch, 0.0, [score], score)]

    def save_checkpoint(self, index):
        return str(self.epoch).encode()

    def load_checkpoint(self, index, checkpoint):
        self.epoch = int(checkpoint)

    def get_predictor(self, index):
        return from_files(lambda name: Path(os.environ["SLEEP_FOLDER"], "model", name).read_bytes())

    def predict_validation(self):
        return np.zeros((1, 1))


class SleepingTrainable(MwoTrainable):
    def build_learner(self, experiment, data):
        return SleepingTrainer(self.settings)


class StockSleeper(tune.Trainable):
    def reset_config(self, config):
        return True

    def step(self):
        return {"reward": sleep_an_epoch(self.config, self.iteration + 1)}

    def save_checkpoint(self, folder):
        return {}

    def load_checkpoint(self, checkpoint):
        pass
