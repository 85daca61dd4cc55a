import numpy as np
import pytest
import torch
from torch.testing import assert_close

from mmt_ray.data.dataset import load_dataset
from mmt_ray.data.target import Target
from mmt_ray.errors import DivergenceError
from mmt_ray.experiment import load_experiment
from mmt_ray.experiment.reward import RewardSettings
from mmt_ray.training.model_files import to_files
from mmt_ray.training.network import SampleLoss, infer
from mmt_ray.training.network_trainer import NetworkTrainer
from mmt_ray.training.objectives import Baseline
from mmt_ray.training.optimizer import BatchedAdam
from mmt_ray.training.reward import Reward
from tests.builders import EXPERIMENT, staged_table
from tests.stream_builders import write_cases
from tests.training import naive
from tests.training.support import (
    BINARY,
    METHODS,
    build_test_trainer,
    copy_current_network,
    data_of,
    predict_validation,
    split_of,
    train_to_end,
)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_learns_the_label_and_later_steps_know_more(method):
    settings = {"method": method, "reward.metric": "auroc", "train.epochs": 6, "train.batch_size": 64}
    metrics = train_to_end(build_test_trainer(settings, staged_table(800)))[-1].best.metrics
    assert 0.65 < metrics["intake"] < metrics["labs"] < metrics["scan"]
    assert metrics["scan"] > 0.88


@pytest.mark.parametrize("method", ["baseline", "mmcl"])
def test_omninet_learns_from_streams(tmp_path, method):
    settings = {"method": method, "reward.metric": "auroc", "mmcl.passes": 1}
    settings |= {"train.epochs": 6, "model": EXPERIMENT["model"] | {"name": "omninet"}}
    experiment = load_experiment(write_cases(tmp_path, settings))
    trainer = NetworkTrainer([experiment], load_dataset(experiment.data).training)
    assert list(train_to_end(trainer)[-1].best.metrics.values())[-1] > 0.85


def test_a_whole_run_equals_adam_and_noam_on_the_weighted_loss_written_out():
    trainer = build_test_trainer({"mwo.weights": {"intake": 3, "labs": 2, "scan": 1}, "train.epochs": 2})

    def loss_of(network, batch):
        return sum(w * naive.losses(network, trainer, batch.rows, t).mean() for t, w in enumerate([3, 2, 1])) / 6

    expected = naive.train(trainer, loss_of)
    train_to_end(trainer)
    assert_close(copy_current_network(trainer)(trainer.val_inputs), expected(trainer.val_inputs), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("method", "precision"), [*((method, "fp32") for method in METHODS), ("mmcl", "fp16"), ("mwo", "bf16")]
)
def test_a_training_that_is_paused_after_every_epoch_equals_an_unbroken_one(method, precision):
    # With 4 epochs and 2 passes, MMCL pauses in the middle of groups as well as between them.
    settings = {"method": method, "train.precision": precision, "train.epochs": 4, "mmcl.passes": 2}
    unbroken = build_test_trainer(
        settings | {"model.dropout": 0.1, "train.batch_size": 80, "mwo.weights": {"labs": 0.3}}
    )
    checkpoint, epochs = unbroken.save_checkpoint(0), []
    for _ in range(4):
        resumed = NetworkTrainer([unbroken.experiments[0]], unbroken.data)
        resumed.load_checkpoint(0, checkpoint)
        epochs += resumed.train_epoch()
        checkpoint = resumed.save_checkpoint(0)
    assert epochs == train_to_end(unbroken)
    assert checkpoint == unbroken.save_checkpoint(0)
    assert to_files(resumed.get_predictor(0)) == to_files(unbroken.get_predictor(0))


def test_the_seed_alone_decides_a_training_and_the_callers_state_is_left_alone():
    def weights(seed, callers_seed):
        torch.set_num_threads(2)
        state = torch.manual_seed(callers_seed).get_state()
        trainer = build_test_trainer({"train.seed": seed, "model.dropout": 0.2, "train.epochs": 1})
        train_to_end(trainer)
        assert torch.equal(torch.get_rng_state(), state)
        assert torch.get_num_threads() == 2
        return trainer.parameters_KP

    assert torch.equal(weights(0, 1), weights(0, 2))
    assert not torch.equal(weights(0, 1), weights(1, 1))


