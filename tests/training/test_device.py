import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from mmt_ray.errors import GpuMemoryError, InputError
from mmt_ray.models.inputs import take
from mmt_ray.training import device as devices
from mmt_ray.training.probe import measure_gpu_memory, train_briefly
from mmt_ray.training.runs import translate_gpu_errors
from tests.builders import staged_table
from tests.training.support import METHODS, build_test_trainer, predict_validation, train_to_end

CUDA = torch.device("cuda")


def pretend_capability(monkeypatch, capability):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)


def limit_memory(trainer, max_row_count):
    """Make training and validation run out of memory above `max_row_count`. Return the list of rejected sizes."""
    rejected_sizes = []

    def reject_large_batch(module, inputs):
        if (size := len(inputs[0][0].frames)) > max_row_count:
            rejected_sizes.append(size)
            raise torch.OutOfMemoryError("injected")

    for stack in (trainer.stack, trainer._ema_stack):
        stack.module.register_forward_pre_hook(reject_large_batch)
    return rejected_sizes


def record_gradients(trainer):
    """Return the list that each step's gradient is appended to, as the objective receives it."""
    gradients = []
    trainer.objective.add_penalty_gradient = lambda phase_index, parameters, gradient: gradients.append(
        gradient.clone()
    )
    return gradients


@pytest.mark.parametrize(
    ("capability", "dtype"),
    [((6, 1), "float32"), ((7, 0), "float16"), ((7, 5), "float16"), ((8, 0), "bfloat16"), ((12, 0), "bfloat16")],
)
def test_precision_follows_the_compute_capability(monkeypatch, capability, dtype):
    pretend_capability(monkeypatch, capability)
    assert devices.choose_precision("auto", CUDA) == getattr(torch, dtype)
    assert devices.choose_precision("fp32", CUDA) == torch.float32


@pytest.mark.parametrize(("native", "dtype"), [(False, torch.float32), (True, torch.bfloat16)])
def test_a_cpu_takes_bf16_only_where_it_has_it_and_the_network_gains(monkeypatch, native, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native}, raising=False)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    trainer = build_test_trainer({"train.precision": "auto"})
    assert (trainer.dtype, trainer.scaler) == (dtype, None)
    assert devices.choose_precision("auto", torch.device("cpu"), supports_half_precision=False) == torch.float32


def test_in_bf16_a_gradient_that_is_summed_over_many_rows_loses_none_of_them():
    trainer = build_test_trainer({"train.precision": "bf16"})

    def gradients(copies):
        outputs = trainer.stack.module(take(trainer.inputs, torch.zeros(copies, dtype=torch.long)))
        return torch.autograd.grad(outputs[..., 0].float().mean(), trainer.stack.parameters)

    for many, few in zip(gradients(2048), gradients(2), strict=True):
        assert (many - few).norm() <= 0.1 * few.norm() + 1e-3


@pytest.mark.parametrize(("capability", "dtype", "scaled"), [((7, 5), "float16", True), ((8, 6), "bfloat16", False)])
def test_the_precision_of_a_gpu_is_used_in_training_with_a_scaler_for_fp16(monkeypatch, capability, dtype, scaled):
    pretend_capability(monkeypatch, capability)
    choose, dtypes = devices.choose_precision, set()
    monkeypatch.setattr(devices, "choose_precision", lambda name, *_: choose("auto", CUDA))
    trainer = build_test_trainer({"reward.metric": "auroc"})
    trainer.stack.module.register_forward_hook(lambda _, inputs, outputs: dtypes.add(outputs.dtype))
    assert train_to_end(trainer)[-1].best.metrics["scan"] > 0.8
    assert (dtypes, trainer.scaler is not None) == ({getattr(torch, dtype)}, scaled)


def test_the_scaler_is_undone_before_the_penalty_is_added():
    def first_gradient(precision):
        trainer = build_test_trainer({"train.precision": precision, "train.epochs": 1})
        gradients = record_gradients(trainer)
        train_to_end(trainer)
        return gradients[0]

    assert_close(first_gradient("fp16"), first_gradient("fp32"), atol=2e-3, rtol=0)


