"""Adam, the Noam schedule and loss scaling for parameters of shape (K, P). No row depends on another."""

import numpy as np
import torch
from torch import Tensor

from mmt_ray.arrays import Floats, Ints

BETA1, BETA2, EPSILON = 0.9, 0.98, 1e-9
INITIAL_LOSS_SCALE, SCALE_GROWTH_INTERVAL = 2.0**10, 2000


def compute_noam_factor(steps: Ints, warmup_steps: Floats) -> Floats:
    """Return the fraction of the peak learning rate at `steps`, which count from 1."""
    return np.asarray(np.minimum(steps / warmup_steps, np.sqrt(warmup_steps / steps)))


class BatchedAdam:
    """torch's Adam takes one learning rate for a tensor, and cannot skip a step for some of its rows."""

    def __init__(self, parameters_KP: Tensor) -> None:
        self._parameters_KP, self._buffer_KP = parameters_KP, torch.empty_like(parameters_KP)
        self.state = {
            "mean": torch.zeros_like(parameters_KP),
            "square": torch.zeros_like(parameters_KP),
            "count": parameters_KP.new_zeros(len(parameters_KP)),
        }

    def reset(self) -> None:
        for tensor in self.state.values():
            tensor.zero_()

    def step(self, gradient_KP: Tensor, learning_rates_K1: Tensor, is_finite_K1: Tensor | None = None) -> None:
        """Update the parameters in place, except in the rows where `is_finite_K1` is False."""
        mean, square, count_K1 = self.state["mean"], self.state["square"], self.state["count"][:, None]
        is_active: Tensor | float = 1.0
        if is_finite_K1 is not None:
            is_active, gradient_KP = is_finite_K1.float(), gradient_KP.masked_fill_(~is_finite_K1, 0)
        count_K1 = count_K1.add_(is_active).clamp(min=1)
        mean.lerp_(gradient_KP, is_active * (1 - BETA1))
        square.mul_(1 - is_active * (1 - BETA2)).addcmul_(gradient_KP, gradient_KP, value=1 - BETA2)
        correction_K1 = (1 - BETA2**count_K1).sqrt_()
        denominator = torch.sqrt(square, out=self._buffer_KP).add_(correction_K1, alpha=EPSILON)
        step_sizes_K1 = learning_rates_K1 * correction_K1 * is_active / (BETA1**count_K1 - 1)
        self._parameters_KP.addcmul_(torch.div(mean, denominator, out=denominator), step_sizes_K1)


class LossScaler:
    """`torch.amp.GradScaler`'s rule for fp16, with one scale for each run."""

    def __init__(self, run_count: int, device: torch.device) -> None:
        self.scales_K1 = torch.full((run_count, 1), INITIAL_LOSS_SCALE, device=device)
        self._finite_counts_K1 = torch.zeros_like(self.scales_K1)

    def unscale(self, gradient_KP: Tensor) -> Tensor:
        """Divide the gradient by the scales in place, update the scales, and return which rows are finite."""
        is_finite_K1 = gradient_KP.div_(self.scales_K1).sum(1, keepdim=True).isfinite()
        should_grow_K1 = self._finite_counts_K1.add_(1).mul_(is_finite_K1) >= SCALE_GROWTH_INTERVAL
        self.scales_K1.mul_(torch.where(is_finite_K1, 1.0 + should_grow_K1, 0.5))
        self._finite_counts_K1.masked_fill_(should_grow_K1, 0)
        return is_finite_K1

    def get_state(self, index: int) -> dict[str, float]:
        return {"scale": self.scales_K1[index].item(), "_growth_tracker": self._finite_counts_K1[index].item()}

    def set_state(self, index: int, state: dict[str, float]) -> None:
        self.scales_K1[index], self._finite_counts_K1[index] = state["scale"], state["_growth_tracker"]
