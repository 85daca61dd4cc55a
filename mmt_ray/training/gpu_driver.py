"""What NVIDIA's driver reports of this machine. torch is imported only if there is a driver."""

import pynvml

from mmt_ray.errors import GpuError

MIN_DRIVER_VERSIONS = {"12": 525, "13": 580}
"""By the major version of the CUDA that torch was built for."""


def get_driver_version() -> str | None:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    try:
        return str(pynvml.nvmlSystemGetDriverVersion())
    finally:
        pynvml.nvmlShutdown()


def get_gpu_memory_sizes() -> list[int]:
    """Return each visible GPU's total bytes. GPUs of one name can differ, such as the two sizes of an A100."""
    if get_driver_version() is None:
        return []
    import torch

    return [torch.cuda.get_device_properties(index).total_memory for index in range(torch.cuda.device_count())]


def find_driver_error() -> str | None:
    """Describe why torch cannot use GPUs that Ray counts. Without a driver they are logical ones, which is no error."""
    if (version := get_driver_version()) is None:
        return None
    import torch

    if torch.cuda.is_available():
        return None
    if (cuda_version := torch.version.cuda) is None:
        return f"torch {torch.__version__} is built without CUDA. Install a CUDA build, or set train.device to cpu."
    min_version = MIN_DRIVER_VERSIONS.get(cuda_version.partition(".")[0])
    required = f"driver {min_version} or later" if min_version else "a driver that supports it"
    return (
        f"torch {torch.__version__} cannot initialize CUDA with NVIDIA driver {version}. It is built for CUDA "
        f"{cuda_version}, which needs {required}. Install that, or set train.device to cpu."
    )


def require_usable_gpu(device: str) -> None:
    """In a worker that was given a GPU, raise where `train.device: auto` would fall back to the CPU."""
    if device != "cpu" and (error := find_driver_error()):
        raise GpuError(error.rstrip("."))
