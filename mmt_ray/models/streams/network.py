"""A recurrent network as the training loop sees it: one pass over the streams, and an answer at each due time."""

import itertools
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from mmt_ray.models.inputs import Batch
from mmt_ray.models.network import Network
from mmt_ray.models.streams.cells import PACE
from mmt_ray.models.streams.fusion import EarlyFusion, Fused, MemoryFusion
from mmt_ray.models.streams.gaps import Readings


class Member(nn.Module):
    """A fusion and a two-layer head."""

    def __init__(self, fusion: EarlyFusion | MemoryFusion, width: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.fusion = fusion
        self.head = nn.Sequential(
            nn.Dropout(dropout),
            nn.Linear(fusion.features, width),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(width, outputs),
        )

    def forward(self, readings: Readings, ends: Tensor) -> tuple[Tensor, Tensor]:
        fused: Fused = self.fusion(readings, ends)
        return self.head(fused.features_BTD), fused.estimate_FBC


class StreamNetwork(Network):
    """Members over the same readings.

    `reconstruction` weighs the error of their estimates on the observed cells of the channels in `gappy`. With
    `skip`, each adds a learned share of that channel's last observed value to its forecast, to follow a trend.
    """

    gappy_C: Tensor

    def __init__(self, members: Iterable[Member], gappy: list[bool], reconstruction: float, skip: int | None) -> None:
        super().__init__()
        self.members, self.skip = nn.ModuleList(members), skip
        if skip is not None:
            self.share_M111 = nn.Parameter(torch.full((len(self.members), 1, 1, 1), 1 / PACE))
        self.reconstruction = reconstruction if any(gappy) else 0.0
        self.register_buffer("gappy_C", torch.tensor(gappy), persistent=False)

    def forward(self, batch: Batch, step: int | None = None) -> Tensor:
        return self._run(*_join(batch, step))[0]

    def train_on(self, batch: Batch, step: int | None = None) -> tuple[Tensor, Tensor | None]:
        readings, ends = _join(batch, step)
        outputs_MBTO, estimates_MFBC = self._run(readings, ends)
        if not self.reconstruction:
            return outputs_MBTO, None
        scored_FBC = readings.mask * self.gappy_C
        errors_B = ((estimates_MFBC - readings.x).abs() * scored_FBC).sum((0, 1, 3)) / len(self.members)
        return outputs_MBTO, self.reconstruction * errors_B / scored_FBC.sum((0, 2)).clamp(min=1)

    def impute(self, values_BFC: Tensor) -> Tensor:
        """The values with each gap filled from its own and earlier periods, by the mean of the members."""
        _, estimates_MFBC = self._run(Readings.of(values_BFC), torch.tensor([-1]))
        return torch.where(values_BFC.isnan(), estimates_MFBC.mean(0).transpose(0, 1), values_BFC)

    def _run(self, readings: Readings, ends: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(readings.x.device.type, enabled=False):  # a state would gather rounding errors
            outputs, estimates = zip(*(member(readings, ends) for member in self.members), strict=True)
        outputs_MBTO = torch.stack(outputs)
        if self.skip is not None:
            target = Readings(*(field[ends, :, self.skip] for field in readings))
            outputs_MBTO = outputs_MBTO + PACE * self.share_M111 * target.filled(target.last).T[..., None]
        return outputs_MBTO, torch.stack(estimates)


def _join(batch: Batch, step: int | None) -> tuple[Readings, Tensor]:
    """The stretches as one sequence, and the periods after which an answer is due."""
    stretches = [arrival.values[0] for arrival in (batch if step is None else batch[: step + 1])]
    ends = [length - 1 for length in itertools.accumulate(stretch.shape[1] for stretch in stretches)]
    # Indexing with a list would make a card wait for the host.
    due = [torch.full((1,), end, device=stretches[0].device) for end in (ends if step is None else ends[-1:])]
    return Readings.of(torch.cat(stretches, 1)), torch.cat(due)
