"""Streams as OmniNet's input."""

import torch
from torch import Tensor, nn

from mmt_ray.models.peripherals import Peripheral
from mmt_ray.models.streams.gaps import Readings


class StreamPeripheral(Peripheral):
    """Each period as one frame: every channel's latest value in this stretch, its mask and the logarithm of its age."""

    domain = "streams"
    sequential = True

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(3 * channels, width)

    def forward(self, x_BFC: Tensor) -> Tensor:
        readings = Readings.of(x_BFC)
        age_FBC = (1 - readings.mask) * readings.delta.log1p()
        features = torch.cat([readings.filled(readings.last), readings.mask, age_FBC], -1)
        frames_FBW: Tensor = self.linear(features.to(self.linear.weight.dtype))
        return frames_FBW.transpose(0, 1)[:, :, None]
