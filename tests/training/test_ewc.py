import itertools

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from mmt_ray.experiment import with_settings
from mmt_ray.experiment.training import MmclSettings
from mmt_ray.training.ewc import FISHER_TOTAL, Mmcl
from mmt_ray.training.fisher import compute_fisher
from mmt_ray.training.optimizer import BatchedAdam
from mmt_ray.training.schedule import strength
from mmt_ray.training.stack import NetworkStack
from tests.builders import staged_table
from tests.training import naive
from tests.training.support import build_test_trainer, copy_current_network, data_of, split_of, train_to_end


def build_mmcl_trainer(settings=None, table=None):
    return build_test_trainer({"method": "mmcl"} | (settings or {}), table)


def printed_lambda(old, current, pass_):
    return 10 * 0.7**old / (0.7**current * 0.5**pass_)


def test_lambda_has_the_worked_values():
    assert strength(MmclSettings(), 0, 1, 0) == pytest.approx(14.2857, abs=1e-4)
    every = itertools.product(range(4), range(4), range(3))
    assert max(strength(MmclSettings(), *indices) for indices in every) == pytest.approx(116.618, abs=1e-3)
    assert strength(MmclSettings(alpha=0.6, beta=0.8, gamma=0.5), 2, 1, 1) == pytest.approx(9.0)


@pytest.mark.parametrize("settings", [{"schedule": "constant"}, {"alpha": 1, "beta": 1, "gamma": 1}])
def test_option_one_and_factors_of_one_keep_lambda_at_lambda0(settings):
    assert {strength(MmclSettings(lambda0=7, **settings), old, 3, p) for old in range(3) for p in range(3)} == {7}


def test_lambda_is_zero_for_the_group_in_training_and_without_ewc():
    assert strength(MmclSettings(), 2, 2, 1) == 0
    assert strength(MmclSettings(lambda0=0), 0, 59, 999) == 0


def test_lambda_is_capped_even_where_the_formula_would_overflow():
    assert strength(MmclSettings(), 0, 6, 2) == 300
    assert strength(MmclSettings(max_lambda=12), 0, 1, 0) == 12
    assert strength(MmclSettings(beta=1e-9, gamma=1e-9), 0, 59, 999) == 300


@pytest.mark.parametrize(("step", "chunk_size"), [(0, 512), (2, 512), (2, 3)])
def test_fisher_is_the_mean_of_squared_gradients_of_single_samples(step, chunk_size):
    trainer = build_mmcl_trainer()
    stack, rows = NetworkStack(trainer.network, trainer.parameters_KP), torch.arange(10)[None]
    (fisher,) = compute_fisher(stack, trainer.loss, trainer.inputs, trainer.labels, rows, step, chunk_size)
    assert_close(fisher, naive.fisher(trainer.network, trainer, range(10), step), atol=1e-7, rtol=1e-4)


@pytest.mark.parametrize(("window", "reach"), [(None, 3), (9, 3), (2, 2), (1, 1), (0, 0)])
def test_the_collapsed_penalty_has_the_gradient_of_the_sum_over_the_anchors_in_the_window(window, reach):
    experiment = with_settings(build_mmcl_trainer().experiments[0], {"mmcl.window": window})
    objective, anchors = Mmcl([experiment], data_of(split_of(["1111"] * 2)), None), []
    torch.manual_seed(0)
    for phase, (pass_, current) in enumerate(itertools.product(range(3), range(4))):
        theta, gradient = torch.randn(1, 5).double().requires_grad_(), torch.ones(1, 5).double()
        loss = theta.sum()
        for old, fisher, anchor in anchors[::-1][:reach]:
            loss = loss + printed_lambda(old, current, pass_) * (fisher * (theta - anchor) ** 2).sum()
        objective.add_penalty_gradient(phase, theta.detach(), gradient)
        assert_close(gradient, torch.autograd.grad(loss, theta)[0])

        fisher = torch.rand(1, 5, dtype=torch.double) * torch.arange(5)  # no group has a hold on the first weight
        objective.end_phase(phase, theta.detach(), lambda rows, step, fisher=fisher: fisher)
        anchors.append((current, FISHER_TOTAL * fisher / fisher.sum(), theta.detach()))


