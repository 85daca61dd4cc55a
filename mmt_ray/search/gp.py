"""A Latin hypercube, and then the points that a Gaussian process on all rungs' results expects most of."""

from collections.abc import Sequence

import numpy as np

from mmt_ray.arrays import Floats, Ints
from mmt_ray.search.searcher import Observation, StudySearcher
from mmt_ray.search.surrogate import Surrogate, choice_at
from mmt_ray.store.records import Config, Origin

MOST_DESIGN = 10
"""Trials that are spread out before the model picks. With fewer, it settles on the first slope that it finds."""
MOST_RESULTS, MOST_PENDING = 128, 64
"""What one fit sees, which bounds a pick's cost."""
OPTIMISM = 0.8
"""A point scores its expected reward and so many standard deviations."""
CANDIDATES, PARENTS, GENERATIONS = 96, 8, 6


class GpSearcher(StudySearcher):
    def _initialize_model(self) -> None:
        self._domains = [self.space.configurations[name] for name in self.space.names]
        self._choices = [len(getattr(domain, "choices", ())) for domain in self._domains]
        self._rewards: dict[tuple[int, int], float] = {}
        self._variances_V: Floats | None = None
        """Fitted once for each set of results, and so shared by the suggestions of a group."""

    def _observe_results(self, observations: Sequence[Observation]) -> None:
        self._rewards |= {(number, rung): reward for number, rung, reward in observations}
        self._variances_V = None

    def _propose_config(self, number: int, seed: np.random.SeedSequence) -> tuple[Config, Origin]:
        rng, axes = np.random.default_rng(seed), len(self._domains)
        size = min(MOST_DESIGN, axes + 3)
        cube, row = divmod(number - len(self.space.first), size)
        spare_CD = rng.random((CANDIDATES, axes))
        if cube == 0 or len(self._rewards) < 2:
            strata = np.random.default_rng([self.seed, cube, axes]).random((size, axes)).argsort(0)
            return self._untried(np.vstack([(strata[row] + rng.random(axes)) / size, spare_CD])), "random"
        surrogate, known = self._fit()
        return self._untried(np.vstack([_climb(surrogate, np.vstack([known, spare_CD]), rng), spare_CD])), "model"

    def _fit(self) -> tuple[Surrogate, Floats]:
        """The model, and the points that it saw: the best results, and an even sample of the others."""
        keys = sorted(self._rewards)  # the order of their arrival is not stored
        numbers_N, rungs_N = np.array(keys).T
        rewards_N = standardised(np.array([self._rewards[key] for key in keys]), rungs_N)
        best, others = np.split(np.argsort(-rewards_N, kind="stable"), [MOST_RESULTS // 2])
        sample = np.linspace(0, len(others) - 1, min(len(others), MOST_RESULTS // 2)).astype(int)
        kept = np.concatenate([best, others[sample]])
        pending = sorted(self.suggestions.keys() - set(numbers_N.tolist()))[-MOST_PENDING:]
        points, waiting = np.split(self._points([*numbers_N[kept], *pending]), [len(kept)])
        below = self.brackets.ladder.top - rungs_N[kept]
        surrogate = Surrogate(self._choices, points, below, rewards_N[kept], waiting, self._variances_V)
        self._variances_V = surrogate.variances_V
        return surrogate, points

    def _points(self, numbers: list[int]) -> Floats:
        columns = []
        for domain, choices in zip(self._domains, self._choices, strict=True):
            values = [self.suggestions[number][0][domain.name] for number in numbers]
            if choices:
                columns.append([(domain.choices.index(value) + 0.5) / choices for value in values])
            else:
                columns.append(domain.to_vector(np.array(values)))
        return np.array(columns).T

    def _untried(self, points_CD: Floats) -> Config:
        """The first that is new, if any is. All trials share one training seed, so a repeat would teach nothing."""
        columns = [
            [domain.choices[n] for n in choice_at(column, choices)]
            if choices
            else np.clip(domain.to_value(column), domain.lower, domain.upper).tolist()
            for domain, choices, column in zip(self._domains, self._choices, points_CD.T, strict=True)
        ]
        configs = [dict(zip(self.space.names, row, strict=True)) for row in zip(*columns, strict=True)]
        tried = [config for config, _ in self.suggestions.values()]
        return next((config for config in configs if config | self.space.fixed not in tried), configs[0])


def standardised(rewards_N: Floats, rungs_N: Ints) -> Floats:
    """About each rung's mean, with variance 1. A run that collapsed is only very bad, and a failure is a little worse.

    Left as they are, these would make all the other differences look like noise.
    """
    sound_N, scores_N = np.isfinite(rewards_N), np.zeros(len(rewards_N))
    for rung in np.unique(rungs_N[sound_N]):
        rewards = rewards_N[here := sound_N & (rungs_N == rung)]
        if (lead := rewards.max() - (median := np.median(rewards))) > 0:
            rewards = np.maximum(rewards, median - 6 * lead)
        scores_N[here] = rewards - rewards.mean()
    if scores_N.any():
        scores_N /= np.sqrt(np.mean(scores_N[sound_N] ** 2))
    return np.where(sound_N, scores_N, scores_N.min() - 1)


def _climb(surrogate: Surrogate, points_CD: Floats, rng: np.random.Generator) -> Floats:
    """Points that score well, the best first. Crossing them axis by axis suits a model that is nearly additive."""

    def ranked(points: Floats) -> Floats:
        mean, deviation = surrogate.predict(points)
        return points[np.argsort(-mean - OPTIMISM * deviation, kind="stable")]

    points_CD, shape = ranked(points_CD), (CANDIDATES, points_CD.shape[1])
    for generation in range(GENERATIONS):
        children_CD = np.take_along_axis(points_CD, rng.integers(PARENTS, size=shape), 0)
        children_CD = np.clip(children_CD + rng.normal(0, 0.3, shape) * (rng.random(shape) < 0.25), 0, 1)
        points_CD = ranked(np.vstack([points_CD[:PARENTS], children_CD]) if generation else children_CD)
    return points_CD
