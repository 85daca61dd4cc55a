"""The final figures of a trained model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mmt_ray.arrays import Floats
from mmt_ray.data.dataset import Dataset, Schema
from mmt_ray.data.splits import Split
from mmt_ray.training.protocols import Predictor
from mmt_ray.training.reward import Reward

BINS = 10
MIN_PER_BIN = 10
"""Reports show the bins, and must not give away single rows."""


@dataclass(frozen=True)
class Evaluation:
    val_reward: float
    test_reward: float
    metric: str
    val_metrics: dict[str, float | None]
    test_metrics: dict[str, float | None]

    @classmethod
    def of(cls, on_val: Floats, on_test: Floats, reward: Reward, dataset: Dataset) -> Self:
        val, test = reward(on_val, dataset.training.val), reward(on_test, dataset.test)
        return cls(val.reward, test.reward, reward.metric.name, val.metrics, test.metrics)


def evaluate(predictor: Predictor, reward: Reward, dataset: Dataset) -> Evaluation:
    on_val, on_test = (predictor.predict(split.arrivals) for split in (dataset.training.val, dataset.test))
    return Evaluation.of(on_val, on_test, reward, dataset)


def calibration(predictions: Floats, split: Split, schema: Schema) -> dict[str, dict[str, Any]]:
    """By step, the weighted means of what was `predicted` and `observed`, in bins of about equal `counts`.

    Of two classes it is the positive one's probability, of more the likeliest one's. Tiny steps are left out.
    """
    curves, target, counted = {}, schema.target, split.counted
    for step, name in enumerate(schema.steps):
        rows = counted[:, step]
        if rows.sum() < MIN_PER_BIN:
            continue
        answers, observed, weights = predictions[rows, step], split.labels[rows], split.weights[rows]
        if target.positive is not None:
            predicted, observed = answers[:, target.positive], (observed == target.positive).astype(float)
        elif target.classes:
            predicted, observed = answers.max(1), (observed == answers.argmax(1)).astype(float)
        else:
            predicted = answers[:, 0]
        order = np.argsort(predicted)
        bins = np.split(order, _cuts(predicted[order]))
        curves[name] = {
            "predicted": [float(np.average(predicted[members], weights=weights[members])) for members in bins],
            "observed": [float(np.average(observed[members], weights=weights[members])) for members in bins],
            "counts": [len(members) for members in bins],
        }
    return curves


def _cuts(ordered: Floats) -> list[int]:
    """Where bins start. Equal predictions stay together, or the order of the table's rows would shape the curve."""
    size, cuts = max(MIN_PER_BIN, len(ordered) // BINS), [0]
    while len(cuts) < BINS and cuts[-1] + size <= len(ordered):
        cut = int(np.searchsorted(ordered, ordered[cuts[-1] + size - 1], "right"))
        if len(ordered) - cut < MIN_PER_BIN:
            break
        cuts.append(cut)
    return cuts[1:]
