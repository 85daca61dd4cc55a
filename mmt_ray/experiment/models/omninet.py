"""OmniNet's settings."""

from typing import Self

from pydantic import Field, model_validator

from mmt_ray.experiment.models.base import NetworkSettings


class OmniNetSettings(NetworkSettings):
    name: str = "omninet"
    width: int = Field(64, ge=2, le=4096)
    encoder_layers: int = Field(2, ge=0, le=48)
    decoder_layers: int = Field(2, ge=1, le=48)
    heads: int = Field(2, ge=1)
    feed_forward: int = Field(128, ge=1, le=16384)
    dropout: float = Field(0.0, ge=0, lt=1)
    bins: int = Field(16, ge=0, le=128)
    """Linear pieces, at quantiles, that each number is spread over."""
    summed_query: bool = True
    """Whether a step's query starts from the sum of the arrivals so far. In the paper it is the task's alone."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} is not a multiple of heads {self.heads}. Change either")
        return self
