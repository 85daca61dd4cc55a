"""The epoch loop, which searches, confirmation, `compare` and `train` share, and the errors that can end it."""

import contextlib
import math
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mmt_ray import dotted
from mmt_ray.data.dataset import TrainingData
from mmt_ray.errors import GpuError, GpuMemoryError, MmtRayError
from mmt_ray.experiment import Experiment
from mmt_ray.experiment.blends import members_of
from mmt_ray.experiment.models import family_of
from mmt_ray.training.blend import Blend
from mmt_ray.training.protocols import EpochResult, Predictor, RunFailure, Trainer

_CUDA_ERROR = re.compile(r"CUDA error|cuDNN error")


def build_trainer(experiments: Sequence[Experiment], data: TrainingData) -> Trainer:
    """Return a trainer of one run for each experiment. Several need `grouping.is_batchable` and equal static keys."""
    trainer: Trainer = dotted.load(family_of(experiments[0].model.name).trainer)(experiments, data)
    return trainer


def run_epochs(
    trainer: Trainer, last_epoch: int, failed_indices: set[int] | None = None
) -> Iterator[dict[int, EpochResult | RunFailure]]:
    """Train up to `last_epoch`, and yield each epoch's outcomes by run index.

    A run's failure is its last outcome, and adds it to `failed_indices`.
    """
    failed_indices = set() if failed_indices is None else failed_indices
    while trainer.epoch < last_epoch:
        started = time.perf_counter()
        results = trainer.train_epoch()
        seconds, outcomes = (time.perf_counter() - started) / len(results), {}
        for index, result in enumerate(results):
            if isinstance(result, EpochResult) and not math.isfinite(result.best.reward):
                result = RunFailure(MmtRayError(f"The validation reward is {result.best.reward}, not a finite number."))
            if index not in failed_indices:
                outcomes[index] = replace(result, seconds=seconds) if isinstance(result, EpochResult) else result
            if isinstance(result, RunFailure):
                failed_indices.add(index)
        yield outcomes
        if len(failed_indices) == len(results):
            return


@contextlib.contextmanager
def translate_gpu_errors() -> Iterator[None]:
    """Raise torch's CUDA errors as `GpuError` or `GpuMemoryError`, which can be retried in another process."""
    try:
        yield
    except RuntimeError as error:
        if (torch := sys.modules.get("torch")) and isinstance(error, torch.OutOfMemoryError):
            from mmt_ray.training.device import describe_out_of_memory

            raise describe_out_of_memory() from error
        if _CUDA_ERROR.search(str(error)):
            raise GpuError(str(error)) from error
        raise


def format_run_error(error: Exception) -> str:
    """Describe an error that a run caused. Raise one of the storage or the GPU, since a retry may succeed."""
    if isinstance(error, OSError | GpuError | GpuMemoryError):
        raise error
    traceback.print_exception(error)
    return str(error) if isinstance(error, MmtRayError) else f"{type(error).__name__}: {error}"


@translate_gpu_errors()
def train_model(
    experiment: Experiment,
    data: TrainingData,
    on_epoch: Callable[[int, int, float], None] | None = None,
    build: Callable[[Sequence[Experiment], TrainingData], Trainer] = build_trainer,
) -> tuple[Predictor, int]:
    """Return the experiment's model or blend, and the number of epochs that it took."""
    is_blend = bool(experiment.blend) or experiment.method == "auto"
    members = members_of(experiment) if is_blend else [experiment]
    predictors, completed_epochs, epoch_count = [], 0, sum(member.train.epochs for member in members)
    for member in members:
        trainer = build([member], data)
        for outcomes in run_epochs(trainer, member.train.epochs):
            if isinstance(outcome := outcomes[0], RunFailure):
                raise outcome.error
            completed_epochs += 1
            if on_epoch:
                on_epoch(completed_epochs, epoch_count, outcome.best.reward)
        predictors.append(trainer.get_predictor(0))
    weights = np.array([member.weights for member in experiment.blend])
    return Blend(predictors, weights) if is_blend else predictors[0], epoch_count
