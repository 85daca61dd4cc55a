"""The `model` section. Its `name` decides which other keys it has, and which code it loads."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from mmt_ray.experiment.models.base import NamedModel, NetworkSettings
from mmt_ray.experiment.models.omninet import OmniNetSettings
from mmt_ray.experiment.models.own import OwnSettings
from mmt_ray.experiment.models.recurrent import RecurrentSettings
from mmt_ray.experiment.models.trees import TreeSettings

__all__ = [
    "MODELS",
    "ModelSettings",
    "NetworkSettings",
    "OmniNetSettings",
    "OwnSettings",
    "RecurrentSettings",
    "TreeSettings",
    "default_model",
    "family_of",
]


@dataclass(frozen=True)
class Family:
    """Models that share settings and code. The code is only named here, so that reading a file needs no torch."""

    network: str | None
    """A function from the settings and the data's schema to a Network. Any other model needs no card and no method."""
    settings: type[NamedModel] = NetworkSettings
    space: str = "mmt_ray.search_spaces.defaults:optimiser"
    """A function from an experiment to what is searched of its model."""
    trainer: str = "mmt_ray.training.network_trainer:NetworkTrainer"


_OMNINET = Family("mmt_ray.training.builders.omninet:build", OmniNetSettings, "mmt_ray.search_spaces.omninet:domains")
_RECURRENT = Family(
    "mmt_ray.training.builders.recurrent:build", RecurrentSettings, "mmt_ray.search_spaces.recurrent:domains"
)
_TREES = Family(None, TreeSettings, "mmt_ray.search_spaces.trees:domains", "mmt_ray.training.trees.trainer:TreeTrainer")
_OWN = Family("mmt_ray.training.builders.own:build", OwnSettings)

MODELS = {
    "omninet": _OMNINET,
    "eflstm": _RECURRENT,
    "mfn": _RECURRENT,
    "grud": _RECURRENT,
    "mfn_grud": _RECURRENT,
    "cmfn": _RECURRENT,
    "trees": _TREES,
}


def family_of(name: object) -> Family:
    """A name that is not listed is taken for a user's own package.module:Name."""
    return MODELS.get(str(name), _OWN)


def default_model(data: Any) -> str:
    """For a `data` section that may not be checked yet."""
    streams = data.get("streams") if isinstance(data, dict) else getattr(data, "streams", None)
    return "cmfn" if streams else "omninet"


def _by_name(values: Any) -> Any:
    if not isinstance(values, dict | NamedModel):
        return values
    name = str(values.get("name") if isinstance(values, dict) else values.name)
    if name not in MODELS and ":" not in name:
        raise ValueError(f"name should be one of: {', '.join(MODELS)}, or your own package.module:Name")
    return family_of(name).settings.model_validate(values)


ModelSettings = Annotated[SerializeAsAny[NamedModel], BeforeValidator(_by_name)]
