"""TuneBOHB whose model observes every result, and whose suggestions are seeded and vectorized.

HpBandSter fits the two density estimates. Its own sampling loops over candidates and dimensions in Python, and takes
100 to 200 ms for one config. Shapes: C candidates, N observations, D dimensions.
"""

import contextlib
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from ConfigSpace import Configuration
from ray.tune.search.bohb import TuneBOHB
from scipy.spatial.distance import cdist
from scipy.special import ndtr, ndtri

from mmt_ray.arrays import Floats, Ints
from mmt_ray.search.scheduler import METRIC
from mmt_ray.search.searcher import Observation, StudySearcher
from mmt_ray.store.records import Config, Origin

MIN_DENSITY = 1e-32


class BohbSearcher(StudySearcher, TuneBOHB):
    def _initialize_model(self) -> None:
        with _ignore_warnings():
            TuneBOHB.__init__(self, self.space.configurations, metric=METRIC, mode="max")

    def _observe_results(self, observations: Sequence[Observation]) -> None:
        """HpBandSter takes a failure as the worst loss. Each rung's model is fitted once, after its last result."""
        last_by_rung = {observation.rung: observation for observation in observations}
        for observation in observations:
            number, rung, reward = observation
            config = self.suggestions[number][0]
            self.trial_to_params[str(number)] = {key: config[key] for key in self.space.configurations}
            result = {METRIC: reward, "hyperband_info": {"budget": self.brackets.ladder.reduction**rung}}
            with _ignore_warnings():
                self.bohber.new_result(self.to_wrapper(str(number), result), observation is last_by_rung[rung])

    def _propose_config(self, number: int, seed: np.random.SeedSequence) -> tuple[Config, Origin]:
        bohb, space = self.bohber, self.space.configurations
        model_seed, space_seed = seed.generate_state(2).tolist()
        generator = np.random.default_rng(model_seed)
        if not bohb.kde_models or generator.random() < bohb.random_fraction:
            space.seed(space_seed)
            return dict(space.sample_configuration()), "random"
        models = bohb.kde_models[max(bohb.kde_models)]
        good, bad = ((models[name].data, models[name].bw, bohb.vartypes) for name in ("good", "bad"))
        candidates_CD = sample_candidates(*good, bohb.bw_factor, bohb.num_samples, generator)
        good_C, bad_C = (np.maximum(estimate_density(*model, candidates_CD), MIN_DENSITY) for model in (good, bad))
        return dict(Configuration(space, vector=candidates_CD[np.argmax(good_C / bad_C)])), "model"


def sample_candidates(
    points_ND: Floats, bandwidths_D: Floats, choice_counts_D: Ints, factor: float, count: int, rng: np.random.Generator
) -> Floats:
    """Perturb random points: numbers by a normal distribution truncated to [0, 1], and choices by resampling."""
    centers_CD, scales_D = points_ND[rng.integers(len(points_ND), size=count)], factor * bandwidths_D
    quantiles_CD = rng.uniform(ndtr(-centers_CD / scales_D), ndtr((1 - centers_CD) / scales_D))
    numbers_CD = np.clip(centers_CD + scales_D * ndtri(quantiles_CD), 0, 1)
    resampled_CD = rng.integers(np.maximum(choice_counts_D, 1), size=centers_CD.shape)
    choices_CD = np.where(rng.random(centers_CD.shape) < bandwidths_D, resampled_CD, centers_CD)
    return np.where(choice_counts_D > 0, choices_CD, numbers_CD)


def estimate_density(points_ND: Floats, bandwidths_D: Floats, choice_counts_D: Ints, candidates_CD: Floats) -> Floats:
    """Return the mean product of Gaussian kernels for numbers (0 choices), and Aitchison–Aitken kernels for choices."""
    is_number_D = choice_counts_D == 0
    scales = bandwidths_D[is_number_D]
    distances_CN = cdist(candidates_CD[:, is_number_D] / scales, points_ND[:, is_number_D] / scales, "sqeuclidean")
    kernels_CN = np.exp(-distances_CN / 2) / np.prod(scales * np.sqrt(2 * np.pi))
    for axis in np.flatnonzero(~is_number_D):
        other_count = choice_counts_D[axis] - 1
        bandwidth = min(bandwidths_D[axis], other_count / (other_count + 1))  # at that bound the kernel is uniform
        kernels_CN *= np.where(candidates_CD[:, [axis]] == points_ND[:, axis], 1 - bandwidth, bandwidth / other_count)
    return np.asarray(kernels_CN.mean(1))


def _ignore_warnings() -> contextlib.AbstractContextManager[Any]:
    """HpBandSter calls ConfigSpace by deprecated names."""
    return warnings.catch_warnings(action="ignore")
