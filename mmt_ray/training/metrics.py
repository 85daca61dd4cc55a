"""Metrics, and how each becomes a score in [0, 1] that rises as the model gets better."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpy.typing as npt

from mmt_ray import dotted
from mmt_ray.arrays import Floats, Mask
from mmt_ray.data.target import Target
from mmt_ray.errors import InputError
from mmt_ray.experiment.reward import METRICS
from mmt_ray.training.own_scores import own_score

# Labels (n,), predictions (n, outputs), weights (n,) above 0, and what they stand for.
Measure = Callable[[Floats, Floats, Floats, Target], float]


@dataclass(frozen=True)
class Metric:
    measure: Measure
    score: Callable[[float, Target], float] = lambda value, _: value
    for_classes: bool = True
    needs_variety: bool = False
    """Whether it means nothing on samples that all have one label."""
    name: str = ""
    """As the experiment file has it. `choose_metric` fills it in."""


# These run after every epoch and in every resample. scikit-learn's take a second to import and check each call's input.


def _tally(classes: npt.NDArray[Any], w: Floats, target: Target) -> Floats:
    """The weight of each class. The last place is for classes that the model never saw."""
    return np.bincount(classes.astype(np.intp), w, len(target.classes) + 1).astype(float)


def _by_class(y: Floats, w: Floats, target: Target) -> list[int]:
    """The classes to average over: the positive one of two, or else all that occur."""
    if target.positive is not None:
        return [target.positive]
    return [int(label) for label in np.flatnonzero(_tally(y, w, target)[:-1])]


def _accuracy(y: Floats, p: Floats, w: Floats, _: Target) -> float:
    return float((w * (p.argmax(1) == y)).sum() / w.sum())


def _balanced_accuracy(y: Floats, p: Floats, w: Floats, target: Target) -> float:
    true, found = _tally(y, w, target), _tally(y, w * (p.argmax(1) == y), target)
    return float(np.mean(found[true > 0] / true[true > 0]))


def _f1(y: Floats, p: Floats, w: Floats, target: Target) -> float:
    answers, classes = p.argmax(1), _by_class(y, w, target)
    found = _tally(y, w * (answers == y), target)[classes]
    both = (_tally(y, w, target) + _tally(answers, w, target))[classes]
    return float(np.mean(2 * found / np.where(both > 0, both, 1)))


def _ranked(is_positive: Mask, scores: Floats, w: Floats) -> tuple[Floats, Floats]:
    """The weights of the positives and of the negatives at each distinct score, from the highest down."""
    order = np.argsort(-scores)
    scores, w, is_positive = scores[order], w[order], is_positive[order]
    ranks = np.concatenate(([0], np.cumsum(scores[1:] != scores[:-1])))
    return np.bincount(ranks, w * is_positive).astype(float), np.bincount(ranks, w * ~is_positive).astype(float)


def _auroc(positives: Floats, negatives: Floats) -> float:
    above = positives.cumsum() - positives / 2  # a tie counts half
    return float((above * negatives).sum() / (positives.sum() * negatives.sum()))


def _average_precision(positives: Floats, negatives: Floats) -> float:
    precision = positives.cumsum() / (positives + negatives).cumsum()
    return float((precision * positives).sum() / positives.sum())


def _one_against_rest(area: Callable[[Floats, Floats], float]) -> Measure:
    def measure(y: Floats, p: Floats, w: Floats, target: Target) -> float:
        areas = [area(*_ranked(y == k, p[:, k], w)) for k in _by_class(y, w, target)]
        return sum(areas) / len(areas)

    return measure


def _mae(y: Floats, p: Floats, w: Floats, _: Target) -> float:
    return float(np.average(np.abs(p[:, 0] - y), weights=w))


def _mse(y: Floats, p: Floats, w: Floats, _: Target) -> float:
    return float(np.average((p[:, 0] - y) ** 2, weights=w))


def _pearson(y: Floats, p: Floats, w: Floats, _: Target) -> float:
    if np.ptp(p) == 0:
        return 0.0
    covariance = np.cov(y, p[:, 0], aweights=w, ddof=0)
    return float(np.clip(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]), -1, 1))


ACCURACY = Metric(_accuracy)
BALANCED_ACCURACY = Metric(_balanced_accuracy, needs_variety=True)
F1 = Metric(_f1, needs_variety=True)
AUROC = Metric(_one_against_rest(_auroc), needs_variety=True)
AVERAGE_PRECISION = Metric(_one_against_rest(_average_precision), needs_variety=True)
# A constant answer scores about 0.5 on each metric for numbers, as it does on AUROC.
MAE = Metric(_mae, lambda error, target: 1 / (1 + error / target.deviation), for_classes=False)
MSE = Metric(_mse, lambda error, target: 1 / (1 + error / target.scale**2), for_classes=False)
PEARSON = Metric(_pearson, lambda r, _: (1 + r) / 2, for_classes=False, needs_variety=True)


def _own_metric(name: str, for_classes: bool) -> Metric:
    function = own_score("reward.metric", name, "labels, predictions, weights", most=1)

    def measure(y: Floats, p: Floats, w: Floats, _: Target) -> float:
        return function(y.astype(np.int64) if for_classes else y, p, w)

    return Metric(measure, for_classes=for_classes, needs_variety=True, name=name)


def choose_metric(name: str | None, target: Target) -> Metric:
    """The named metric, or the default for this kind of label."""
    if name and ":" in name:
        return _own_metric(name, bool(target.classes))
    name = name or ("accuracy" if target.classes else "mae")
    metric: Metric = dotted.load(METRICS[name])
    if metric.for_classes != bool(target.classes):
        suitable = ", ".join(key for key in METRICS if dotted.load(METRICS[key]).for_classes == bool(target.classes))
        held, task = ("classes", "regression") if target.classes else ("numbers", "classification")
        raise InputError(
            f"reward.metric is {name}, but the label holds {held}. Choose from {suitable}, or set data.task to {task}."
        )
    return replace(metric, name=name)
