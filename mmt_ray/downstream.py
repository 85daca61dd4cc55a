"""What a study found, for your own PyTorch model and training loop. Both take `experiment = api.best(study)`."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from mmt_ray.data.encoding import Encoded
from mmt_ray.data.splits import Split
from mmt_ray.errors import InputError, some
from mmt_ray.experiment import Experiment
from mmt_ray.training.ewc import normalize_fisher
from mmt_ray.training.fisher import compute_fisher_by_loop
from mmt_ray.training.schedule import strength, window
from mmt_ray.training.sharing import named_grouping, owners_of

__all__ = ["MmclSchedule", "mwo_weights"]

Loss = Callable[[Tensor], Tensor]


def mwo_weights(experiment: Experiment, present: ArrayLike | Tensor) -> Tensor:
    """Each sample's weight in the loss, (instance, step), with a mean of 1.

    `present` (instance, step) says which arrivals came. Pass all training instances at once, and index the result.
    """
    _require(experiment, "mwo")
    came, steps = np.asarray(present.cpu() if isinstance(present, Tensor) else present, bool), experiment.data.steps
    if came.shape[1:] != (len(steps),) or not len(came):
        raise InputError(
            f"present has shape {came.shape}. Give a row for each instance, and a column for each of: {some(steps)}."
        )
    ones = np.ones(len(came))
    split = Split([Encoded((), column.astype(np.int64)) for column in came.T], ones, ones, ones.astype(np.int64))
    grouping = named_grouping(experiment.mwo, experiment.mwo.share or experiment.reward.by, steps)
    by_group = [experiment.mwo.weights.get(owner, 1.0) for owner in owners_of(experiment.mwo, grouping)]
    weights_NT = np.array(by_group)[grouping.assign(split)]
    return torch.tensor(weights_NT / (weights_NT.mean() or 1), dtype=torch.float32)


class MmclSchedule:
    """The order in which to train the steps, and the penalty that holds `model` near what earlier steps taught it.

    mmcl = MmclSchedule(experiment, model)
    for step in mmcl:
        ...  # minimise loss(batch, step) + mmcl.penalty()
        mmcl.anchor(lambda rows: loss(rows, step), instances)
    """

    def __init__(self, experiment: Experiment, model: nn.Module) -> None:
        _require(experiment, "mmcl")
        self._settings, self._steps, self._model = experiment.mmcl, len(experiment.data.steps), model
        self._random = np.random.default_rng(experiment.train.seed)
        self._parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._phase = 0
        self._anchors: dict[int, tuple[Tensor, Tensor]] = {}
        """F and θ̂ of the latest phases."""

    def __len__(self) -> int:
        return self._steps * self._settings.passes

    def __iter__(self) -> Iterator[int]:
        """The step to train, through all passes."""
        reach = window(self._settings, self._steps)
        self._anchors = {}
        for phase in range(len(self)):
            if phase and phase - 1 not in self._anchors:
                raise InputError("MMCL needs an anchor for each step. Call anchor(...) when a step has been trained.")
            self._phase, self._anchors = phase, {j: kept for j, kept in self._anchors.items() if phase - j <= reach}
            yield phase % self._steps

    def penalty(self) -> Tensor:
        """Σ λ·F·(θ − θ̂)², to add to a batch's mean loss."""
        theta, (pass_, current) = self._theta(), divmod(self._phase, self._steps)
        total = theta.new_zeros(())
        for phase, (fisher, anchor) in self._anchors.items():
            weight = strength(self._settings, phase % self._steps, current, pass_)
            total = total + weight * (fisher * (theta - anchor).square()).sum()
        return total

    def anchor(self, loss: Loss, instances: int) -> None:
        """End a step. `loss(rows)` is the model's loss at this step on some of the rows from 0 to `instances` − 1."""
        theta = self._theta().detach()
        rows = torch.from_numpy(self._random.permutation(instances)[: self._settings.fisher_samples])
        modes = {module: module.training for module in self._model.modules()}
        self._model.eval()
        try:
            # cuDNN's recurrent layers have no gradient in evaluation mode.
            with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
                fisher = compute_fisher_by_loop(self._parameters, loss, rows)
        finally:
            for module, training in modes.items():
                module.training = training
        self._anchors[self._phase] = normalize_fisher(fisher), theta

    def _theta(self) -> Tensor:
        return torch.cat([parameter.flatten() for parameter in self._parameters])


def _require(experiment: Experiment, method: str) -> None:
    if experiment.method != method:
        raise InputError(f"This experiment's method is {experiment.method}. Take one from a search with {method}.")
