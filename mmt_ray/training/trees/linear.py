"""The linear model that boosting starts from. Trees need many rows to draw the slope that it draws at once."""

import warnings
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression, Ridge

from mmt_ray.arrays import Floats, Ints
from mmt_ray.training.trees.features import Examples
from mmt_ray.training.trees.summaries import Matrix, mean_of

CLIP = 3
COMMON_CATEGORIES = 32
PENALTIES = (300.0, 30.0, 3.0, 0.3)
ABSENT = -30.0
"""The score of a class that no training row has."""


class LinearStart(NamedTuple):
    numbers: Ints
    mean: Matrix
    scale: Matrix
    gaps: Ints
    """The columns whose being missing is a feature."""
    codes: Ints
    """(2, feature): a column of categories, and one of them."""
    slopes: Floats
    """(feature, score). There is one score for a number or for two classes, and else one for each class."""
    bias: Floats

    def __call__(self, values: Matrix) -> Floats:
        """(instance, score)"""
        return np.asarray(self._design(values) @ self.slopes + self.bias)

    def _design(self, values: Matrix) -> Matrix:
        scores = np.clip((values[:, self.numbers] - self.mean) / self.scale, -CLIP, CLIP)
        marks = np.isnan(values[:, self.gaps]), values[:, self.codes[0]] == self.codes[1]
        return np.concatenate([np.where(np.isnan(scores), 0, scores), *marks], 1, dtype=np.float32)

    @classmethod
    def fit(cls, train: Examples, val: Examples, classes: int, share: float) -> Self:
        """`share` of the way from the labels' own distribution to a penalised regression on the features."""
        start = cls._unfitted(train, share > 0)
        design = start._design(train.values)
        centre = design.mean(0)
        slopes, bias = np.zeros((design.shape[1], classes or 1)), _prior(train, classes)
        if design.size and np.ptp(train.labels):
            val = val._replace(values=start._design(val.values) - centre)
            slopes, fitted = _regression(train._replace(values=design - centre), val, classes)
            slopes, bias = share * slopes, share * (fitted - centre @ slopes) + (1 - share) * bias
        if classes == 2:
            slopes, bias = np.diff(slopes), np.diff(bias)
        return start._replace(slopes=slopes, bias=bias)

    @classmethod
    def _unfitted(cls, train: Examples, wanted: bool) -> Self:
        values = train.values if wanted else train.values[:, :0]
        mean = mean_of(values[None])[0]
        scale = np.sqrt(mean_of((values - mean)[None] ** 2))[0]
        numbers = np.setdiff1d(np.flatnonzero(scale > 1e-6 * np.abs(mean)), train.categories).astype(np.int64)
        gaps = np.flatnonzero(np.isnan(values).any(0))
        pairs = []
        for column in train.categories if wanted else []:
            codes, counts = np.unique(values[:, column], return_counts=True)
            pairs += [(column, code) for code in codes[np.argsort(-counts, kind="stable")[:COMMON_CATEGORIES]]]
        common = np.array(pairs, np.int64).reshape(-1, 2).T
        return cls(numbers, mean[numbers], scale[numbers], gaps, common, np.empty(0), np.empty(0))


def _prior(train: Examples, classes: int) -> Floats:
    if not classes:
        return np.array([np.average(train.labels, weights=train.weights)])
    shares = np.bincount(train.labels.astype(int), train.weights, classes) / train.weights.sum()
    return np.asarray(np.log(np.maximum(shares, np.exp(ABSENT))))


def _regression(train: Examples, val: Examples, classes: int) -> tuple[Floats, Floats]:
    """Slopes (feature, output) and biases. The penalty is lowered for as long as that lowers the validation loss."""
    best, least = _penalised(train, classes, PENALTIES[0]), np.inf
    for penalty in PENALTIES if len(val.labels) else ():
        slopes, bias = best if least == np.inf else _penalised(train, classes, penalty)
        scores = val.values @ slopes + bias
        if classes:
            losses = -log_softmax(scores, 1)[np.arange(len(scores)), val.labels.astype(int)]
        else:
            losses = (scores[:, 0] - val.labels) ** 2
        if (loss := losses @ val.weights) >= least:
            break
        best, least = (slopes, bias), loss
    return best


def _penalised(train: Examples, classes: int, penalty: float) -> tuple[Floats, Floats]:
    model = LogisticRegression(C=1 / penalty, max_iter=60, tol=1e-3) if classes else Ridge(penalty)
    with warnings.catch_warnings(action="ignore"):  # a rough fit will do, since the trees go on from it
        model.fit(train.values, train.labels, train.weights)
    slopes, bias = np.zeros((train.values.shape[1], classes or 1)), np.full(classes or 1, ABSENT)
    seen = model.classes_.astype(int) if classes else np.array([0])
    bias[seen] = 0
    fitted = seen[1:] if len(seen) == 2 else seen  # of two classes, the first is the zero of the scale
    slopes[:, fitted], bias[fitted] = np.atleast_2d(model.coef_).T, model.intercept_
    return slopes, bias
