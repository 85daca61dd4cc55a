"""Dropout whose masks depend only on each instance's seed, and not on its batch, its group of runs or the device.

A random operator would draw the masks of all runs in a group from one generator. Here each instance has a random
offset into a fixed table of uniform numbers, and a mask is one lookup for any number of runs.
"""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

OFFSET_COUNT = 2**20
MAX_WIDTH = 2**16
LAYER_STRIDE = 400_009
"""The distance in the table between the masks of consecutive dropout layers."""


@functools.cache
def get_noise_table(device: torch.device) -> Tensor:
    """Return uniform numbers in (0, 1), which are the same on every device."""
    numerators = np.random.default_rng(0).integers(1, 2**24, OFFSET_COUNT + MAX_WIDTH)
    return torch.tensor(numerators / 2**24, dtype=torch.float32, device=device)


@dataclass(frozen=True)
class _Noise:
    offsets_B: Tensor
    rate: Tensor | None
    layer_indices: Iterator[int] = field(default_factory=itertools.count)


_noise: ContextVar[_Noise | None] = ContextVar("noise", default=None)


@contextlib.contextmanager
def enable_dropout(offsets_B: Tensor | None, rate: Tensor | None) -> Iterator[None]:
    """Turn `apply_dropout` on for one forward pass, unless `offsets_B` is None. A `rate` of None stands for 0."""
    token = _noise.set(None if offsets_B is None else _Noise(offsets_B, rate))
    try:
        yield
    finally:
        _noise.reset(token)


def apply_dropout(x: Tensor, fixed_rate: float | None = None) -> Tensor:
    """Drop elements of `x` at `fixed_rate`, or else at the run's rate. `x` is ordered by instance."""
    if (noise := _noise.get()) is None:
        return x
    layer_index, rate = next(noise.layer_indices), noise.rate if fixed_rate is None else fixed_rate or None
    if rate is None:
        return x
    offsets_B, width = noise.offsets_B, x.shape[-1]
    vector_offsets = torch.arange(0, x.numel() // len(offsets_B), width, device=x.device)
    starts = (offsets_B[:, None] + (vector_offsets + layer_index * LAYER_STRIDE)) % OFFSET_COUNT
    uniform = get_noise_table(x.device).unfold(0, width, 1)[starts].reshape(x.shape)
    return x * ((uniform - rate).ceil() / (1 - rate)).to(x.dtype)
