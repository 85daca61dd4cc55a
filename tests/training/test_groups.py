"""K runs that train as one model: each equals the same run alone, and their number adds no operators."""

import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from mmt_ray.data.dataset import load_dataset
from mmt_ray.errors import DivergenceError
from mmt_ray.experiment import load_experiment, with_settings
from mmt_ray.models.inputs import take
from mmt_ray.training.fisher import compute_fisher
from mmt_ray.training.network_trainer import NetworkTrainer
from mmt_ray.training.optimizer import INITIAL_LOSS_SCALE
from mmt_ray.training.protocols import EpochResult, RunFailure
from mmt_ray.training.runs import run_epochs
from mmt_ray.training.stack import NetworkStack
from tests.builders import EXPERIMENT, staged_table
from tests.media import write_example
from tests.stream_builders import write_cases, write_forecast
from tests.training import naive
from tests.training.support import METHODS, copy_current_network, load_test_case

# 240 rows make batches of 35 and 34, so some are padded. MMCL's epochs end inside phases as well as between them.
STATIC_SETTINGS = {"train.epochs": 4, "train.batch_size": 36, "mmcl.passes": 2, "mmcl.fisher_samples": 8}
RUN_SETTINGS = [
    {"train.learning_rate": 0.003, "model.dropout": 0.0, "mmcl.lambda0": 0},
    {"train.learning_rate": 0.005, "model.dropout": 0.2, "mmcl.lambda0": 3, "mmcl.alpha": 0.5, "train.warmup": 0.3},
    {"train.learning_rate": 0.002, "model.dropout": 0.1, "mmcl.beta": 0.9, "mmcl.gamma": 0.8, "train.averaging": 0},
]
SEEDS = [4, 5, 4]


def build_experiments(experiment, data, seeds=SEEDS):
    """Return one experiment for each seed. They differ in every kind of per-run key."""
    experiments = []
    for index, seed in enumerate(seeds):
        weights = {data.schema.steps[0]: 0.2 + index} if experiment.method == "mwo" else {}
        settings = RUN_SETTINGS[index % len(RUN_SETTINGS)] | {"train.seed": seed, "mwo.weights": weights}
        experiments.append(with_settings(experiment, settings))
    return experiments


def train_group(experiments, data):
    """Return the trainer after its last epoch, and the losses (epoch, run)."""
    trainer = NetworkTrainer(experiments, data)
    return trainer, np.array([[run.loss for run in trainer.train_epoch()] for _ in range(experiments[0].train.epochs)])


def predict_with_current_parameters(trainer, index):
    """The best epoch can change with rounding where two rewards tie, but the last parameters cannot."""
    with torch.no_grad():
        return copy_current_network(trainer, index)(take(trainer.val_inputs, slice(None)))


def assert_runs_equal_single_runs(experiments, data, tolerance=1e-4):
    group, group_losses = train_group(experiments, data)
    for index, experiment in enumerate(experiments):
        single, single_losses = train_group([experiment], data)
        np.testing.assert_allclose(group_losses[:, index], single_losses[:, 0], atol=tolerance)
        actual, expected = predict_with_current_parameters(group, index), predict_with_current_parameters(single, 0)
        assert (actual - expected).abs().mean() < tolerance
        if group.dtype == torch.float32:
            assert group.best_scores[index].reward == pytest.approx(single.best_scores[0].reward, abs=tolerance)
            expected = single.get_predictor(0).predict(data.val.arrivals)
            np.testing.assert_allclose(group.predict_validation()[index], expected, atol=10 * tolerance, rtol=tolerance)
    assert np.ptp(group_losses[-1]) > tolerance


@pytest.mark.parametrize(("seeds", "member_count"), [([4, 4, 4], 1), (SEEDS, 1), ([4, 4, 4], 2), (SEEDS, 2)])
@pytest.mark.parametrize("method", METHODS)
def test_a_run_in_a_group_equals_the_same_run_alone(method, seeds, member_count):
    experiment, data = load_test_case(STATIC_SETTINGS | {"method": method, "model.members": member_count})
    assert_runs_equal_single_runs(build_experiments(experiment, data, seeds), data)


@pytest.mark.parametrize(("precision", "tolerance"), [("bf16", 0.02), ("fp16", 0.005)])
@pytest.mark.parametrize("method", METHODS)
def test_a_run_in_a_group_equals_the_same_run_alone_in_half_precision(method, precision, tolerance):
    settings = {"method": method, "train.precision": precision, "train.epochs": 2, "mmcl.passes": 1}
    experiment, data = load_test_case(STATIC_SETTINGS | settings)
    assert_runs_equal_single_runs(build_experiments(experiment, data), data, tolerance)


