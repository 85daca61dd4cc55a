"""Losses, Fisher and whole trainings as the papers write them, with loops, autograd and torch's own Adam."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from mmt_ray.models.inputs import take


class Batch(NamedTuple):
    index: int
    phase_index: int
    index_in_phase: int
    ends_phase: bool
    rows: np.ndarray


def list_batches(sampler, epoch, run_index=0):
    """Return one run's batches of an epoch, without their padding."""
    batches = []
    for sequence in sampler.sample_epoch(epoch):
        for s, index in enumerate(sequence.indices_S):
            ends_phase = sequence.ends_phase and index == sequence.indices_S[-1]
            rows = sequence.rows_SKB[s, run_index][sequence.row_weights_SB[s] > 0]
            batches.append(Batch(index, sequence.phase_index, sequence.indices_in_phase_S[s], ends_phase, rows))
    return batches


def vector(tensors):
    return torch.cat([tensor.flatten() for tensor in tensors])


def losses(network, trainer, rows, step):
    """The cross-entropy of some training samples of one step."""
    rows = torch.as_tensor(rows)
    outputs = network(take(trainer.inputs, rows))[0, :, step]
    return functional.cross_entropy(outputs, trainer.labels[rows], reduction="none")


def fisher(network, trainer, rows, step):
    gradients = [torch.autograd.grad(losses(network, trainer, [row], step), network.parameters()) for row in rows]
    return sum(vector(gradient) ** 2 for gradient in gradients) / len(rows)


def train(trainer, loss_of, after_phase=None):
    """Train a copy of a new trainer's network on its batches, and return the copy.

    `after_phase` is called at the end of each phase, and its presence gives each phase a fresh Adam.
    """
    network, settings = copy.deepcopy(trainer.network), trainer.experiments[0].train
    batches = [batch for epoch in range(settings.epochs) for batch in list_batches(trainer.sampler, epoch)]
    warmup, adam = round(settings.warmup * len(batches)), None
    for count, batch in enumerate(batches, 1):
        adam = adam or torch.optim.Adam(network.parameters(), betas=(0.9, 0.98), eps=1e-9)
        adam.param_groups[0]["lr"] = settings.learning_rate * warmup**0.5 * min(count**-0.5, count * warmup**-1.5)
        adam.zero_grad()
        loss_of(network, batch).backward()
        adam.step()
        if batch.ends_phase and after_phase:
            after_phase(network, batch.phase_index)
            adam = None
    return network
