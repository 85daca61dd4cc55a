import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from mmt_ray.training import optimizer
from mmt_ray.training.optimizer import BatchedAdam, LossScaler, compute_noam_factor


@pytest.mark.parametrize("skips_steps", [False, True])
def test_each_row_of_batched_adam_equals_torch_adam(skips_steps):
    torch.manual_seed(0)
    parameters, rates = torch.randn(3, 6), torch.tensor([[0.1], [0.01], [0.003]])
    rows = [row.clone().requires_grad_() for row in parameters]
    references = [
        torch.optim.Adam([row], rate.item(), (0.9, 0.98), 1e-9) for row, rate in zip(rows, rates, strict=True)
    ]
    adam = BatchedAdam(parameters)
    for step in range(20):
        gradient = torch.randn(3, 6) * torch.tensor([0, 1e-9, 1e-4, 1, 1, 100])  # epsilon matters in the second column
        is_finite = torch.tensor([not skips_steps or (step + index) % 4 != 0 for index in range(3)])
        for index in is_finite.nonzero()[:, 0]:
            rows[index].grad = gradient[index].clone()
            references[index].step()
        gradient[~is_finite] = math.nan
        adam.step(gradient, rates, is_finite[:, None] if skips_steps else None)
        assert_close(parameters, torch.stack(rows), atol=1e-5, rtol=0)


def test_each_loss_scale_follows_the_rule_of_torch_grad_scaler(monkeypatch):
    monkeypatch.setattr(optimizer, "SCALE_GROWTH_INTERVAL", 3)
    scaler, generator = LossScaler(3, torch.device("cpu")), np.random.default_rng(0)
    references = [torch.amp.GradScaler("cpu", optimizer.INITIAL_LOSS_SCALE, growth_interval=3) for _ in range(3)]
    for _ in range(30):
        values = torch.tensor(generator.choice([2.0, math.inf, math.nan], (3, 1), p=[0.8, 0.1, 0.1])).float()
        for reference, value in zip(references, values, strict=True):
            parameter = torch.ones(1, requires_grad=True)
            reference.scale(parameter * value).backward()
            reference.step(torch.optim.SGD([parameter]))
            reference.update()
        gradient = values * scaler.scales_K1
        assert torch.equal(scaler.unscale(gradient), values.isfinite())
        assert_close(gradient, values, equal_nan=True)
        assert scaler.scales_K1[:, 0].tolist() == [reference.get_scale() for reference in references]


def test_the_noam_factor_rises_linearly_and_decays_with_the_square_root():
    assert compute_noam_factor(np.array([1, 2, 4, 16, 64]), np.array(4.0)).tolist() == [0.25, 0.5, 1, 0.5, 0.25]
