"""What the training loop minimizes, for K runs. Baseline and MWO are here; MMCL is in ewc.py."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from mmt_ray.arrays import Floats, Ints
from mmt_ray.data.dataset import TrainingData
from mmt_ray.experiment import Experiment
from mmt_ray.training.balance import balanced_weights
from mmt_ray.training.reward import Reward
from mmt_ray.training.sampler import Phase
from mmt_ray.training.sharing import WeightSharing

type FisherFunction = Callable[[Ints, int], Tensor]
"""Maps training rows (K or 1, sample) and a step to the Fisher diagonal (K, P) of the current parameters."""


class Baseline:
    """Σ ℓ over all samples. The other methods change its weights, its phases or its gradient."""

    def __init__(self, experiments: Sequence[Experiment], data: TrainingData, reward: Reward) -> None:
        self.experiments, self.data, self.reward = experiments, data, reward
        self.state: dict[str, Tensor] = {}
        """Tensors of shape (K, P), of which each run's checkpoint holds one row."""

    def get_sample_weights(self) -> Floats:
        """Return weights of shape (K or 1, instance, step), in any scale."""
        train, weights = self.data.train, np.zeros(len(self.data.train))
        rows = train.weights > 0
        weights[rows] = balanced_weights(train, self.reward.metric.name, rows)
        return train.counted * weights[None, :, None]

    def get_phases(self) -> list[Phase]:
        rows = np.flatnonzero(self.data.train.counted.any(1))
        return [Phase(rows, len(rows))] * self.experiments[0].train.epochs

    def add_penalty_gradient(self, phase_index: int, parameters_KP: Tensor, gradient_KP: Tensor) -> None:
        """Add the gradient of any further loss term, in place."""

    def end_phase(self, phase_index: int, parameters_KP: Tensor, compute_fisher: FisherFunction) -> None:
        """Store what later phases need of this one."""


class Mwo(Baseline):
    """Σ w·ℓ, with w = Δ(w′)."""

    def get_sample_weights(self) -> Floats:
        sharing = WeightSharing(self.experiments[0].mwo, self.reward, self.data)
        weights = [sharing.sample_weights(experiment.mwo.weights, self.data.train) for experiment in self.experiments]
        return super().get_sample_weights() * np.stack(weights)
