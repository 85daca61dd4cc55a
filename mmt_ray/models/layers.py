"""OmniNet's transformer layers."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from mmt_ray.models.dropout import apply_dropout
from mmt_ray.models.linear import Linear

SHORT_AXIS = 16
MAX_JOINT_KEYS = 32


class Cache(NamedTuple):
    """N encoded vectors, and which of them each query may see. A mask that all instances share has B = 1."""

    vectors_BNW: Tensor
    visible_BQN: Tensor


def _linear(inputs: int, outputs: int) -> Linear:
    """Without a bias, which would take two more passes over memory. The one before a ReLU is enough."""
    return Linear(inputs, outputs, bias=False)


class Attention(nn.Module):
    """Multi-head attention."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key = _linear(width, width), _linear(width, width)
        self.value, self.out = _linear(width, width), _linear(width, width)

    def on_itself(self, x: Tensor) -> Tensor:
        """Each token attends to itself alone, with probability 1."""
        attended: Tensor = self.out(self.value(x))
        return attended

    def forward(self, x_BQW: Tensor, cache: Cache, gate_BHQN: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the attended vectors (B, Q, W) and the attention probabilities (B, H, Q, N).

        With few keys, J = H heads share one matrix product, whose cross-head logits are masked. That is faster
        than H tiny products on transposed copies. Otherwise J = 1. G = H / J counts the products.
        """
        is_joint = gate_BHQN is None and self.heads * cache.vectors_BNW.shape[1] <= MAX_JOINT_KEYS
        joint_count = self.heads if is_joint else 1
        q, k, v = (
            projected.unflatten(-1, (self.heads // joint_count, joint_count, -1)).transpose(1, 2).flatten(2, 3)
            for projected in (self.query(x_BQW), self.key(cache.vectors_BNW), self.value(cache.vectors_BNW))
        )  # (B, G, Q·J or N·J, D)
        logits = q @ k.mT if gate_BHQN is None else q @ k.mT * gate_BHQN
        same_head_J1J = torch.eye(joint_count, dtype=torch.bool, device=q.device)[:, None]
        visible_BQN = cache.visible_BQN.expand(-1, x_BQW.shape[1] if is_joint else -1, -1)
        visible = (visible_BQN[:, None, :, None, :, None] & same_head_J1J).flatten(4).flatten(2, 3)
        # This bias gives a probability of exactly 0, as −∞ does, but no NaN where nothing is visible.
        bias = (~visible).to(logits.dtype) * (torch.finfo(logits.dtype).min / 2)
        probabilities = softmax(torch.add(bias, logits, alpha=q.shape[-1] ** -0.5))
        attended_BQW = (probabilities @ v).unflatten(2, (-1, joint_count)).transpose(1, 2).flatten(2)
        probabilities_BGQJNJ = probabilities.unflatten(3, (-1, joint_count)).unflatten(2, (-1, joint_count))
        return self.out(attended_BQW), probabilities_BGQJNJ.diagonal(0, 3, 5).movedim(-1, 2).flatten(1, 2)


class LoneAttention(nn.Module):
    """Attention that only ever sees one token. Queries and keys have no effect, and out(value(x)) is one linear map."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.product = _linear(width, width)

    def on_itself(self, x: Tensor) -> Tensor:
        attended: Tensor = self.product(x)
        return attended


def softmax(x: Tensor, log: bool = False) -> Tensor:
    """Over the last axis. On a CPU, torch takes ten times as long over a short last axis as over a first one."""
    function = torch.log_softmax if log else torch.softmax
    return function(x.movedim(-1, 0), 0).movedim(0, -1) if x.shape[-1] < SHORT_AXIS else function(x, -1)


class AddAndNorm(nn.Module):
    """The norm has no weights: on a CPU torch would sum their gradients in bf16, and lose most of the sum."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, elementwise_affine=False)

    def forward(self, x: Tensor, change: Tensor) -> Tensor:
        """Overwrites `change`."""
        normed: Tensor = self.norm(apply_dropout(change).add_(x))
        return normed


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.up, self.down, self.add = Linear(width, hidden), _linear(hidden, width), AddAndNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.add(x, self.down(self.up(x).relu()))
        return result


class EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, sequential: bool) -> None:
        super().__init__()
        self.attention = Attention(width, heads) if sequential else LoneAttention(width)
        self.add, self.feed_forward = AddAndNorm(width), FeedForward(width, hidden)

    def forward(self, x_BFW: Tensor, real_BF: Tensor | None) -> Tensor:
        """Frames attend to the real frames of their arrival. Without `real_BF`, each token stands alone."""
        if real_BF is None:
            attended = self.attention.on_itself(x_BFW)
        else:
            attended, _ = self.attention(x_BFW, Cache(x_BFW, real_BF[:, None]))
        result: Tensor = self.feed_forward(self.add(x_BFW, attended))
        return result


class DecoderLayer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, spatial: bool) -> None:
        super().__init__()
        self.own, self.add_own = LoneAttention(width), AddAndNorm(width)
        self.temporal, self.add_temporal = Attention(width, heads), AddAndNorm(width)
        if spatial:
            self.spatial, self.add_spatial = Attention(width, heads), AddAndNorm(width)
        self.feed_forward = FeedForward(width, hidden)

    def forward(self, x_BQW: Tensor, temporal: Cache, spatial: Cache | None, frame_of_N: Tensor | None) -> Tensor:
        """`frame_of_N` gives, for each vector of the spatial cache, its frame's place in the temporal cache."""
        x_BQW = self.add_own(x_BQW, self.own.on_itself(x_BQW))  # the steps' queries never see each other
        attended, probabilities = self.temporal(x_BQW, temporal)
        x_BQW = self.add_temporal(x_BQW, attended)
        if spatial is not None:
            attended, _ = self.spatial(x_BQW, spatial, probabilities[..., frame_of_N])
            x_BQW = torch.where(spatial.visible_BQN.any(-1, keepdim=True), self.add_spatial(x_BQW, attended), x_BQW)
        result: Tensor = self.feed_forward(x_BQW)
        return result
