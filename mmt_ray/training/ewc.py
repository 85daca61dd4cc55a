"""Multimodal continual learning: Algorithm 1 of Xue, Klabjan and Utke, with all indices counted from 0."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from mmt_ray.training.objectives import Baseline, FisherFunction
from mmt_ray.training.sampler import Phase, get_batch_seeds
from mmt_ray.training.schedule import strength, window

FISHER_TOTAL = 300.0
"""The sum of each Fisher diagonal. At λ0 = 10, far less forgets early steps, and far more stalls later ones."""


def normalize_fisher(fisher: Tensor) -> Tensor:
    """Scale the last axis to a fixed sum, so that λ means the same for any data and network."""
    return FISHER_TOTAL * (fisher / fisher.sum(-1, keepdim=True).clamp_min(torch.finfo(fisher.dtype).tiny))


class Mmcl(Baseline):
    """Train on one step's samples at a time, regularized towards the other groups' weights by Σ λ·F·(θ − θ̂)²."""

    _penalty: tuple[int, Tensor, Tensor] | None = None

    @cached_property
    def _groups(self) -> list[Phase]:
        """Line 13. The passes together use each sample as often as the baseline's epochs would."""
        config, epoch_count = self.experiments[0].mmcl, self.experiments[0].train.epochs
        rows_by_step = [np.flatnonzero(mask) for mask in self.data.train.counted.T]
        return [
            Phase(rows, max(1, round(len(rows) * epoch_count / config.passes)), step, True, not config.restore_rate)
            for step, rows in enumerate(rows_by_step)
            if len(rows)
        ]

    def get_phases(self) -> list[Phase]:
        return self._groups * self.experiments[0].mmcl.passes  # lines 2 and 3

    def add_penalty_gradient(self, phase_index: int, parameters_KP: Tensor, gradient_KP: Tensor) -> None:
        """Line 14. The penalties sum to one quadratic, whose gradient is 2(Aθ − B): A = Σ λF and B = Σ λFθ̂."""
        if self._penalty is None or self._penalty[0] != phase_index:
            self._penalty = (phase_index, *self._combine_penalties(phase_index, parameters_KP))
        _, a, b = self._penalty
        gradient_KP.add_((a * parameters_KP).sub_(b), alpha=2)

    def _combine_penalties(self, i: int, parameters_KP: Tensor) -> tuple[Tensor, Tensor]:
        configs, step_count = [experiment.mmcl for experiment in self.experiments], len(self._groups)
        a, b = torch.zeros_like(parameters_KP), torch.zeros_like(parameters_KP)
        for j in range(max(i - window(configs[0], step_count), 0), i):  # lines 5 and 6
            lambdas = [strength(config, j % step_count, i % step_count, i // step_count) for config in configs]
            if any(lambdas):
                weighted_fisher = a.new_tensor(lambdas)[:, None] * self.state[f"fisher.{j % step_count}"]
                a += weighted_fisher
                b += weighted_fisher * self.state[f"anchor.{j % step_count}"]
        return a, b

    def end_phase(self, phase_index: int, parameters_KP: Tensor, compute_fisher: FisherFunction) -> None:
        """Line 15."""
        step, sample_count = phase_index % len(self._groups), self.experiments[0].mmcl.fisher_samples
        is_last = phase_index == len(self._groups) * self.experiments[0].mmcl.passes - 1
        if is_last or not any(each.mmcl.lambda0 for each in self.experiments):
            return
        generators = (np.random.default_rng([seed, phase_index, 1]) for seed in get_batch_seeds(self.experiments))
        rows = np.stack([generator.permutation(self._groups[step].rows)[:sample_count] for generator in generators])
        self.state[f"fisher.{step}"] = normalize_fisher(compute_fisher(rows, step))
        self.state[f"anchor.{step}"] = parameters_KP.clone()
