"""One network evaluated on the parameters of K runs. R = K × M counts the members of all runs."""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from mmt_ray.models.dropout import enable_dropout
from mmt_ray.models.inputs import ArrivalBatch, Batch, StoredArrival, take
from mmt_ray.models.members import Members
from mmt_ray.models.network import Network


class NetworkStack:
    """A copy of `network` that reads its weights from the rows of `parameters_KP`, and computes in `dtype`.

    The members of a `Members` network run under `vmap`. Any other network needs K = 1, and is called directly, as is
    a single member: `vmap` would only add overhead.
    """

    def __init__(self, network: Network, parameters_KP: Tensor, dtype: torch.dtype = torch.float32) -> None:
        members = list(network.networks) if isinstance(network, Members) else []
        self.is_batchable, self.run_count, self.member_count = bool(members), len(parameters_KP), len(members) or 1
        assert self.is_batchable or self.run_count == 1
        self.module: Any = copy.deepcopy(members[0] if members else network)
        self._names, originals = zip(*self.module.named_parameters(), strict=True)
        chunks = parameters_KP.view(self.run_count * self.member_count, -1).split([p.numel() for p in originals], 1)
        self._views = [chunk.view(len(chunk), *p.shape) for chunk, p in zip(chunks, originals, strict=True)]
        # Embeddings stay in fp32, since torch sums their gradients row by row in their own precision.
        embeddings = {id(module.weight) for module in self.module.modules() if isinstance(module, nn.Embedding)}
        self.stacked_parameters = [
            view.to(dtype) if self.is_batchable and id(original) not in embeddings else view
            for view, original in zip(self._views, originals, strict=True)
        ]
        """Each of shape (R, ...)."""
        self._autocast_dtype = None if self.is_batchable or dtype == torch.float32 else dtype
        self._is_single = len(chunks[0]) == 1
        for original, stacked in zip(originals, self.stacked_parameters, strict=True):
            original.data = stacked[0]
        self.parameters: Sequence[Tensor] = (
            originals if self._is_single else [tensor.detach().requires_grad_() for tensor in self.stacked_parameters]
        )
        """The tensors to differentiate by."""

    def round_parameters(self) -> None:
        """Update the half-precision copies. Once for each step is faster than autocast's once for each use."""
        for stacked, view in zip(self.stacked_parameters, self._views, strict=True):
            if stacked is not view:
                stacked.copy_(view)

    def forward_train(
        self, inputs: Sequence[StoredArrival], rows_KB: Tensor, step: int | None, offsets_RB: Tensor, rates_R: Any
    ) -> tuple[Tensor, Tensor | None]:
        """Return the outputs (K, M, B, T, output), and any loss (B,) that the network adds to each instance's.

        `rows_KB` has one row if the runs share their batch. `offsets_RB` and `rates_R` are those of `enable_dropout`.
        """
        if not self.is_batchable:
            with torch.autocast(rows_KB.device.type, self._autocast_dtype, enabled=self._autocast_dtype is not None):
                outputs, auxiliary_loss_B = self.module.train_on(take(inputs, rows_KB[0]), step)
            return outputs[None], auxiliary_loss_B
        if self._is_single:
            with enable_dropout(offsets_RB[0], None if rates_R is None else rates_R[0]):
                return self.module(take(inputs, rows_KB[0]), step)[None, None], None
        if is_shared := len(rows_KB) == 1:
            batch = take(inputs, rows_KB[0])
        else:
            batch = take_batches(inputs, rows_KB[:, None].expand(-1, self.member_count, -1).flatten(0, 1))
        outputs = self.map_parameters(self.parameters, batch, is_shared, step, offsets_RB, rates_R)
        return outputs.unflatten(0, (self.run_count, -1)), None

    def predict(self, batch: Batch) -> Tensor:
        """Return the outputs (K, M, B, T, output) of all runs on one batch, without dropout."""
        if self._is_single:
            outputs: Tensor = self.module(batch)
            return outputs[None, None] if self.is_batchable else outputs[None]
        with torch.inference_mode(False), torch.no_grad():  # `Linear` would pick an operator with no batching rule
            outputs = self.map_parameters(self.stacked_parameters, batch, True, None)
        return torch.unflatten(outputs, 0, (self.run_count, -1))

    def map_parameters(
        self,
        parameters: Sequence[Tensor],
        batch: Batch,
        is_shared: bool,
        step: int | None,
        offsets: Tensor | None = None,
        rates: Tensor | None = None,
    ) -> Tensor:
        """Call the module for each index of the first axis of `parameters`, which a shared `batch` does not have."""
        in_dims = (0, None if is_shared else 0, *(None if tensor is None else 0 for tensor in (offsets, rates)))
        outputs: Tensor = vmap(functools.partial(self._call_module, step), in_dims)(parameters, batch, offsets, rates)
        return outputs

    def _call_module(
        self, step: int | None, parameters: Sequence[Tensor], batch: Batch, offsets: Tensor | None, rate: Tensor | None
    ) -> Any:
        # With tie_weights, a module that is used twice would be swapped twice, and never get its own weights back.
        with enable_dropout(offsets, rate):
            named = dict(zip(self._names, parameters, strict=True))
            return functional_call(self.module, named, (batch, step), tie_weights=False)


def take_batches(inputs: Sequence[StoredArrival], rows_RB: Tensor) -> list[ArrivalBatch]:
    """Return R batches as one whose tensors have the leading axes (R, B)."""
    return [
        ArrivalBatch(tuple(value.unflatten(0, rows_RB.shape) for value in values), frames.view(rows_RB.shape))
        for values, frames in take(inputs, rows_RB.flatten())
    ]
