"""The device, the precision and the threads of a run, chosen where it runs."""

import contextlib
from collections.abc import Iterator

import numpy as np
import torch

from mmt_ray.errors import GpuContentionError, GpuMemoryError, InputError
from mmt_ray.experiment.training import Precision

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("train.device is cuda, but torch sees no CUDA GPU here. Set it to auto or cpu.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def choose_precision(name: Precision, device: torch.device, supports_half_precision: bool = False) -> torch.dtype:
    """By compute capability: bf16 from 8.0, fp16 from 7.0 (an RTX 2080 Ti is 7.5), else fp32.

    A CPU takes bf16 if it has instructions for it, and the network `supports_half_precision`.
    """
    capability = torch.cuda.get_device_capability(device) if device.type == "cuda" else None
    if name == "auto" and capability is None and supports_half_precision and _cpu_has_bf16():
        name = "bf16"
    if name == "auto":
        name = "fp32" if capability is None or capability < (7, 0) else "fp16" if capability < (8, 0) else "bf16"
    if name == "bf16" and capability is not None and capability < (8, 0):
        raise InputError("train.precision is bf16, which needs a GPU of compute capability 8.0. Set it to auto.")
    return _DTYPES[name]


def _cpu_has_bf16() -> bool:
    has = torch.cpu.get_capabilities()
    return bool(torch.backends.mkldnn.is_available() and (has.get("avx512_bf16") or has.get("amx_bf16")))


@contextlib.contextmanager
def use_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextlib.contextmanager
def disable_cudnn() -> Iterator[None]:
    """cuDNN would move a user's recurrent layers out of θ, where they learn nothing, and cannot take their Fisher."""
    before, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = before


@contextlib.contextmanager
def use_seed(device: torch.device, *key: int) -> Iterator[None]:
    """Draw torch's random numbers from `key` alone, and leave the caller's generators as they were."""
    seed = int(np.random.SeedSequence(key).generate_state(1)[0])
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.manual_seed(seed)
        yield


def describe_out_of_memory() -> GpuMemoryError:
    """Return the error for a failed allocation. It says whether other processes hold most of the GPU."""
    if torch.cuda.is_initialized():
        free_bytes, total_bytes = torch.cuda.mem_get_info()
        if (foreign_bytes := total_bytes - free_bytes - torch.cuda.memory_reserved()) > total_bytes / 2:
            usage = f"{foreign_bytes / 2**30:.1f} of its {total_bytes / 2**30:.1f} GiB"
            return GpuContentionError(f"The GPU is out of memory, and other processes hold {usage}")
    return GpuMemoryError(
        "The GPU is out of memory even for one row at a time. Lower model.width or model.members, "
        "or raise resources.gpu so that fewer workers share the GPU."
    )


def release_gpu_memory() -> None:
    """Return the memory of earlier runs to the GPU, where other processes can use it."""
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
