"""Several predictors as one."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, NonNegativeFloat

from mmt_ray.arrays import Floats
from mmt_ray.data.dataset import Schema
from mmt_ray.data.encoding import Encoded
from mmt_ray.training import model_files
from mmt_ray.training.protocols import Parts, Predictor


class _Description(BaseModel):
    kind: Literal["blend"] = "blend"
    members: list[dict[str, Any]]
    weights: list[list[NonNegativeFloat]]


def blended(predictions: Sequence[Floats], weights: Floats) -> Floats:
    """(instance, step, output), by weights (member, step). A member may leave out the steps after its last weight."""
    total_NTO = np.zeros(max(member.shape for member in predictions))
    for member_NTO, shares_T in zip(predictions, weights / weights.sum(0), strict=True):
        steps = member_NTO.shape[1]
        total_NTO[:, :steps] += shares_T[:steps, None] * member_NTO
    return total_NTO


class Blend:
    """At each step, a weighted mean of its members' predictions. A member that has no weight at any step is dropped."""

    def __init__(self, predictors: Sequence[Predictor], weights: Floats) -> None:
        """`weights` is (member, step). Each step's are scaled to a sum of 1."""
        weights_MT = np.asarray(weights, float)
        shape = (len(predictors), len(predictors[0].schema.steps) if predictors else 1)
        if weights_MT.shape != shape or not (np.isfinite(weights_MT) & (weights_MT >= 0) & weights_MT.any(0)).all():
            raise ValueError("A blend needs a weight of 0 or more for each member and step, and one above 0 a step.")
        used = np.flatnonzero(weights_MT.any(1)).tolist()
        self.members, self.weights = [predictors[member] for member in used], weights_MT[used]
        self.schema = predictors[0].schema

    def predict(self, arrivals: Sequence[Encoded]) -> Floats:
        weights_MT = self.weights[:, : len(arrivals)]
        steps = {n: len(np.trim_zeros(weights_T, "b")) for n, weights_T in enumerate(weights_MT) if weights_T.any()}
        return blended([self.members[n].predict(arrivals[:last]) for n, last in steps.items()], weights_MT[[*steps]])

    def parts(self) -> Parts:
        members = [member.parts() for member in self.members]
        description = _Description(members=[parts.description for parts in members], weights=self.weights.tolist())
        arrays = {f"{n}/{name}": array for n, parts in enumerate(members) for name, array in parts.arrays.items()}
        return Parts(description.model_dump(mode="json"), arrays)

    @classmethod
    def from_parts(cls, parts: Parts, schema: Schema) -> Self:
        description, members = _Description.model_validate(parts.description), []
        for n, member in enumerate(description.members):
            own = {name.partition("/")[2]: array for name, array in parts.arrays.items() if name.startswith(f"{n}/")}
            members.append(model_files.from_parts(Parts(member, own), schema))
        return cls(members, np.array(description.weights))
