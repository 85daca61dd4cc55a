"""Boosted trees behind the `Trainer` protocol."""

from collections.abc import Sequence

import numpy as np
import safetensors.numpy
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from mmt_ray.arrays import Floats, Mask
from mmt_ray.data.dataset import TrainingData
from mmt_ray.data.splits import Split
from mmt_ray.experiment import Experiment
from mmt_ray.experiment.models import TreeSettings
from mmt_ray.training.balance import balanced_weights
from mmt_ray.training.protocols import EpochResult, RunFailure
from mmt_ray.training.reward import Reward
from mmt_ray.training.trees.boosting import Boosting, parameters, untrained
from mmt_ray.training.trees.features import Examples, Featuriser
from mmt_ray.training.trees.predictor import TreePredictor, answers
from mmt_ray.training.trees.step_model import StepModel
from mmt_ray.training.trees.summaries import Matrix


class TreeTrainer:
    """An epoch adds one member to each step: a whole boosted model, with a seed of its own and its own early stop.

    Members are averaged, so a run is a finished model after every epoch, and its first epochs rank it fairly. All are
    kept, even if fewer scored better, since they differ only by chance.
    """

    is_batched = False

    def __init__(self, experiments: Sequence[Experiment], data: TrainingData) -> None:
        [experiment] = experiments
        assert isinstance(experiment.model, TreeSettings)
        self.settings, self.seed, self.threads = experiment.model, experiment.train.seed, experiment.train.threads
        self.experiment, self.data = experiment, data
        self.target, self.reward = data.schema.target, Reward(experiment.reward, data)
        self.featurise = Featuriser(data.schema)
        self.val_values = self.featurise(data.val.arrivals)
        self.epoch = 0
        self.models: list[StepModel] = []
        self.sums_NTS = np.zeros(())
        """What the members add to the start, on the validation rows."""
        self._boostings: list[Boosting] = []

    def train_epoch(self) -> list[EpochResult | RunFailure]:
        losses, sums = [], []
        with threadpool_limits(self.threads):
            self._boostings = self._boostings or self._prepare()
            for step, (boosting, values) in enumerate(zip(self._boostings, self.val_values, strict=True)):
                seed = np.random.default_rng([self.seed, self.epoch, step]).integers(2**31)
                member = boosting.member({"seed": int(seed)})
                self.models[step] = self.models[step].with_member(member)
                sums.append(self.models[step].sums(values, self.threads, member))
                losses.append(member.eval_train()[0][2])
            starts = [model.start(values) for model, values in zip(self.models, self.val_values, strict=True)]
        self.epoch += 1
        self.sums_NTS = self.sums_NTS + np.stack(sums, 1)
        score = self.reward(answers(np.stack(starts, 1) + self.sums_NTS / self.epoch, self.target), self.data.val)
        return [EpochResult(self.epoch, float(np.mean(losses)), [score], score)]

    def _prepare(self) -> list[Boosting]:
        """Bin each step's samples, and fit the starts that no checkpoint gave."""
        data, boostings = self.data, []
        for step, values in enumerate(self.featurise(data.train.arrivals)):
            rows, judges = data.train.counted[:, step], data.val.counted[:, step]
            train = self._examples(data.train, step, values, rows if rows.any() else data.train.weights > 0)
            if self.target.classes:  # no boosting can help a class that it has never seen
                judges = judges & np.isin(data.val.labels, train.labels)
            val = self._examples(data.val, step, self.val_values[step], judges)
            given = parameters(self.settings, self.target, self.reward.metric.name, train)
            given["num_threads"] = self.threads
            if step == len(self.models):
                self.models.append(untrained(self.settings, train, val, len(self.target.classes), given))
            boostings.append(Boosting(self.models[step], train, val, given))
        return boostings

    def _examples(self, split: Split, step: int, values: Matrix, rows: Mask) -> Examples:
        labels = split.labels if self.target.classes else (split.labels - self.target.mean) / self.target.scale
        weights = balanced_weights(split, self.reward.metric.name, rows)
        return Examples(values[rows], labels[rows], weights, self.featurise.categories(step))

    def get_predictor(self, index: int) -> TreePredictor:
        return TreePredictor(self.models, self.epoch, self.data.schema, self.threads)

    def predict_validation(self) -> Floats:
        return self.get_predictor(0).predict(self.data.val.arrivals)[None]

    def save_checkpoint(self, index: int) -> bytes:
        arrays = self.get_predictor(index).parts().arrays if self.epoch else {}
        return safetensors.numpy.save({"epoch": np.array(self.epoch), "sums": self.sums_NTS, **arrays})

    def load_checkpoint(self, index: int, checkpoint: bytes) -> None:
        arrays = safetensors.numpy.load(checkpoint)
        self.epoch, self.sums_NTS, self._boostings = int(arrays["epoch"]), arrays["sums"], []
        self.models = [StepModel.from_arrays(arrays, step) for step in range(len(self.val_values)) if self.epoch]
