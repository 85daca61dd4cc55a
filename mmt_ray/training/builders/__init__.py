"""From settings and a schema to a network. `experiment.models.MODELS` names the `build` function of each model."""

from mmt_ray import dotted
from mmt_ray.data.dataset import Schema
from mmt_ray.experiment.models import ModelSettings, family_of
from mmt_ray.models.network import Network
from mmt_ray.training.heap import keep_freed_memory


def build_network(settings: ModelSettings, schema: Schema) -> Network:
    keep_freed_memory()
    network: Network = dotted.load(str(family_of(settings.name).network))(settings, schema)
    return network
