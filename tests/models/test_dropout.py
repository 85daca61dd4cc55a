import numpy as np
import pytest
import torch
from torch.testing import assert_close

from mmt_ray.experiment import with_settings
from mmt_ray.models.dropout import OFFSET_COUNT, apply_dropout, enable_dropout
from mmt_ray.training.network_trainer import NetworkTrainer
from tests.training.support import build_test_trainer, load_test_case


def draw_offsets(count):
    return torch.randint(OFFSET_COUNT, (count,), generator=torch.Generator().manual_seed(0))


def draw_masks(offsets, shape, rate=0.5, layer_count=1):
    """Return the outputs (layer, instance, *shape) for inputs of 1."""
    with enable_dropout(offsets, torch.tensor(rate)):
        return torch.stack([apply_dropout(torch.ones(len(offsets), *shape)) for _ in range(layer_count)])


def assert_rows_uncorrelated(masks):
    """Allow 5 standard errors."""
    rows = masks.flatten(1).numpy()
    assert np.abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 5 / rows.shape[1] ** 0.5


@pytest.mark.parametrize("rate", [0.0, 0.1, 0.5, 0.9])
def test_elements_are_dropped_at_the_rate_and_the_mean_is_kept(rate):
    masks = draw_masks(draw_offsets(500), (4, 64), rate)
    assert masks.unique().tolist() == pytest.approx([0, 1 / (1 - rate)] if rate else [1])
    assert (masks == 0).float().mean().item() == pytest.approx(rate, abs=0.005)
    assert masks.mean().item() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("axis", range(4), ids=["layer", "instance", "token", "channel"])
def test_masks_are_uncorrelated_along_each_axis(axis):
    assert_rows_uncorrelated(draw_masks(draw_offsets(32), (8, 32), layer_count=12).movedim(axis, 0))


def test_the_masks_of_different_steps_members_epochs_and_seeds_are_uncorrelated():
    experiment, data = load_test_case({"model.members": 2, "model.dropout": 0.5, "train.batch_size": 60})
    trainer = NetworkTrainer([with_settings(experiment, {"train.seed": seed}) for seed in (0, 1)], data)
    offsets = torch.cat([trainer._draw_dropout_offsets(*trainer.sampler.sample_epoch(epoch)) for epoch in range(2)])
    assert offsets.shape == (8, 4, 60)
    assert_rows_uncorrelated(torch.cat([draw_masks(batch, (64,)) for batch in offsets.flatten(0, 1)]))


def test_the_mask_of_an_instance_does_not_depend_on_its_batch():
    offsets = draw_offsets(10)
    parts = [draw_masks(part, (3, 8), layer_count=2) for part in offsets.split(4)]
    assert torch.equal(torch.cat(parts, 1), draw_masks(offsets, (3, 8), layer_count=2))


def test_a_fixed_rate_replaces_the_rate_of_the_run():
    with enable_dropout(draw_offsets(500), None):
        assert apply_dropout(torch.ones(500, 64)).all()
        assert (apply_dropout(torch.ones(500, 64), 0.25) == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)


def test_there_is_no_dropout_outside_a_training_step():
    x = torch.ones(4, 8)
    with enable_dropout(draw_offsets(4), torch.tensor(0.5)):
        pass
    assert apply_dropout(x, 0.5) is x


@pytest.mark.parametrize("member_count", [1, 2])
def test_the_dropout_rate_changes_training_but_not_evaluation(member_count):
    plain, dropped = (build_test_trainer({"model.dropout": rate, "model.members": member_count}) for rate in (0, 0.5))
    assert_close(dropped.predict_validation(), plain.predict_validation(), atol=0, rtol=0)
    assert dropped.train_epoch()[0].loss > plain.train_epoch()[0].loss
