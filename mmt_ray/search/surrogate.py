"""A Gaussian process for a few noisy results in many dimensions, most of whose prior is one curve for each axis.

Only variances are fitted, so the kernels are computed once and a fit takes milliseconds.
Shapes: N results, C candidates, D axes, F features, V variances.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from mmt_ray.arrays import Floats, Ints

# The prior, for rewards whose variance is 1.
AXES, JOINT, SHORT, NOISE = 1.4, 0.08, 0.05, 0.06
"""Median variances: of all axes' curves together, of their interplay, of what only a short run shows, and of noise."""
LEVEL = 10.0
"""The variance of the mean reward, and of each short rung's offset from it."""
SLOPE, BEND, TWIST = 1.73, 0.67, 0.66
"""The sizes of a curve's first three Legendre polynomials."""
DOME = 4.0
"""How far the reward is expected to fall towards the ends of a range, for each unit of the axis's own spread."""
MOST_LOG_SHIFT = 5.0
"""Bounds each variance about its median, so that the covariance can always be factorised."""


class Surrogate:
    """Points lie in the unit cube. A category's axis is cut into equal parts, one for each of its `choices`.

    `choices` is 0 for a number. `below_N` counts the rungs between each result and a full training. `pending` points
    have no result yet, and lessen the doubt about their surroundings as if they had.
    `variances_V` are those of an earlier fit to the same results.
    """

    def __init__(
        self,
        choices: Sequence[int],
        points_ND: Floats,
        below_N: Ints,
        rewards_N: Floats,
        pending: Floats,
        variances_V: Floats | None = None,
    ) -> None:
        self._choices_D, self._count = np.array(choices), len(rewards_N)
        self._numbers = np.flatnonzero(self._choices_D == 0)
        self._categories = np.repeat(np.arange(len(choices)), choices)
        self._levels = np.concatenate([np.arange(count) for count in choices])
        self._axis_F = np.concatenate([self._numbers, self._categories, self._numbers, self._numbers])

        self._features = self._expand(np.vstack([points_ND, pending]))
        below = np.concatenate([below_N, np.zeros(len(pending))])
        same_short = (below[:, None] == below) & (below > 0)
        self._level = LEVEL * (1 + same_short)
        short = same_short * (self._features @ self._features.T) / len(choices)
        self._kernels = np.array([self._joint(self._features), short, np.eye(len(below))])

        self._rewards_N, self._offsets = rewards_N, self._off_centre(points_ND)
        self._prior_V = np.log([*[AXES / len(choices)] * len(choices), JOINT, SHORT, NOISE])
        self.variances_V = self._fit_variances() if variances_V is None else variances_V
        residuals_N = rewards_N + self._offsets @ self._domes(self.variances_V)
        self._weights_N = np.linalg.solve(self._covariance(self.variances_V, self._count), residuals_N)
        self._precision = np.linalg.inv(self._covariance(self.variances_V, len(below)))

    def _fit_variances(self) -> Floats:
        bounds = [(median - MOST_LOG_SHIFT, median + MOST_LOG_SHIFT) for median in self._prior_V]
        fit = minimize(self.misfit, self._prior_V, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 8})
        return np.exp(fit.x)

    def predict(self, points_CD: Floats) -> tuple[Floats, Floats]:
        """The mean and standard deviation of a full training's reward, without its noise."""
        features_CF, joint = self._expand(points_CD), self.variances_V[-3]
        scaled_CF = features_CF * self.variances_V[self._axis_F]
        cross = scaled_CF @ self._features.T + joint * self._joint(features_CF) + LEVEL
        prior_C = -self._off_centre(points_CD) @ self._domes(self.variances_V)
        variance_C = (scaled_CF * features_CF).sum(1) + joint + LEVEL - (cross @ self._precision * cross).sum(1)
        return prior_C + cross[:, : self._count] @ self._weights_N, np.sqrt(np.maximum(variance_C, 0))

    def misfit(self, logs_V: Floats) -> tuple[float, Floats]:
        """The negative log posterior of the variances, whose logarithms have standard normal priors; its gradient."""
        variances_V, shift_V, count = np.exp(logs_V), logs_V - self._prior_V, self._count
        domes, features_NF = self._domes(variances_V), self._features[:count]
        factor = cho_factor(self._covariance(variances_V, count), check_finite=False)
        precision_NN = cho_solve(factor, np.eye(count), check_finite=False)
        residuals_N = self._rewards_N + self._offsets @ domes
        weights_N = precision_NN @ residuals_N
        slack_NN = precision_NN - np.outer(weights_N, weights_N)
        of_axes_D = np.bincount(self._axis_F, (slack_NN @ features_NF * features_NF).sum(0))
        of_kernels = (self._kernels[:, :count, :count] * slack_NN).sum((1, 2))
        gradient_V = variances_V * np.concatenate([of_axes_D, of_kernels]) / 2 + shift_V
        gradient_V[self._numbers] += domes * (weights_N @ self._offsets) / 2
        return float((residuals_N @ weights_N + shift_V @ shift_V) / 2 + np.log(np.diag(factor[0])).sum()), gradient_V

    def _covariance(self, variances_V: Floats, count: int) -> Floats:
        features = self._features[:count]
        others = np.einsum("k,kij->ij", variances_V[-3:], self._kernels[:, :count, :count])
        covariance: Floats = (features * variances_V[self._axis_F]) @ features.T + others + self._level[:count, :count]
        return covariance

    def _expand(self, points: Floats) -> Floats:
        z, choices = 2 * points[:, self._numbers] - 1, self._choices_D[self._categories]
        chosen = choice_at(points[:, self._categories], choices) == self._levels
        return np.hstack([SLOPE * z, chosen - 1 / choices, BEND * (1.5 * z**2 - 0.5), TWIST * z * (2.5 * z**2 - 1.5)])

    def _joint(self, features: Floats) -> Floats:
        """Matérn 3/2 between these points and the known ones, on the features that are linear."""
        linear = len(self._numbers) + len(self._categories)
        distance = cdist(features[:, :linear], self._features[:, :linear]) * np.sqrt(1.5 / len(self._choices_D))
        kernel: Floats = (1 + distance) * np.exp(-distance)
        return kernel

    def _off_centre(self, points: Floats) -> Floats:
        return (points[:, self._numbers] - 0.5) ** 2

    def _domes(self, variances_V: Floats) -> Floats:
        return DOME * np.sqrt(variances_V[self._numbers])


def choice_at(positions: Floats, choices: int | Ints) -> Ints:
    """Which of so many equal parts of the unit interval each position lies in."""
    return np.minimum(positions * choices, choices - 1).astype(np.int64)
