"""OmniNet for a schema: one peripheral for each arrival."""

import torch

from mmt_ray.data.dataset import Schema
from mmt_ray.data.encoding import TableEncoder
from mmt_ray.data.media.encoder import MediaEncoder
from mmt_ray.experiment.arrivals import Pretrained
from mmt_ray.experiment.models import OmniNetSettings
from mmt_ray.models.members import Members
from mmt_ray.models.network import Network
from mmt_ray.models.omninet import OmniNet
from mmt_ray.models.peripherals import FeaturePeripheral, Peripheral, TablePeripheral
from mmt_ray.models.streams.peripheral import StreamPeripheral

BACKBONE_DROPOUT = 0.2
"""Of a backbone's channels. Without it, a few thousand instances are learned by heart in three epochs."""


def build(settings: OmniNetSettings, schema: Schema) -> Network:
    def one() -> OmniNet:
        if schema.streams is not None:
            stretch = StreamPeripheral(sum(schema.streams.channels), settings.width)
            return OmniNet([stretch] * len(schema.steps), schema.target.outputs, settings)
        shared: dict[str, Peripheral] = {}  # arrivals that one backbone encodes alike learn together
        peripherals = []
        for encoder in schema.arrivals:
            peripheral = _peripheral(encoder, settings)
            if isinstance(encoder, MediaEncoder) and isinstance(encoder.arrival, Pretrained):
                peripheral = shared.setdefault(encoder.recipe, peripheral)
            peripherals.append(peripheral)
        return OmniNet(peripherals, schema.target.outputs, settings)

    return Members(one() for _ in range(settings.members))


def _peripheral(encoder: TableEncoder | MediaEncoder, settings: OmniNetSettings) -> Peripheral:
    if isinstance(encoder, TableEncoder):
        sizes = [category.size for category in encoder.categories]
        return TablePeripheral(len(encoder.numbers), sizes, settings.width, settings.bins)
    at_location = [0] + [-1] * (encoder.locations - 1)
    mean, scale = (torch.tensor(values)[at_location] for values in (encoder.mean, encoder.scale))
    arrival = encoder.arrival
    sequential, dropout = getattr(arrival, "frames", 1) > 1, BACKBONE_DROPOUT * isinstance(arrival, Pretrained)
    return FeaturePeripheral(arrival.kind, mean, scale, settings.width, sequential, arrival.gaps, dropout)
