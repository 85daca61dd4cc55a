"""OmniNet (Pramanik et al., 2019), in a form that answers every step in one pass.

Encoding never reads the caches. So each arrival is encoded once, and the queries of all steps are decoded
together, each seeing only the arrivals up to its own.

Where the original has linear maps in a row, one map stands for their product. So a peripheral's last layer is also the
projection into the temporal cache, and appending a domain embedding and projecting is adding a vector.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mmt_ray.experiment.models import OmniNetSettings
from mmt_ray.models.inputs import Batch
from mmt_ray.models.layers import Cache, DecoderLayer, EncoderLayer
from mmt_ray.models.peripherals import Peripheral


class OmniNet(nn.Module):
    domain_of_T: Tensor
    singles_N: Tensor

    def __init__(self, peripherals: Sequence[Peripheral], outputs: int, settings: OmniNetSettings) -> None:
        super().__init__()
        width = settings.width
        sizes = (width, settings.heads, settings.feed_forward)
        domains = sorted({peripheral.domain for peripheral in peripherals})
        self.singles = [t for t, each in enumerate(peripherals) if not each.sequential and not each.spatial]
        """The arrivals of one token each."""
        sequential, spatial = len(self.singles) < len(peripherals), any(each.spatial for each in peripherals)
        # Indexing with a list would make a card wait for the host.
        self.register_buffer("singles_N", torch.tensor(self.singles, dtype=torch.long), persistent=False)
        self.register_buffer("domain_of_T", torch.tensor([domains.index(p.domain) for p in peripherals]), False)

        self.peripherals = nn.ModuleList(peripherals)
        self.domains = nn.Parameter(torch.zeros(len(domains), width))
        self.arrivals = nn.Parameter(0.1 * torch.randn(len(peripherals), width))
        self.nulls = nn.Parameter(0.1 * torch.randn(len(peripherals), width))
        if spatial:
            self.to_spatial = _identity(width)
        self.encoder = nn.ModuleList(EncoderLayer(*sizes, sequential) for _ in range(settings.encoder_layers))
        self.task = nn.Parameter(0.1 * torch.randn(1, 1, width))
        self.summed_query = settings.summed_query
        self.decoder = nn.ModuleList(DecoderLayer(*sizes, spatial) for _ in range(settings.decoder_layers))
        self.head = nn.Linear(width, outputs)

    def forward(self, batch: Batch, step: int | None = None) -> Tensor:
        """Predictions (B, T, outputs) after each arrival in the batch, or (B, 1, outputs) for one step alone."""
        batch = batch if step is None else batch[: step + 1]
        steps_Q = torch.arange(step or 0, len(batch), device=self.task.device)
        temporal, shares_BN, spatial, frame_of_N = self._encode(batch, steps_Q)
        x: Tensor = self.task.expand(len(shares_BN), len(steps_Q), -1)
        if self.summed_query:  # evidence adds up, and attention can only average
            weights_BQN = temporal.visible_BQN * shares_BN[:, None] * (steps_Q[:, None] + 1) ** -0.5
            x = x + weights_BQN.to(x.dtype) @ temporal.vectors_BNW
        for layer in self.decoder:
            x = layer(x, temporal, spatial, frame_of_N)
        predictions: Tensor = self.head(x)
        return predictions

    def _encode(self, batch: Batch, steps_Q: Tensor) -> tuple[Cache, Tensor, Cache | None, Tensor | None]:
        """The temporal cache and each frame's share of its arrival; the spatial cache and each vector's frame."""
        tags_TW = self.domains[self.domain_of_T] + self.arrivals
        singles = [t for t in self.singles if t < len(batch)]
        temporal = [self._encode_singles(batch, singles, tags_TW, steps_Q)] if singles else []
        shares = [torch.ones(len(batch[0].frames), len(singles), device=steps_Q.device)]
        spatial, frame_of = [], []
        for t, (values, frames_B) in enumerate(batch):
            if t in singles:
                continue
            x_BFLW = self.peripherals[t](*values).to(tags_TW.dtype)
            frames, locations = x_BFLW.shape[1:3]
            index_F = torch.arange(frames, device=frames_B.device)
            real_BF, due_Q1 = index_F < frames_B[:, None], (steps_Q >= t)[:, None]
            x_BFLW = torch.where(real_BF[..., None, None], x_BFLW, self.nulls[t]) + tags_TW[t]
            if self.peripherals[t].spatial:
                visible = real_BF.repeat_interleave(locations, 1)[:, None] & due_Q1
                spatial.append(Cache(self.to_spatial(x_BFLW).flatten(1, 2), visible))
                start = sum(cache.vectors_BNW.shape[1] for cache in temporal)
                frame_of.append(start + index_F.repeat_interleave(locations))
            kept_BF = real_BF | (index_F == 0)  # a missing arrival is one null token
            x_BFW = x_BFLW.mean(2) + _sinusoids(index_F, x_BFLW.shape[-1]).to(x_BFLW.dtype)
            temporal.append(Cache(self._encode_frames(x_BFW, kept_BF), kept_BF[:, None] & due_Q1))
            shares.append(kept_BF / kept_BF.sum(1, keepdim=True))
        spatial_cache, frame_of_N = (_join(spatial), torch.cat(frame_of)) if spatial else (None, None)
        return _join(temporal), torch.cat(shares, 1), spatial_cache, frame_of_N

    def _encode_singles(self, batch: Batch, arrivals: list[int], tags_TW: Tensor, steps_Q: Tensor) -> Cache:
        """Arrivals of one token each go through the encoder side by side."""
        x_BNW = torch.cat([self.peripherals[t](*batch[t].values) for t in arrivals], 1).squeeze(2).to(tags_TW.dtype)
        present_BN1 = torch.stack([batch[t].frames for t in arrivals], 1)[..., None] > 0
        arrivals_N = self.singles_N[: len(arrivals)]
        x_BNW = torch.where(present_BN1, x_BNW, self.nulls[arrivals_N]) + tags_TW[arrivals_N]
        visible_BQN = steps_Q[None, :, None] >= arrivals_N
        return Cache(self._encode_frames(x_BNW.flatten(0, 1), None).view_as(x_BNW), visible_BQN)

    def _encode_frames(self, x: Tensor, real_BF: Tensor | None) -> Tensor:
        for layer in self.encoder:
            x = layer(x, real_BF)
        return x


def _identity(width: int) -> nn.Linear:
    """A projection that starts out as none, so that it does not shrink the signal."""
    layer = nn.Linear(width, width)
    nn.init.eye_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _sinusoids(positions_F: Tensor, width: int) -> Tensor:
    """(F, W), shifted so that position 0 adds nothing: a constant would only drown a lone token."""
    index_W = torch.arange(width, device=positions_F.device)
    angles = positions_F[:, None] / 10_000 ** (index_W // 2 * 2 / width)
    return torch.where(index_W % 2 == 0, angles.sin(), angles.cos() - 1)


def _join(caches: list[Cache]) -> Cache:
    if len(caches) == 1:
        return caches[0]
    masks = [cache.visible_BQN.expand(len(cache.vectors_BNW), -1, -1) for cache in caches]
    return Cache(torch.cat([cache.vectors_BNW for cache in caches], 1), torch.cat(masks, 2))