def test_a_step_whose_fp16_gradient_overflows_is_skipped_and_the_scale_is_halved():
    trainer = build_test_trainer({"train.precision": "fp16", "train.batch_size": 240})
    before, scale = trainer.parameters_KP.clone(), trainer.scaler.scales_K1.item()
    trainer.stack.parameters[0].register_hook(lambda gradient: gradient + math.inf)
    trainer.train_epoch()
    assert torch.equal(trainer.parameters_KP, before)
    assert trainer.scaler.scales_K1.item() == scale / 2


def test_bf16_is_refused_on_a_gpu_that_lacks_it(monkeypatch):
    pretend_capability(monkeypatch, (7, 5))
    with pytest.raises(InputError, match=r"compute capability 8\.0"):
        devices.choose_precision("bf16", CUDA)


def test_a_gpu_is_used_where_there_is_one_unless_the_cpu_is_asked_for(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert [devices.choose_device(name).type for name in ("auto", "cuda", "cpu")] == ["cuda", "cuda", "cpu"]


def test_without_a_gpu_auto_is_the_cpu_and_cuda_is_refused(monkeypatch):
    trainer = build_test_trainer()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert devices.choose_device("auto").type == "cpu"
    assert measure_gpu_memory(trainer.experiments[0], trainer.data, 4) is None
    with pytest.raises(InputError, match="no CUDA GPU"):
        devices.choose_device("cuda")


@pytest.mark.parametrize("method", METHODS)
def test_out_of_memory_retries_in_smaller_parts_and_gives_the_result_of_the_whole_batch(method):
    settings = {"method": method, "train.batch_size": 60, "train.epochs": 1, "mmcl.passes": 1}
    whole, limited = (build_test_trainer(settings | {"mwo.weights": {"labs": 0.3}}) for _ in range(2))
    rejected_sizes = limit_memory(limited, 20)
    assert train_to_end(limited)[0].loss == pytest.approx(train_to_end(whole)[0].loss, abs=1e-5)
    assert rejected_sizes == [60, 30]
    np.testing.assert_allclose(predict_validation(limited), predict_validation(whole), atol=1e-4)


def test_out_of_memory_in_the_middle_of_a_batch_counts_no_part_twice():
    whole, limited = (build_test_trainer({"train.batch_size": 240}) for _ in range(2))
    limited.micro_batch_size, calls = 100, []

    def fail_once(gradient):
        calls.append(gradient)
        if len(calls) == 2:
            raise torch.OutOfMemoryError("injected")

    limited.stack.parameters[0].register_hook(fail_once)
    expected, actual = record_gradients(whole), record_gradients(limited)
    whole.train_epoch()
    limited.train_epoch()
    assert limited.micro_batch_size == 50
    assert_close(actual, expected, atol=1e-6, rtol=0)


def test_out_of_memory_in_validation_alone_is_retried_too():
    whole, limited = (build_test_trainer({"train.epochs": 1, "train.batch_size": 32}) for _ in range(2))
    rejected_sizes = limit_memory(limited, 50)
    assert train_to_end(limited) == train_to_end(whole)
    assert rejected_sizes == [80]


def test_out_of_memory_on_a_single_row_fails_with_the_settings_to_lower():
    trainer = build_test_trainer()
    limit_memory(trainer, 0)
    with pytest.raises(GpuMemoryError, match=r"out of memory.*model\.width"), translate_gpu_errors():
        trainer.train_epoch()


@pytest.mark.parametrize("method", METHODS)
def test_a_brief_training_takes_few_rows_but_the_batch_size_of_the_whole_table(method):
    full = build_test_trainer({"method": method}, staged_table(10_000))
    brief = train_briefly(full.experiments[0], full.data)
    assert (brief.epoch, len(brief.data.train), brief.experiments[0].train.batch_size) == (1, 1536, 300)
