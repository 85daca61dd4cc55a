"""What only a real GPU can show. The reference is the CPU, or the same run alone."""

import gc

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from mmt_ray.data.dataset import load_dataset
from mmt_ray.experiment import load_experiment, with_settings
from mmt_ray.training import network
from mmt_ray.training.device import disable_cudnn
from mmt_ray.training.gpu_driver import find_driver_error, get_gpu_memory_sizes
from mmt_ray.training.network_trainer import NetworkTrainer
from mmt_ray.training.probe import measure_gpu_memory
from mmt_ray.training.runs import run_epochs
from tests.builders import EXPERIMENT, staged_table, write_experiment
from tests.stream_builders import write_cases, write_forecast
from tests.training.support import METHODS, build_test_trainer, predict_validation, train_to_end

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")

BATCHABLE = ["table", "many categories", "media", "omninet"]
BUILT_IN = [*BATCHABLE, "forecast", "eflstm", "mfn", "grud", "mfn_grud", "cmfn"]
CUSTOM = {"custom": "tests.training.test_own_network:Net", "custom rnn": "tests.training.test_own_network:Recurrent"}
RUN_SETTINGS = [
    {"train.learning_rate": 0.001, "model.dropout": 0.1},
    {"train.learning_rate": 0.003, "mmcl.lambda0": 1, "train.seed": 1},
    {"train.learning_rate": 0.002, "mmcl.alpha": 0.5, "train.seed": 2, "model.dropout": 0.2},
]


@pytest.fixture(scope="module")
def build_trainer(request, tmp_path_factory):
    """Builds trainers on the GPU for one kind of data and network, with one run for each dict of settings."""
    name, directory = request.param, tmp_path_factory.mktemp("case")
    if name == "media":
        from tests.media import write_example

        path = write_example(directory, request.getfixturevalue("backbones"))
    elif name == "many categories":
        table = staged_table(6000).assign(ward=lambda table: (table.index % 301).map("ward {}".format))
        path = write_experiment(directory, {"train.batch_size": 1200}, table)
    elif name in ("table", "custom"):
        path = write_experiment(directory, {"model": {"name": CUSTOM[name]}} if name in CUSTOM else {})
    elif name == "forecast":
        path = write_forecast(directory)
    else:
        model = EXPERIMENT["model"] if name == "omninet" else {}
        path = write_cases(directory, {"model": model | {"name": CUSTOM.get(name, name)}})
    experiment = load_experiment(path, {"train.device": "cuda", "train.epochs": 3, "mmcl.passes": 2})
    data = load_dataset(experiment.data).training
    return lambda *runs: NetworkTrainer([with_settings(experiment, settings) for settings in runs], data)


def parametrize_cases(names):
    return pytest.mark.parametrize("build_trainer", names, indirect=True)


def compute_first_gradient(trainer):
    trainer.stack.module.eval()
    batches = next(trainer.sampler.sample_epoch(0))
    rows, weights = torch.tensor(batches.rows_SKB[0]), torch.tensor(batches.row_weights_SB[0]).float()
    offsets = trainer._draw_dropout_offsets(batches)[0]
    return trainer._compute_gradient(None, rows.to(trainer.device), weights.to(trainer.device), offsets)[1]


def get_losses(trainer):
    """Train to the end, and return the losses (run, epoch)."""
    epochs = run_epochs(trainer, trainer.experiments[0].train.epochs)
    return np.array([[result.loss for result in outcomes.values()] for outcomes in epochs]).T


def release_memory():
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


def test_the_driver_is_usable_and_reports_the_memory_that_torch_sees():
    assert find_driver_error() is None
    assert get_gpu_memory_sizes()[0] == pytest.approx(torch.cuda.get_device_properties(0).total_memory, rel=0.05)


@parametrize_cases([*BUILT_IN, *CUSTOM])
def test_the_gradient_and_the_fisher_information_equal_the_cpus(build_trainer):
    @disable_cudnn()
    def compute_both(device):
        trainer = build_trainer({"train.device": device, "train.precision": "fp32"})
        return compute_first_gradient(trainer), trainer._compute_fisher(np.arange(16)[None], len(trainer.inputs) - 1)

    for on_gpu, on_cpu in zip(compute_both("cuda"), compute_both("cpu"), strict=True):
        assert (on_gpu.cpu() - on_cpu).norm() < 2e-3 * on_cpu.norm()


@parametrize_cases(BATCHABLE)
@pytest.mark.parametrize(("method", "precision"), [("mwo", "fp32"), ("mmcl", "fp32"), ("baseline", "fp16")])
def test_a_run_in_a_group_equals_the_same_run_alone(build_trainer, method, precision):
    runs = [settings | {"method": method, "train.precision": precision} for settings in RUN_SETTINGS]
    alone = np.concatenate([get_losses(build_trainer(settings)) for settings in runs])
    np.testing.assert_allclose(get_losses(build_trainer(*runs)), alone, rtol=0.01 if precision == "fp32" else 0.03)


