"""The settings of a user's own network."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field

from mmt_ray.experiment.models.base import NamedModel


def _typed(value: object) -> object:
    """The experiment file leaves scalars as text, and no schema knows these. A code such as 007 stays text."""
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,17})", value):
        return int(value)
    if re.fullmatch(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]{1,2})?", value):
        return float(value)
    return {"true": True, "false": False}.get(value.lower(), value)


class OwnSettings(NamedModel):
    """`name` is a subclass of torch.nn.Module, as package.module:Name."""

    options: dict[str, Annotated[bool | int | float | str, BeforeValidator(_typed)]] = {}
    """Keyword arguments for it. What reads as a number, or as true or false, is passed as that."""
    members: int = Field(1, ge=1, le=64)
    """Networks that are trained together and averaged."""
