"""The settings of boosted trees."""

from pydantic import Field

from mmt_ray.experiment.models.base import NamedModel


class TreeSettings(NamedModel):
    name: str = "trees"
    rate: float = Field(0.1, gt=0, le=1)
    """The share of each tree's answer that is kept."""
    rounds: int = Field(1000, ge=1, le=100_000)
    """The most boosting rounds of one member at one step."""
    leaves: int = Field(31, ge=2, le=4096)
    """The most in a tree. Small tables get fewer."""
    leaf_rows: int = Field(5, ge=1)
    """The fewest rows in a leaf. Small tables get fewer."""
    l2: float = Field(1.0, ge=0)
    rows: float = Field(0.9, ge=0.1, le=1)
    """The share of the rows that each tree sees."""
    columns: float = Field(0.8, gt=0, le=1)
    """The share of the features that each split chooses from."""
    random_cuts: bool = False
    """Whether a split tries one random threshold of each feature, as extra-trees do, and not all."""
    linear: float = Field(0.5, ge=0, le=1)
    """The share of a linear model's score that boosting starts from."""
    ratios: int = Field(6, ge=0, le=32)
    """How many of the most useful numbers are divided by each other, at the steps where that clearly pays."""
