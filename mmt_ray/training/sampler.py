"""The batches of K runs. They depend on each run's seed alone, so a run can continue from any epoch, in any group."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mmt_ray.arrays import Floats, Ints
from mmt_ray.data.dataset import TrainingData
from mmt_ray.experiment import Experiment


class Phase(NamedTuple):
    """A sequence of optimizer steps that ends in a validation."""

    rows: Ints
    """The training instances to sample from."""
    sample_count: int
    step: int | None = None
    """The only step that is trained, or None for all."""
    reset_optimizer: bool = False
    reset_lr_schedule: bool = False


class BatchSequence(NamedTuple):
    """S consecutive batches of one phase, padded to one size B."""

    phase_index: int
    indices_S: Ints
    """The index of each batch in the run."""
    indices_in_phase_S: Ints
    ends_phase: bool
    rows_SKB: Ints
    """K is 1 if all runs have the same seed."""
    row_weights_SB: Floats
    """1 / batch size for each row, and 0 for padding."""


def choose_batch_size(experiment: Experiment, data: TrainingData) -> int:
    """Return `train.batch_size`, or a size that gives an epoch enough optimizer steps."""
    schema, instance_count = data.schema, len(data.train)
    if experiment.train.batch_size:
        return experiment.train.batch_size
    if schema.streams is not None or any(arrival.kind != "table" for arrival in schema.arrivals):
        return int(np.clip(2 ** round(math.log2(instance_count / 64)), 32, 512))
    # A table row is so little work that a small batch costs about as much as a large one.
    return int(np.clip(math.ceil(instance_count / 20), 16, 1024))


def get_batch_seeds(experiments: Sequence[Experiment]) -> list[int]:
    """Return each run's seed, or one seed if all runs have the same, so that they share their batches."""
    seeds = [experiment.train.seed for experiment in experiments]
    return seeds[:1] if len(set(seeds)) == 1 else seeds


class BatchSampler:
    def __init__(self, phases: Sequence[Phase], epoch_count: int, batch_size: int, seeds: Sequence[int]) -> None:
        self.phases, self._epoch_count, self._seeds = phases, epoch_count, seeds
        self._starts = [0, *itertools.accumulate(math.ceil(phase.sample_count / batch_size) for phase in phases)]

    def __len__(self) -> int:
        return self._starts[-1]

    def sample_epoch(self, epoch: int) -> Iterator[BatchSequence]:
        """Yield the batches of an epoch, which is an equal fraction of the run's optimizer steps."""
        first, end = (math.ceil(len(self) * index / self._epoch_count) for index in (epoch, epoch + 1))
        for phase_index, (start, stop) in enumerate(itertools.pairwise(self._starts)):
            if max(start, first) < min(stop, end):
                in_phase_S = np.arange(max(start, first), min(stop, end)) - start
                min_size, remainder = divmod(self.phases[phase_index].sample_count, stop - start)
                sizes_S1 = (min_size + (in_phase_S < remainder))[:, None]
                offsets_S1 = (in_phase_S * min_size + np.minimum(in_phase_S, remainder))[:, None]
                columns_B = np.arange(min_size + (remainder > 0))
                positions_SB = offsets_S1 + np.minimum(columns_B, sizes_S1 - 1)
                rows_SKB = np.stack([self._shuffle_rows(phase_index, seed)[positions_SB] for seed in self._seeds], 1)
                row_weights_SB = (columns_B < sizes_S1) / sizes_S1
                yield BatchSequence(phase_index, start + in_phase_S, in_phase_S, stop <= end, rows_SKB, row_weights_SB)

    def _shuffle_rows(self, phase_index: int, seed: int) -> Ints:
        phase, generator = self.phases[phase_index], np.random.default_rng([seed, phase_index])
        repeat_count = math.ceil(phase.sample_count / len(phase.rows))
        return np.concatenate([generator.permutation(phase.rows) for _ in range(repeat_count)])
