"""Several networks as one."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from mmt_ray.models.inputs import Batch
from mmt_ray.models.network import Network


class Members(Network):
    """Networks of one architecture that see the same batches. Each has its own loss, and they are averaged.

    Training runs them under `torch.func.vmap`, with their parameters in half precision where the device has it. So
    they draw no random numbers but through `dropout.apply_dropout`, and cast their inputs to their parameters' dtype.
    """

    def __init__(self, networks: Iterable[nn.Module]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)

    def forward(self, batch: Batch, step: int | None = None) -> Tensor:
        """(member, B, T, outputs)"""
        return torch.stack([network(batch, step) for network in self.networks])
