import pytest
import torch

from mmt_ray.errors import GpuError, GpuMemoryError, InputError
from mmt_ray.training import network_trainer
from mmt_ray.training.runs import format_run_error, train_model, translate_gpu_errors
from tests.training.support import load_test_case

GIB = 2**30


def test_out_of_memory_in_a_constructor_is_a_gpu_memory_error(monkeypatch):
    def fail_allocation(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(network_trainer, "to_batch", fail_allocation)
    with pytest.raises(GpuMemoryError, match=r"Lower model\.width"):
        train_model(*load_test_case())


@pytest.mark.parametrize(
    ("reserved_gib", "expected", "message"),
    [(1, GpuError, r"other processes hold 9\.0 of its 11\.0 GiB"), (9, GpuMemoryError, r"Lower model\.width")],
)
def test_out_of_memory_is_attributed_to_the_process_that_holds_the_memory(monkeypatch, reserved_gib, expected, message):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (GIB, 11 * GIB))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda: reserved_gib * GIB)
    with pytest.raises(expected, match=message), translate_gpu_errors():
        raise torch.OutOfMemoryError("CUDA out of memory")


@pytest.mark.parametrize(
    ("message", "expected"),
    [("CUDA error: unspecified launch failure", GpuError), ("cuDNN error: 8", GpuError), ("bad shape", RuntimeError)],
)
def test_only_cuda_errors_are_translated(message, expected):
    with pytest.raises(expected, match=message), translate_gpu_errors():
        raise RuntimeError(message)


@pytest.mark.parametrize("error_type", [OSError, GpuError, GpuMemoryError])
def test_an_error_that_a_retry_may_avoid_is_raised_again(error_type):
    with pytest.raises(error_type):
        format_run_error(error_type("transient"))


def test_an_error_of_the_run_is_described():
    assert format_run_error(InputError("Bad value.")) == "Bad value."
    assert format_run_error(ValueError("bad value")) == "ValueError: bad value"