def test_a_fisher_of_zero_holds_nothing_back():
    objective, gradient = build_mmcl_trainer().objective, torch.ones(1, 3)
    objective.end_phase(0, torch.zeros(1, 3), lambda rows, step: torch.zeros(1, 3))
    objective.add_penalty_gradient(1, torch.ones(1, 3), gradient)
    assert gradient.tolist() == [[1, 1, 1]]


def test_a_whole_run_equals_algorithm_one_written_out():
    settings = {"mmcl.passes": 2, "train.epochs": 2, "train.batch_size": 6, "mmcl.fisher_samples": 99}
    trainer, anchors = build_mmcl_trainer(settings | {"train.learning_rate": 0.003}, staged_table(30)), {}

    def loss_of(network, batch):
        pass_, current = divmod(batch.phase_index, 3)
        theta = naive.vector(network.parameters())
        return naive.losses(network, trainer, batch.rows, current).mean() + sum(
            printed_lambda(old, current, pass_) * (fisher * (theta - anchor) ** 2).sum()
            for old, (fisher, anchor) in anchors.items()
            if old != current
        )

    def keep_anchor(network, phase):
        fisher = naive.fisher(network, trainer, range(18), phase % 3)
        anchors[phase % 3] = (FISHER_TOTAL * fisher / fisher.sum(), naive.vector(network.parameters()).detach())

    expected = naive.train(trainer, loss_of, keep_anchor)
    train_to_end(trainer)
    assert_close(copy_current_network(trainer)(trainer.val_inputs), expected(trainer.val_inputs), atol=1e-3, rtol=0)


def test_the_default_penalty_keeps_the_first_steps_answers_while_later_steps_are_learned():
    def drift_and_gain(lambda0):
        trainer = build_mmcl_trainer({"mmcl.lambda0": lambda0, "mmcl.passes": 1, "mmcl.fisher_samples": 128})
        answers, last_losses = [], []
        for _ in range(3):  # an epoch is one group here
            trainer.train_epoch()
            network = copy_current_network(trainer)
            answers.append(network(trainer.inputs, 0).softmax(-1))
            last_losses.append(naive.losses(network, trainer, np.arange(240), 2).mean())
        return (answers[-1] - answers[0]).abs().mean(), last_losses[0] - last_losses[-1]

    (free_drift, free_gain), (drift, gain) = drift_and_gain(0), drift_and_gain(10)
    assert drift < free_drift / 3
    assert gain > free_gain / 3 > 0


@pytest.mark.parametrize(("restore", "counts"), [(True, range(1, 19)), (False, [1, 2] * 9)])
def test_each_group_has_a_fresh_adam_while_the_noam_count_carries_on(monkeypatch, restore, counts):
    steps, step = [], BatchedAdam.step

    def record_step(self, gradient, learning_rates, is_finite):
        step(self, gradient, learning_rates, is_finite)
        steps.append((learning_rates.item(), self.state["count"].item()))

    monkeypatch.setattr(BatchedAdam, "step", record_step)
    train_to_end(build_mmcl_trainer({"train.batch_size": 120, "train.warmup": 0.5, "mmcl.restore_rate": restore}))
    rates, adam_counts = zip(*steps, strict=True)
    assert rates == pytest.approx([0.01 * min(count / 9, 3 / count**0.5) for count in counts])
    assert list(adam_counts) == [1, 2] * 9


def test_the_passes_draw_as_many_samples_as_the_baseline_and_validate_after_each_group():
    table = staged_table().assign(reached=np.resize([2, 1, 0, 2], 400))
    trainer = build_mmcl_trainer({"data.last_step": "reached", "train.epochs": 4, "mmcl.passes": 2}, table)
    phases = [(phase.step, len(phase.rows), phase.sample_count) for phase in trainer.sampler.phases]
    assert phases == [(0, 240, 480), (1, 180, 360), (2, 120, 240)] * 2
    assert sum(len(epoch.validations) for epoch in train_to_end(trainer)) == 6


def test_fisher_is_taken_on_a_capped_sample_of_the_group():
    table, asked = staged_table().assign(reached=np.resize([2, 0], 400)), []
    trainer = build_mmcl_trainer({"data.last_step": "reached", "mmcl.fisher_samples": 20}, table)
    trainer.objective.end_phase(1, torch.zeros(1, 1), lambda *request: asked.append(request) or torch.ones(1, 1))
    [((rows,), step)] = asked
    assert (len(set(rows)), step) == (20, 1)
    assert (trainer.data.train.last_step[rows] == 2).all()
