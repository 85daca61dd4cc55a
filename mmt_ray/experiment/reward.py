"""The `reward` section: what a good answer is worth."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, field_validator

from mmt_ray.errors import suggest
from mmt_ray.experiment.section import Section

METRICS = {
    "accuracy": "mmt_ray.training.metrics:ACCURACY",
    "balanced_accuracy": "mmt_ray.training.metrics:BALANCED_ACCURACY",
    "f1": "mmt_ray.training.metrics:F1",
    "auroc": "mmt_ray.training.metrics:AUROC",
    "average_precision": "mmt_ray.training.metrics:AVERAGE_PRECISION",
    "mae": "mmt_ray.training.metrics:MAE",
    "mse": "mmt_ray.training.metrics:MSE",
    "r": "mmt_ray.training.metrics:PEARSON",
}
"""Each is a `Metric`. It is only named here, so that reading a file needs no NumPy."""


class RewardSettings(Section):
    """R = Σ a·v^d over groups of samples, where v is the metric on a group."""

    metric: str | None = None
    """By default accuracy for classes and MAE for numbers. One of `METRICS`, or package.module:function."""
    function: str | None = None
    """Your own package.module:function from the metric of each group to the reward, in place of the formula."""
    by: Literal["step", "type"] = "step"
    decay: float = Field(0.7, gt=0, le=1)
    """By step, a = decay^t."""
    exponent: float = Field(8, gt=0, le=64)
    coefficients: dict[str, NonNegativeFloat] = {}
    """The a of single steps or types, in place of the formula's."""
    min_samples: int = Field(30, ge=1)
    """Types with fewer validation samples are pooled."""

    @field_validator("metric")
    @classmethod
    def _known_or_own(cls, name: str | None) -> str | None:
        if name is not None and ":" not in name and name not in METRICS:
            raise ValueError(
                f"there is no metric {name!r}. {suggest(name, METRICS)} Name your own as package.module:function."
            )
        return name

    @field_validator("function")
    @classmethod
    def _dotted(cls, name: str | None) -> str | None:
        if name is not None and ":" not in name:
            raise ValueError(f"{name!r} names no function. Write package.module:function.")
        return name
