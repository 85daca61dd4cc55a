from types import SimpleNamespace

import pynvml
import pytest
import torch

from mmt_ray.errors import GpuError
from mmt_ray.training.gpu_driver import find_driver_error, get_gpu_memory_sizes, require_usable_gpu

MEMORY_SIZES = [40 * 2**30, 80 * 2**30]


@pytest.fixture(autouse=True)
def old_driver(monkeypatch):
    """Two GPUs, whose driver is too old for torch's CUDA 13."""
    stubs = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlSystemGetDriverVersion": lambda: "535.104.05",
    }
    for name, stub in stubs.items():
        monkeypatch.setattr(pynvml, name, stub)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_an_old_driver_is_rejected_with_its_version_and_the_required_one(device):
    with pytest.raises(GpuError, match=r"driver 535\.104\.05.*CUDA 13\.0.*driver 580 or later"):
        require_usable_gpu(device)


def test_training_on_the_cpu_needs_no_usable_driver():
    require_usable_gpu("cpu")


def test_a_driver_that_torch_can_use_is_no_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert find_driver_error() is None


@pytest.mark.parametrize(("cuda_version", "message"), [(None, "built without CUDA"), ("99.0", "driver that supports")])
def test_other_torch_builds_are_described(monkeypatch, cuda_version, message):
    monkeypatch.setattr(torch.version, "cuda", cuda_version)
    assert message in find_driver_error()


def test_a_machine_without_a_driver_has_no_error_and_no_gpus(monkeypatch):
    def fail_initialization():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)

    monkeypatch.setattr(pynvml, "nvmlInit", fail_initialization)
    assert (find_driver_error(), get_gpu_memory_sizes()) == (None, [])


def test_each_gpu_has_its_own_memory_size(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(MEMORY_SIZES))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda i: SimpleNamespace(total_memory=MEMORY_SIZES[i]))
    assert get_gpu_memory_sizes() == MEMORY_SIZES
