"""The diagonal of the empirical Fisher information: the mean of the squared gradients of single samples.

Squaring a batch's gradient instead would make the result depend on the batch size.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from mmt_ray.models.inputs import StoredArrival, take
from mmt_ray.training.network import SampleLoss
from mmt_ray.training.stack import NetworkStack, take_batches

MAX_GRADIENT_VALUES = {"cpu": 2**23, "cuda": 2**26}
"""The per-sample gradients that one pass holds, by device type."""


def compute_fisher_by_loop(
    parameters: Sequence[Tensor], compute_loss: Callable[[Tensor], Tensor], rows: Tensor
) -> Tensor:
    """Return the diagonal (P,), with one backward pass for each row."""
    total = parameters[0].new_zeros(sum(parameter.numel() for parameter in parameters))
    for row in rows.split(1):
        gradients = torch.autograd.grad(compute_loss(row).sum(), parameters, materialize_grads=True)
        total += torch.cat([gradient.flatten() for gradient in gradients]).square()
    return total / len(rows)


def compute_fisher(
    stack: NetworkStack,
    loss: SampleLoss,
    inputs: Sequence[StoredArrival],
    labels: Tensor,
    rows_KS: Tensor,
    step: int,
    max_chunk_size: int,
) -> Tensor:
    """Return the diagonals (K, P) on S samples of `step`. `rows_KS` has one row if the runs share their samples."""
    if not stack.is_batchable:
        return compute_fisher_by_loop(
            stack.parameters, lambda row: loss(stack.module(take(inputs, row), step), labels[row]), rows_KS[0]
        )[None]
    rows_RS = rows_KS.expand(stack.run_count, -1).repeat_interleave(stack.member_count, 0)
    value_count = sum(tensor.numel() for tensor in stack.stacked_parameters)
    chunk_size = max(1, min(max_chunk_size, MAX_GRADIENT_VALUES[labels.device.type] // value_count))
    total_RP = torch.zeros(len(rows_RS), value_count // len(rows_RS), device=labels.device)
    for rows_RC in rows_RS.split(chunk_size, 1):
        # Each sample gets parameters of its own. torch.func.grad would import the compiler, which takes a second.
        parameters = [
            tensor[:, None].expand(*rows_RC.shape, *tensor.shape[1:]).flatten(0, 1).requires_grad_()
            for tensor in stack.stacked_parameters
        ]
        rows_N1 = rows_RC.reshape(-1, 1)
        outputs = stack.map_parameters(parameters, take_batches(inputs, rows_N1), False, step)
        total_loss = loss(outputs[:, None], labels[rows_N1]).sum() / stack.member_count
        gradients = torch.autograd.grad(total_loss, parameters, materialize_grads=True)
        total_RP += torch.cat([g.square().unflatten(0, rows_RC.shape).sum(1).flatten(1) for g in gradients], 1)
    return total_RP.view(stack.run_count, -1) / rows_KS.shape[1]
