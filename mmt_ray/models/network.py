"""What the training loop asks of a network."""

from torch import Tensor, nn

from mmt_ray.models.inputs import Batch


class Network(nn.Module):
    """M members, each with its own loss. Their predictions are averaged."""

    def forward(self, batch: Batch, step: int | None = None) -> Tensor:
        """Predictions (M, B, T, outputs) after each arrival in the batch, or (M, B, 1, outputs) for one step alone."""
        raise NotImplementedError

    def train_on(self, batch: Batch, step: int | None = None) -> tuple[Tensor, Tensor | None]:
        """The predictions, and any loss (B,) of the network's own, which training adds to each instance's."""
        return self(batch, step), None
