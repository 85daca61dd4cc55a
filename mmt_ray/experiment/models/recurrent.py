"""The settings of the five recurrent networks for streams."""

from pydantic import Field

from mmt_ray.experiment.models.base import NetworkSettings


class RecurrentSettings(NetworkSettings):
    """`width` is that of each cell's state, of the memory and of every hidden layer."""

    default_decay: float = Field(0.1, ge=0, le=1)
    """CMFN's Γ̃: the last value's share in a gap is at most exp(−Γ̃)."""
    reconstruction: float = Field(1.0, ge=0, le=1000)
    """The weight of the imputation's error on observed cells. 0 trains the prediction alone, as the paper does."""
    skip: bool = True
    """Whether a forecast adds a learned share of the target's last observed value."""
