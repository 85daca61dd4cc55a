"""What all models' settings have, and all networks'."""

from pydantic import Field

from mmt_ray.experiment.section import Section


class NamedModel(Section):
    name: str


class NetworkSettings(NamedModel):
    """A network that needs no other keys takes these as they are."""

    width: int = Field(64, ge=1, le=4096)
    dropout: float = Field(0.1, ge=0, lt=1)
    members: int = Field(1, ge=1, le=64)
    """Networks that are trained together and averaged."""