def test_the_predictor_has_the_weights_of_the_best_validation_and_not_the_last():
    table = staged_table()
    table.loc[table.split == "val", "cost"] = 2000 - table.cost  # the more it learns, the worse it validates
    trainer = build_test_trainer({"data.label": "cost"}, table)
    epochs = train_to_end(trainer)
    rewards = [epoch.validations[0].reward for epoch in epochs]
    assert epochs[-1].best.reward == max(rewards) > rewards[-1]
    assert trainer.reward(predict_validation(trainer), trainer.data.val) == epochs[-1].best


@pytest.mark.parametrize(("averaging", "spans"), [(0, [1] * 8), (0.25, [1, 1, 1, 4 / 3, 5 / 3, 2, 2, 2])])
def test_the_weights_that_are_validated_are_a_moving_average(monkeypatch, averaging, spans):
    trainer, average = build_test_trainer({"train.averaging": averaging, "train.batch_size": 32, "train.epochs": 1}), 0
    thetas, step = [], BatchedAdam.step
    monkeypatch.setattr(
        BatchedAdam, "step", lambda *args: (step(*args), thetas.append(trainer.parameters_KP[0].clone()))
    )
    train_to_end(trainer)
    for theta, span in zip(thetas, spans, strict=True):
        average = average + (theta - average) / span
    assert_close(naive.vector(trainer.get_predictor(0).network.parameters()), average)


@pytest.mark.parametrize("method", METHODS)
def test_what_a_case_holds_after_its_last_step_is_not_trained_on(method):
    table = staged_table().assign(reached=np.resize([2, 1], 400))
    spoiled = table.assign(size=table["size"].where(table.reached == 2, 1e6))
    settings = {"method": method, "data.last_step": "reached", "train.epochs": 1, "mmcl.passes": 1}
    assert train_to_end(build_test_trainer(settings, table)) == train_to_end(build_test_trainer(settings, spoiled))


def test_members_differ_and_their_probabilities_are_averaged():
    trainer = build_test_trainer({"model.members": 2, "method": "mmcl", "mmcl.passes": 1, "train.epochs": 1})
    train_to_end(trainer)
    first, second = (member(trainer.val_inputs).softmax(-1) for member in trainer.get_predictor(0).network.networks)
    assert not torch.allclose(first, second, atol=0.01)
    np.testing.assert_allclose(predict_validation(trainer), (first + second).detach() / 2, atol=1e-6)


def test_predicting_in_parts_changes_nothing():
    trainer = build_test_trainer()
    whole, parts = (infer(trainer.network, trainer.val_inputs, BINARY, rows) for rows in (512, 7))
    np.testing.assert_allclose(parts, whole, atol=1e-6)


@pytest.mark.parametrize(("metric", "losses"), [("mae", [2, 1]), ("mse", [4, 1]), ("r", [4, 1])])
def test_a_number_is_trained_in_standard_units_on_the_error_that_suits_the_metric(metric, losses):
    loss = SampleLoss(Target(mean=100, scale=10), metric)
    labels = loss.labels(np.array([120.0]), torch.device("cpu"))
    assert loss(torch.tensor([0.0, 3.0]).view(1, 1, 2, 1), labels).tolist() == [losses]


def test_arrays_that_are_read_only_as_in_the_object_store_can_be_trained_on():
    trainer = build_test_trainer({"train.epochs": 1})
    for arrival in [*trainer.data.train.arrivals, *trainer.data.val.arrivals]:
        for array in (*arrival.values, arrival.frames):
            array.flags.writeable = False
    assert train_to_end(NetworkTrainer([trainer.experiments[0]], trainer.data)) == train_to_end(trainer)


def test_a_training_that_diverges_says_so_and_names_the_cure():
    with pytest.raises(DivergenceError, match=r"Lower train\.learning_rate"):
        train_to_end(build_test_trainer({"train.learning_rate": 1e30}))


def test_a_rare_class_weighs_as_much_as_a_common_one_for_balanced_accuracy():
    data = data_of(split_of(["1"] * 4, labels=[0, 0, 0, 1]))
    for metric, expected in (("accuracy", [1, 1, 1, 1]), ("balanced_accuracy", [2 / 3, 2 / 3, 2 / 3, 2])):
        objective = Baseline(None, data, Reward(RewardSettings(metric=metric), data))
        assert objective.get_sample_weights()[0, :, 0] == pytest.approx(expected)