@parametrize_cases(BUILT_IN)
@pytest.mark.parametrize(("method", "precision"), [("mwo", "fp32"), ("baseline", "bf16"), ("mmcl", "fp16")])
def test_pauses_change_nothing(build_trainer, method, precision):
    if precision == "bf16" and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this GPU has no bf16")
    settings = {"method": method, "train.precision": precision, "model.dropout": 0.1}
    uninterrupted = build_trainer(settings)
    checkpoint = uninterrupted.save_checkpoint(0)
    for expected in train_to_end(uninterrupted):
        resumed = build_trainer(settings)
        resumed.load_checkpoint(0, checkpoint)
        assert resumed.train_epoch() == [expected]
        checkpoint = resumed.save_checkpoint(0)
    assert torch.equal(resumed.parameters_KP, uninterrupted.parameters_KP)


@parametrize_cases(["media", "forecast"])
def test_data_that_is_too_large_for_the_gpu_is_read_by_batch_and_gives_the_same_gradient(build_trainer, monkeypatch):
    resident = build_trainer({"train.precision": "fp32"})
    monkeypatch.setattr(network, "RESIDENT_VALUES", 0)
    on_demand = build_trainer({"train.precision": "fp32"})
    assert [isinstance(each.inputs[-1].values[0], torch.Tensor) for each in (resident, on_demand)] == [True, False]
    assert_close(compute_first_gradient(on_demand), compute_first_gradient(resident), atol=1e-5, rtol=1e-3)


@parametrize_cases(CUSTOM)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.filterwarnings("error:RNN module")
def test_a_custom_network_learns(build_trainer, method):
    settings = {"method": method, "reward.metric": "auroc", "train.learning_rate": 0.05, "train.epochs": 6}
    assert [*train_to_end(build_trainer(settings))[-1].best.metrics.values()][-1] > 0.8


@pytest.mark.parametrize("method", METHODS)
def test_fp16_learns_and_predicts_the_same_on_the_cpu(method):
    settings = {"method": method, "train.device": "cuda", "train.precision": "fp16", "reward.metric": "auroc"}
    trainer = build_test_trainer(settings)
    assert train_to_end(trainer)[-1].best.metrics["scan"] > 0.8
    np.testing.assert_allclose(predict_validation(trainer), trainer.predict_validation()[0], atol=1e-4)


@parametrize_cases(["table"])
def test_trainers_that_end_neither_disturb_a_live_one_nor_keep_memory(build_trainer):
    expected, first, live = train_to_end(build_trainer({})), build_trainer({}), build_trainer({})
    train_to_end(first)
    epochs, reserved_bytes = live.train_epoch(), []
    del first
    for _ in range(6):
        train_to_end(build_trainer({}))
        release_memory()
        reserved_bytes.append(torch.cuda.memory_reserved())
    assert epochs + train_to_end(live) == expected
    assert reserved_bytes[-1] <= reserved_bytes[1]


def test_a_real_out_of_memory_error_is_retried_in_micro_batches():
    settings = {"train.device": "cuda", "train.precision": "fp32", "train.batch_size": 12_000}
    settings |= {"model.feed_forward": 8192, "train.learning_rate": 1e-4}  # a hidden layer's activations take 1.2 GB
    trainer = build_test_trainer(settings, staged_table(20_000))
    expected, trainer = get_losses(trainer), NetworkTrainer(trainer.experiments, trainer.data)
    release_memory()
    allowed_bytes = torch.cuda.memory_reserved() + 2**29
    torch.cuda.set_per_process_memory_fraction(allowed_bytes / torch.cuda.get_device_properties(0).total_memory)
    try:
        losses = get_losses(trainer)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert trainer.micro_batch_size < 12_000
    np.testing.assert_allclose(losses, expected, rtol=1e-3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("run_count", [1, 16])
def test_the_measured_memory_with_its_headroom_holds_a_whole_training(method, run_count):
    trainer = build_test_trainer({"train.device": "cuda", "method": method, "model.width": 64}, staged_table(30_000))
    [experiment], data = trainer.experiments, trainer.data
    del trainer
    release_memory()
    measured_count, peak_bytes = measure_gpu_memory(experiment, data, run_count)
    release_memory()
    get_losses(NetworkTrainer([experiment] * run_count, data))
    assert measured_count == run_count
    assert torch.cuda.max_memory_reserved() / 1.25 < peak_bytes