@pytest.mark.parametrize(
    "settings", [{"model.summed_query": False}, {"data.label": "severity"}, {"data.label": "cost"}], ids=str
)
def test_a_run_with_a_shared_query_or_another_target_equals_the_same_run_alone(settings):
    experiment, data = load_test_case(STATIC_SETTINGS | settings | {"train.epochs": 2})
    assert_runs_equal_single_runs(build_experiments(experiment, data), data)


@pytest.fixture(scope="module")
def media_path(tmp_path_factory, backbones):
    return write_example(tmp_path_factory.mktemp("media"), backbones, cases=60)


@pytest.mark.parametrize(("method", "seeds"), [("baseline", [4, 4]), ("mwo", [4, 5]), ("mmcl", [4, 5])])
def test_a_run_on_media_equals_the_same_run_alone(media_path, method, seeds):
    settings = {"method": method, "train.epochs": 2, "train.batch_size": 16, "mmcl.passes": 1}
    settings |= {"train.device": "cpu", "train.precision": "fp32"}
    experiment = load_experiment(media_path, STATIC_SETTINGS | settings)
    data = load_dataset(experiment.data).training
    assert any(len(set(arrival.frames)) > 2 for arrival in data.train.arrivals)
    assert any(getattr(module, "dropout_rate", 0) for module in NetworkTrainer([experiment], data).network.modules())
    assert_runs_equal_single_runs(build_experiments(experiment, data, seeds), data)


@pytest.mark.parametrize(
    ("write", "method"), [*((write_cases, method) for method in METHODS), (write_forecast, "baseline")]
)
def test_a_run_on_streams_equals_the_same_run_alone(tmp_path, write, method):
    settings = {"method": method, "model": EXPERIMENT["model"] | {"name": "omninet"}, "train.precision": "fp32"}
    experiment = load_experiment(write(tmp_path, STATIC_SETTINGS | settings | {"train.epochs": 2}))
    data = load_dataset(experiment.data).training
    assert_runs_equal_single_runs(build_experiments(experiment, data), data)


@pytest.mark.parametrize("method", METHODS)
def test_a_run_that_is_regrouped_after_every_epoch_equals_the_same_run_alone(method):
    experiment, data = load_test_case(STATIC_SETTINGS | {"method": method})
    experiments, checkpoints, trainers = build_experiments(experiment, data), {}, {}
    for groups in ([[0], [2, 1]], [[1, 0, 2]], [[2, 0], [1]], [[0, 1], [2]]):
        for run_indices in groups:
            trainer = NetworkTrainer([experiments[run_index] for run_index in run_indices], data)
            for index, run_index in enumerate(run_indices):
                if run_index in checkpoints:
                    trainer.load_checkpoint(index, checkpoints[run_index])
            trainer.train_epoch()
            for index, run_index in enumerate(run_indices):
                checkpoints[run_index], trainers[run_index] = trainer.save_checkpoint(index), (trainer, index)
    for run_index, (trainer, index) in trainers.items():
        single, _ = train_group([experiments[run_index]], data)
        assert trainer.epoch == 4
        assert trainer.best_scores[index].reward == pytest.approx(single.best_scores[0].reward)
        actual, expected = predict_with_current_parameters(trainer, index), predict_with_current_parameters(single, 0)
        assert_close(actual, expected, atol=1e-3, rtol=0)
        np.testing.assert_allclose(trainer.predict_validation()[index], single.predict_validation()[0], atol=1e-3)


