"""Peripherals turn one arrival into vectors of shape (B, F, L, W)."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mmt_ray.models.dropout import apply_dropout
from mmt_ray.models.linear import Linear

LARGEST_SCORE = 5.0
FEW_CATEGORIES = 64


class Peripheral(nn.Module):
    """What OmniNet must know of a peripheral before it sees data."""

    domain: str
    sequential = False
    """Whether there can be more than one frame."""
    spatial = False
    """Whether there is more than one location."""


class TablePeripheral(Peripheral):
    """Columns as one vector: a piecewise-linear function of each number, plus an embedding of each category."""

    domain = "table"
    edges: Tensor
    offsets: Tensor

    def __init__(self, numbers: int, category_sizes: Sequence[int], width: int, bins: int) -> None:
        super().__init__()
        # Among many numbers each one's curve bends more slowly, or together they would fit the noise.
        self.height = min(1.0, 1.5 / max(1, numbers) ** 0.5)
        self.slope = self.height * bins
        self.register_buffer("edges", self.height * (torch.arange(bins) + 0.5), persistent=False)
        starts = [0, *itertools.accumulate(category_sizes)]
        self.register_buffer("offsets", torch.tensor(starts[:-1], dtype=torch.long), persistent=False)
        self.numbers = Linear(numbers * (bins + 2), width) if numbers else None
        self.categories = nn.Embedding(starts[-1], width) if category_sizes else None
        if self.numbers is not None:
            self.numbers.weight.data *= 0.2  # a random curve would have to be unlearned
        if self.categories is not None:
            bound = 3 * starts[-1] ** -0.5
            nn.init.uniform_(self.categories.weight, -bound, bound)

    def forward(self, numbers_BN3: Tensor, codes_BC: Tensor) -> Tensor:
        """A number is a score, a rank and a flag for a gap. The rank fills the pieces below it."""
        parts_BW = []
        if self.numbers is not None:
            dtype, half = self.numbers.weight.dtype, self.height / 2
            pieces_BNP = (numbers_BN3[..., 1:2] * self.slope - self.edges).to(dtype).clamp(-half, half)
            features = [numbers_BN3[..., ::2].to(dtype).flatten(1), pieces_BNP.flatten(1)]
            parts_BW.append(self.numbers(torch.cat(features, 1)))
        if self.categories is not None:
            parts_BW.append(_sum_of_embeddings(self.categories, codes_BC + self.offsets))
        vector_BW: Tensor = sum(parts_BW[1:], parts_BW[0])
        return vector_BW.view(len(vector_BW), 1, 1, -1)


def _sum_of_embeddings(table: nn.Embedding, codes_BC: Tensor) -> Tensor:
    """A look-up's gradient is added row by row, so with few categories a product with indicators is quicker."""
    if table.num_embeddings > FEW_CATEGORIES * codes_BC.shape[1]:
        looked_up_BCW: Tensor = table(codes_BC)
        return looked_up_BCW.sum(1)
    zeros = torch.zeros(len(codes_BC), table.num_embeddings, dtype=table.weight.dtype, device=codes_BC.device)
    return zeros.scatter(1, codes_BC, 1.0) @ table.weight


class FeaturePeripheral(Peripheral):
    """Frozen features, as standard scores. Of several locations, the first is the whole frame and joins each other."""

    mean_LC: Tensor
    scale_LC: Tensor

    def __init__(
        self, domain: str, mean_LC: Tensor, scale_LC: Tensor, width: int, sequential: bool, gaps: bool, dropout: float
    ) -> None:
        super().__init__()
        self.domain, self.sequential, self.spatial, self.gaps = domain, sequential, len(mean_LC) > 1, gaps
        self.register_buffer("mean_LC", mean_LC, persistent=False)
        self.register_buffer("scale_LC", scale_LC, persistent=False)
        channels, self.dropout_rate = mean_LC.shape[1], dropout
        self.whole = Linear(channels * (1 + gaps), width)
        if self.spatial:
            self.location = Linear(channels, width, bias=False)

    def forward(self, features_BFLC: Tensor) -> Tensor:
        x_BFLC = ((features_BFLC - self.mean_LC) / self.scale_LC).clamp(-LARGEST_SCORE, LARGEST_SCORE)
        if self.gaps:
            x_BFLC = torch.cat([x_BFLC.nan_to_num(), x_BFLC.isnan()], -1)
        channel_mask = apply_dropout(torch.ones_like(x_BFLC[:, :1, :1]), self.dropout_rate)
        x_BFLC = (x_BFLC * channel_mask).to(self.whole.weight.dtype)
        whole_BF1W: Tensor = self.whole(x_BFLC[:, :, :1])
        return whole_BF1W + self.location(x_BFLC[:, :, 1:]) if self.spatial else whole_BF1W
