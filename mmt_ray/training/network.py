"""Between encoded data and networks: feeding one, and reading its outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from mmt_ray.arrays import Floats
from mmt_ray.data.encoding import Encoded, Unread
from mmt_ray.data.target import Target
from mmt_ray.models.inputs import Batch, Rows, StoredArrival, take
from mmt_ray.models.layers import softmax

INFERENCE_ROWS = 512
INFERENCE_VALUES = 2**25
"""Of the inputs, in one batch."""
RESIDENT_VALUES = 2**27
"""Of media features or windows of streams. A split that has no more stays on the card."""


def get_inference_row_count(device: torch.device, run_count: int = 1) -> int:
    """A CPU is fastest on what fits its cache, and a GPU on few, large batches."""
    if device.type == "cuda":
        return max(INFERENCE_ROWS, 8 * INFERENCE_ROWS * 8 // max(8, run_count))
    return max(INFERENCE_ROWS // 8, INFERENCE_ROWS // run_count)


@dataclass(frozen=True)
class _OnDemand:
    features: Unread
    device: torch.device

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        chosen = self.features[rows if isinstance(rows, slice) else rows.cpu().numpy()]
        return torch.from_numpy(chosen.read()).to(self.device).float()


def _row_size(value: Rows) -> int:
    return value.features.row_size if isinstance(value, _OnDemand) else cast(Tensor, value).shape[1:].numel()


class _Stored(NamedTuple):
    values: tuple[Rows, ...]
    frames: Tensor


def _keeps(device: torch.device, values: int) -> bool:
    return device.type == "cuda" and values <= RESIDENT_VALUES


def to_batch(arrivals: Sequence[Encoded], device: torch.device) -> Sequence[StoredArrival]:
    """What `take` draws batches from. Arrays go to the device, and on a card what is `Unread` does, if it is small.

    On the CPU the tensors share the arrays' memory, which may be Ray's object store. Nothing writes to them.
    """

    def tensor(array: np.ndarray) -> Tensor:
        return from_dlpack(array).to(device) if array.size else torch.tensor(array, device=device)

    def rows(value: np.ndarray | Unread) -> Rows:
        if isinstance(value, np.ndarray):
            return tensor(value)
        return tensor(value.read()) if resident else _OnDemand(value, device)

    unread = [value for arrival in arrivals for value in arrival.values if not isinstance(value, np.ndarray)]
    resident = _keeps(device, sum(value.row_size for value in unread) * len(arrivals[0].frames))

    return [_Stored(tuple(map(rows, arrival.values)), tensor(arrival.frames)) for arrival in arrivals]


class SampleLoss:
    """ℓ for each sample: cross-entropy, or an error in standard units that suits the metric."""

    def __init__(self, target: Target, metric: str) -> None:
        self._target, self._absolute = target, metric == "mae"

    def labels(self, values: Floats, device: torch.device) -> Tensor:
        if self._target.classes:
            return torch.tensor(values, device=device).long()
        return torch.tensor((values - self._target.mean) / self._target.scale, dtype=torch.float32, device=device)

    def __call__(self, outputs_MBTO: Tensor, labels_B: Tensor) -> Tensor:
        """Return the losses (B, T), averaged over the members. Both arguments may have a leading axis of runs."""
        labels = labels_B[..., None, :, None, None].expand(*outputs_MBTO.shape[:-1], 1)
        if self._target.classes:
            losses = -softmax(outputs_MBTO.float(), log=True).gather(-1, labels)
        else:
            errors = outputs_MBTO.float() - labels
            losses = errors.abs() if self._absolute else errors.square()
        return losses.mean(-4)[..., 0]


@torch.inference_mode()
def infer(
    network: Callable[[Batch], Tensor], batch: Sequence[StoredArrival], target: Target, row_count: int = INFERENCE_ROWS
) -> Floats:
    """Return probabilities, or numbers in the label's units, of shape (instance, step, output).

    A leading axis of runs in the network's outputs is kept.
    """
    instance_count = len(batch[0].frames)
    row_size = sum(_row_size(value) for arrival in batch for value in arrival.values)
    row_count = max(1, min(row_count, INFERENCE_VALUES // max(1, row_size)))
    predictions = np.empty((0, len(batch), target.outputs))
    for start in range(0, instance_count, row_count):
        outputs = network(take(batch, slice(start, start + row_count))).double()
        chunk = (softmax(outputs) if target.classes else outputs * target.scale + target.mean).mean(-4)
        if not start:
            predictions = np.empty((*chunk.shape[:-3], instance_count, *chunk.shape[-2:]))
        predictions[..., start : start + row_count, :, :] = chunk.cpu().numpy()
    return predictions
