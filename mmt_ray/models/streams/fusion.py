"""The two ways to join streams: at the input, or through MFN's memory."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mmt_ray.models.streams.cells import GruV, Trace
from mmt_ray.models.streams.gaps import Readings
from mmt_ray.models.streams.memory import Memory


class Fused(NamedTuple):
    features_BTD: Tensor
    """What the head reads, at each of the periods that were asked for."""
    estimate_FBC: Tensor


class EarlyFusion(nn.Module):
    """One cell for all channels."""

    def __init__(self, cell: nn.Module, width: int) -> None:
        super().__init__()
        self.cell, self.features = cell, width

    def forward(self, readings: Readings, ends: Tensor) -> Fused:
        trace = self.cell(readings)
        return Fused(trace.hidden_FBH[ends].transpose(0, 1), trace.estimate_FBC)


class MemoryFusion(nn.Module):
    """A cell for each stream, and a memory over them. They run in `order`, and a GRU-V reads all that ran before it."""

    def __init__(self, cells: Sequence[nn.Module], channels: list[int], order: list[int], width: int) -> None:
        super().__init__()
        self.cells, self.channels, self.order = nn.ModuleList(cells), channels, order
        self.memory, self.features = Memory(len(cells) * width, width), (len(cells) + 1) * width

    def forward(self, readings: Readings, ends: Tensor) -> Fused:
        streams = readings.split(self.channels)
        done: dict[int, Trace] = {}
        for number in self.order:
            cell = self.cells[number]
            others = [trace.hidden_FBH for trace in done.values()] if isinstance(cell, GruV) else []
            done[number] = cell(streams[number], *others)
        hidden, states, estimates = zip(*(done[number] for number in range(len(streams))), strict=True)
        u_FBH = self.memory(torch.cat(states, -1))
        features_TBD = torch.cat([part[ends] for part in (*hidden, u_FBH)], -1)
        return Fused(features_TBD.transpose(0, 1), torch.cat(estimates, -1))
