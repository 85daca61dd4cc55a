"""A trained network."""

from collections.abc import Sequence
from typing import Literal, Self

import torch
from pydantic import BaseModel

from mmt_ray.arrays import Floats
from mmt_ray.data.dataset import Schema
from mmt_ray.data.encoding import Encoded
from mmt_ray.experiment.models import ModelSettings
from mmt_ray.models.network import Network
from mmt_ray.training.builders import build_network
from mmt_ray.training.device import use_seed, use_threads
from mmt_ray.training.network import infer, to_batch
from mmt_ray.training.protocols import Parts


class _Description(BaseModel):
    kind: Literal["network"] = "network"
    model: ModelSettings
    threads: int


class NeuralPredictor:
    """Predicts on the CPU, with the threads of its training, so that its figures repeat."""

    def __init__(self, network: Network, settings: ModelSettings, schema: Schema, threads: int) -> None:
        self.network, self.settings, self.schema, self.threads = network.eval(), settings, schema, threads

    def predict(self, arrivals: Sequence[Encoded]) -> Floats:
        with use_threads(self.threads):
            return infer(self.network, to_batch(arrivals, torch.device("cpu")), self.schema.target)

    def parts(self) -> Parts:
        description = _Description(model=self.settings, threads=self.threads).model_dump(mode="json")
        return Parts(description, {name: tensor.numpy().copy() for name, tensor in self.network.state_dict().items()})

    @classmethod
    def from_parts(cls, parts: Parts, schema: Schema) -> Self:
        description = _Description.model_validate(parts.description)
        with use_seed(torch.device("cpu"), 0):
            network = build_network(description.model, schema)
        network.load_state_dict({name: torch.tensor(array) for name, array in parts.arrays.items()})
        return cls(network, description.model, schema, description.threads)
