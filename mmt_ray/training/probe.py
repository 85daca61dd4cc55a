"""A short training, which measures GPU memory and tests a node."""

from dataclasses import replace

import torch

from mmt_ray.data.dataset import TrainingData
from mmt_ray.data.splits import Split
from mmt_ray.experiment import Experiment, with_settings
from mmt_ray.training.network import get_inference_row_count, to_batch
from mmt_ray.training.network_trainer import NetworkTrainer
from mmt_ray.training.sampler import choose_batch_size

PROBE_BATCH_COUNT = 3


def _take_first_rows(split: Split, row_count: int) -> Split:
    rows = slice(row_count)
    arrivals = [arrival.take(rows) for arrival in split.arrivals]
    return Split(arrivals, split.labels[rows], split.weights[rows], split.last_step[rows])


def train_briefly(experiment: Experiment, data: TrainingData, run_count: int = 1) -> NetworkTrainer:
    """Train one epoch of a few full-sized batches."""
    batch_size = choose_batch_size(experiment, data)
    row_count = PROBE_BATCH_COUNT * max(batch_size, get_inference_row_count(torch.device("cpu")) // run_count)
    experiment = with_settings(experiment, {"train.epochs": 1, "train.batch_size": batch_size, "mmcl.passes": 1})
    # Runs with different seeds do not share their batches, and so need the most memory.
    experiments = [with_settings(experiment, {"train.seed": index % 2}) for index in range(run_count)]
    trainer = NetworkTrainer(experiments, replace(data, train=_take_first_rows(data.train, row_count)))
    trainer.train_epoch()
    return trainer


def measure_gpu_memory(experiment: Experiment, data: TrainingData, run_count: int) -> tuple[int, int] | None:
    """Return the group size that trained on the current GPU, `run_count` or a fraction of it, and its peak bytes.

    Return None if torch sees no GPU or the training fails. The trials then report the cause.
    """
    while run_count and torch.cuda.is_available():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        try:
            _resident_inputs = to_batch(data.train.arrivals, torch.device("cuda"))
            train_briefly(with_settings(experiment, {"train.learning_rate": 1e-6}), data, run_count)
        except torch.OutOfMemoryError:
            run_count //= 2
        except Exception:
            return None
        else:
            return run_count, torch.cuda.max_memory_reserved()
    return None