class OperatorCounter(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.count += 1
        return operator(*args, **(kwargs or {}))


def count_operators(function, *args):
    with OperatorCounter() as counter:
        function(*args)
    return counter.count


def build_small_and_large_trainers(method):
    """Return trainers of 4 and 64 runs with different seeds. The 40 validation rows fit into one CPU batch."""
    experiment, data = load_test_case(STATIC_SETTINGS | {"method": method, "train.epochs": 6}, staged_table(200))
    return [NetworkTrainer(build_experiments(experiment, data, range(count)), data) for count in (4, 64)]


@pytest.mark.parametrize("method", METHODS)
def test_64_runs_issue_at_most_a_fifth_more_operators_than_4(method):
    counts = []
    for trainer in build_small_and_large_trainers(method):
        trainer.train_epoch()  # MMCL now has an anchor
        (batches,) = trainer.sampler.sample_epoch(1)
        steps, validation = count_operators(trainer._train_batches, batches), count_operators(trainer._validate)
        counts.append({"steps": steps, "validation": validation, "epoch": count_operators(trainer.train_epoch)})
    for name, count in counts[0].items():
        assert 50 < counts[1][name] <= 1.2 * count, name


@pytest.mark.parametrize("rows", [[[0, 1, 2, 3, 4]], [[0, 1, 2, 3, 4], [9, 8, 7, 6, 5], [20, 3, 40, 5, 60]]])
def test_the_fisher_estimate_of_a_group_is_each_runs_mean_of_squared_per_sample_gradients(rows):
    experiment, data = load_test_case({"method": "mmcl"})
    trainer = NetworkTrainer(build_experiments(experiment, data), data)
    trainer.train_epoch()
    stack = NetworkStack(trainer.network, trainer.parameters_KP)
    fisher = compute_fisher(stack, trainer.loss, trainer.inputs, trainer.labels, torch.tensor(rows), 2, 2)
    for index in range(3):
        expected = naive.fisher(copy_current_network(trainer, index), trainer, rows[index % len(rows)], 2)
        assert_close(fisher[index], expected, atol=1e-7, rtol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_a_run_that_diverges_fails_alone_and_does_not_change_the_others(method):
    experiment, data = load_test_case(STATIC_SETTINGS | {"method": method})
    first, second, third = build_experiments(experiment, data)
    expected, _ = train_group([first, second, third], data)
    trainer = NetworkTrainer([first, with_settings(second, {"train.learning_rate": 1e30}), third], data)
    failed_indices = set()
    epochs = list(run_epochs(trainer, 4, failed_indices))
    assert [list(outcomes) for outcomes in epochs] == [[0, 1, 2], [0, 2], [0, 2], [0, 2]]
    assert [type(outcome) for outcome in epochs[0].values()] == [EpochResult, RunFailure, EpochResult]
    assert isinstance(epochs[0][1].error, DivergenceError)
    assert failed_indices == {1}
    assert [trainer.save_checkpoint(i) for i in (0, 2)] == [expected.save_checkpoint(i) for i in (0, 2)]


def test_an_fp16_overflow_skips_the_step_and_halves_the_scale_of_that_run_only():
    experiment, data = load_test_case({"train.precision": "fp16", "train.batch_size": 240})
    trainer, expected = (NetworkTrainer(build_experiments(experiment, data), data) for _ in range(2))
    initial_parameters = trainer.parameters_KP.clone()
    trainer.stack.parameters[0].register_hook(lambda gradient: gradient.index_fill(0, torch.tensor([1]), math.inf))
    trainer.train_epoch()
    expected.train_epoch()
    assert torch.equal(trainer.parameters_KP[1], initial_parameters[1])
    assert torch.equal(trainer.parameters_KP[::2], expected.parameters_KP[::2])
    assert not torch.equal(trainer.parameters_KP[::2], initial_parameters[::2])
    assert (trainer.scaler.scales_K1[:, 0] / INITIAL_LOSS_SCALE).tolist() == [1, 0.5, 1]


def test_a_checkpoint_carries_the_loss_scale_into_another_group():
    experiment, data = load_test_case({"train.precision": "fp16"})
    source, target = NetworkTrainer([experiment] * 3, data), NetworkTrainer([experiment] * 2, data)
    source.scaler.scales_K1[2] = 8
    target.load_checkpoint(0, source.save_checkpoint(2))
    assert target.scaler.scales_K1[:, 0].tolist() == [8, INITIAL_LOSS_SCALE]


@pytest.mark.parametrize(("seeds", "summed_query"), [([4], True), (SEEDS, True), ([4], False)])
def test_micro_batches_do_not_change_the_dropout_masks(seeds, summed_query):
    settings = {"train.batch_size": 60, "model.members": 2, "model.dropout": 0.3, "model.summed_query": summed_query}
    experiment, data = load_test_case(settings)
    experiments = [with_settings(experiment, {"train.seed": seed}) for seed in seeds]
    whole, split = (NetworkTrainer(experiments, data) for _ in range(2))
    split.micro_batch_size = 25
    expected = [run.loss for run in whole.train_epoch()]
    assert [run.loss for run in split.train_epoch()] == pytest.approx(expected, abs=1e-5)
