"""The child studies that `auto` runs, for each kind of data."""

from dataclasses import dataclass, replace
from typing import Any

from mmt_ray.data.dataset import TrainingData
from mmt_ray.data.encoding import TableEncoder
from mmt_ray.experiment import Experiment
from mmt_ray.experiment.models import MODELS

OWN_SHARE = 0.3
MANY_CLASSES = 20
"""A boosting round grows a tree for each class. With more than this, a network gives more for its time."""

_TREES = {"model.name": "trees", "method": "baseline", "train.epochs": 3}
"""An epoch is a member, and the blend averages several runs, so each needs few."""
_OMNINET = {"model.name": "omninet", "method": "mwo"}


@dataclass(frozen=True)
class Child:
    name: str
    share: float
    """Of the budget. The shares of all children have a sum of 1."""
    settings: dict[str, Any]
    """Overrides of the experiment, by dotted key."""


def children(experiment: Experiment, data: TrainingData) -> list[Child]:
    """The most valuable first, so that a time limit costs the least. If the file's model is none of them, it leads."""
    model, built_in = experiment.model, _built_in(data)
    if any(child.settings["model.name"] == model.name for child in built_in):
        return built_in
    own = Child(model.name if model.name in MODELS else "own", OWN_SHARE, {})
    return [own, *(replace(child, share=child.share * (1 - OWN_SHARE)) for child in built_in)]


def _built_in(data: TrainingData) -> list[Child]:
    schema = data.schema
    if schema.streams:
        networks = [Child(name, 0.3, {"model.name": name, "method": "baseline"}) for name in ("cmfn", "grud")]
        return [Child("trees", 0.4, _TREES), *networks]
    has_media = not all(isinstance(arrival, TableEncoder) for arrival in schema.arrivals)
    if has_media or len(schema.target.classes) > MANY_CLASSES:
        return [Child("omninet", 0.85, _OMNINET), Child("trees", 0.15, _TREES)]
    return [
        Child("trees", 0.45, _TREES),
        Child("extra-trees", 0.3, _TREES | {"model.random_cuts": True}),
        Child("omninet", 0.25, _OMNINET),
    ]
