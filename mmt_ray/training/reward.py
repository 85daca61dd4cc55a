"""The reward R = Σ a·v^d, over groups of samples."""

from dataclasses import dataclass

import numpy as np

from mmt_ray.arrays import Floats, Ints
from mmt_ray.data.dataset import TrainingData
from mmt_ray.data.splits import Split
from mmt_ray.errors import InputError, some
from mmt_ray.experiment.reward import RewardSettings
from mmt_ray.training.groups import POOL, ByStep, ByType, Grouping, type_bits, type_name
from mmt_ray.training.metrics import choose_metric
from mmt_ray.training.own_scores import own_score

MIN_PER_SIDE = 3

Samples = dict[str, tuple[Ints, Ints]]
"""The instances and the steps of each group's samples."""
Metrics = dict[str, float | None]


@dataclass(frozen=True)
class Score:
    reward: float
    metrics: Metrics
    """The metric on each group. None where the group's samples cannot give one."""


class Reward:
    """Groups and coefficients are fixed on the validation rows, and then serve any split."""

    def __init__(self, settings: RewardSettings, data: TrainingData) -> None:
        self.settings, self.target, self._val = settings, data.schema.target, data.val
        self.metric = choose_metric(settings.metric, self.target)
        self._own = own_score("reward.function", settings.function, "metrics") if settings.function else None
        self._steps = ByStep(data.schema.steps)
        self.grouping = self.group_by(settings.by)
        self.notes: list[str] = []
        given = {self.grouping.spell(name, "reward.coefficients"): a for name, a in settings.coefficients.items()}
        groups, exists = self.grouping.assign(data.val), self.grouping.exists(data.val)
        self.worth = self._worth(given)
        """(validation instance, step): each sample's coefficient. A pool's is the mean of these, unless it is given."""
        self.coefficients: dict[str, float] = {}
        for index, name in enumerate(self.grouping.names):
            members = exists & (groups == index)
            labels = data.val.labels[np.nonzero(members)[0]]
            if self._enough(labels) if settings.by == "type" else self._defined(labels):
                self.coefficients[name] = given.get(name, round(float(self.worth[members].mean()), 12))
            elif labels.size or settings.by == "step":
                self.notes.append(
                    f"The reward leaves out {name!r}: its {labels.size} validation samples are too few or alike."
                )
            if name == POOL and settings.by == "type" and labels.size:
                rare = map(type_name, np.unique(type_bits(data.val)[members]).tolist())
                self.notes.insert(0, f"These types are rare, and are pooled as {POOL!r}: {some(rare)}.")
        if not any(self.coefficients.values()):
            raise InputError(
                f"No {settings.by} has the validation samples to give a reward by {self.metric.name}. "
                "Give more validation rows, of more than one label, and coefficients above 0."
            )
        self._val_samples = self.samples(data.val)
        if self._own or ":" in self.metric.name:  # so that a faulty function is refused before anything is trained
            self(self._guesses(), data.val)

    def group_by(self, by: str) -> Grouping:
        return self._steps if by == "step" else ByType.fit(self._val, self._enough)

    def __call__(self, predictions: Floats, split: Split) -> Score:
        """Score predictions (instance, step, output): probabilities, or numbers in the label's units."""
        metrics = self.measure(predictions, split, self._val_samples if split is self._val else self.samples(split))
        return Score(self.total(metrics), metrics)

    def samples(self, split: Split) -> Samples:
        groups, exists = self.grouping.assign(split), self.grouping.exists(split)
        members = {name: np.nonzero(exists & (groups == self.grouping.names.index(name))) for name in self.coefficients}
        return {name: (rows, steps) for name, (rows, steps) in members.items()}

    def measure(self, predictions: Floats, split: Split, samples: Samples) -> Metrics:
        """The metric on each group of these samples."""
        metrics: Metrics = dict.fromkeys(samples)
        for name, (rows, steps) in samples.items():
            if self._defined(labels := split.labels[rows]):
                metrics[name] = self.metric.measure(labels, predictions[rows, steps], split.weights[rows], self.target)
        return metrics

    def total(self, metrics: Metrics) -> float:
        """The reward that these metrics earn."""
        if self._own:
            return self._own(dict(metrics))
        scores = {name: self.metric.score(value, self.target) for name, value in metrics.items() if value is not None}
        return float(sum(self.coefficients[name] * score**self.settings.exponent for name, score in scores.items()))

    def _guesses(self) -> Floats:
        """Validation predictions of the right form, made at random."""
        random, shape = np.random.default_rng(0), self.worth.shape
        if self.target.classes:
            return random.dirichlet(np.ones(self.target.outputs), shape)
        return random.choice(self._val.labels, (*shape, 1))

    def _worth(self, given: dict[str, float]) -> Floats:
        steps = len(self._steps.names)
        if self.settings.by == "step":
            by_step = [given.get(name, self.settings.decay**t) for t, name in enumerate(self._steps.names)]
            return np.broadcast_to(by_step, (len(self._val), steps))
        types, inverse = np.unique(type_bits(self._val), return_inverse=True)
        by_type = [given.get(type_name(bits), 1 - (max(bits.bit_count(), 1) - 1) / steps) for bits in types.tolist()]
        worth: Floats = np.array(by_type)[inverse]
        if POOL in given:
            worth[self.grouping.assign(self._val) == self.grouping.names.index(POOL)] = given[POOL]
        return worth

    def _defined(self, labels: Floats) -> bool:
        if not self.metric.needs_variety:
            return labels.size > 0
        known = labels[labels < len(self.target.classes)] if self.target.classes else labels
        return known.size > 0 and bool(np.ptp(known) > 0)

    def _enough(self, labels: Floats) -> bool:
        """Whether a type has the samples to steer a search."""
        if labels.size < self.settings.min_samples:
            return False
        minority = labels.size - np.unique(labels, return_counts=True)[1].max()
        return not self.metric.needs_variety or bool(minority >= MIN_PER_SIDE)
