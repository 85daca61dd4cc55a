"""The searchers' true regret on noisy test functions, under the product's brackets and without Ray.

Usage: python -m benchmarks.searchers [--budget N] [--seeds N] [--first-seed N] [--noise SD]
                                      [--default anywhere|centre|near] [--only NAME ...]

docs/searchers.md describes the functions. The peer `tpe` needs Optuna.
"""

import argparse
import time
import warnings
from collections import deque
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
from ConfigSpace import Categorical, ConfigurationSpace, Float, Integer
from ray.tune.search.bohb import TuneBOHB

from mmt_ray.search.brackets import Brackets
from mmt_ray.search.ladder import Ladder
from mmt_ray.search.searcher import StudySearcher, make_searcher

LADDER = Ladder((3, 9), 3, restarts=False)
SLOTS = 2
FAMILIES = ("mixed", "few", "rotated", "rippled", "edge", "weights")
LEVELS = 3
"""A category or an integer is 0, 1 or 2, and stands for 0, ½ or 1."""


class Problem:
    """A regret on the unit cube that is 0 at a random optimum and 1, on average, at a random point."""

    def __init__(self, family, dimensions, seed, noise=0.1, default="anywhere"):
        self.family, self.noise, self.key = family, noise, [FAMILIES.index(family), dimensions, seed]
        rng, axes = np.random.default_rng(self.key), np.arange(dimensions)
        self.discrete = (axes % 2 == 1) & (family == "mixed")
        self.optimum = self._snap(rng.random(dimensions))
        self.importance = rng.lognormal(0, 1, dimensions)
        if family == "few":
            self.importance[rng.permutation(dimensions)[3:]] *= 0.01
        if family == "edge":
            self.optimum = np.clip(2 * self.optimum - 0.5, 0, 1)
        if family == "weights":
            self.optimum[1:] = (self.optimum[1:] + np.linspace(*rng.random(2), dimensions - 1)) / 2
        self.rotation = np.linalg.qr(rng.normal(size=(dimensions, dimensions)))[0]
        self.early_optimum = np.clip(self.optimum + rng.normal(0, 0.1, dimensions), 0, 1)
        self.scale = self._loss(self._snap(rng.random((2000, dimensions))), self.optimum).mean()

        names = [f"mwo.weights.{axis}" if axis and family == "weights" else f"x{axis}" for axis in axes]
        configurations = ConfigurationSpace()
        kinds = [partial(Categorical, items=range(LEVELS)), partial(Integer, bounds=(0, LEVELS - 1))]
        configurations.add(
            [kinds[n // 2 % 2](name) if self.discrete[n] else Float(name, (0, 1)) for n, name in enumerate(names)]
        )
        self.space = SimpleNamespace(configurations=configurations, names=names, fixed={})
        defaults = {
            "anywhere": rng.random(dimensions),
            "centre": np.full(dimensions, 0.5),
            "near": np.clip(self.optimum + rng.normal(0, 0.2, dimensions), 0, 1),
        }
        self.space.first = [self.config(defaults[default])]

    def _snap(self, points):
        return np.where(self.discrete, np.minimum(points * LEVELS // 1, LEVELS - 1) / (LEVELS - 1), points)

    def config(self, point):
        values = zip(self.space.names, self._snap(point).tolist(), self.discrete, strict=True)
        return {name: round(value * (LEVELS - 1)) if discrete else value for name, value, discrete in values}

    def _loss(self, points, optimum):
        gap = _shares(points) - _shares(optimum) if self.family == "weights" else points - optimum
        if self.family == "rotated":
            gap = gap @ self.rotation
        if self.family == "rippled":
            return 1 - np.exp(
                -2 * (abs(gap) + 0.1 * (1 - np.cos(6 * np.pi * gap))) @ self.importance / self.importance.sum()
            )
        return gap**2 @ self.importance

    def regret(self, config, early=False):
        point = np.array([config[name] for name in self.space.names]) / np.where(self.discrete, LEVELS - 1, 1)
        return self._loss(point, self.early_optimum if early else self.optimum) / self.scale

    def reward(self, config, number, rung):
        """A short run is worse, steeper and noisier than a full one, and has an optimum of its own."""
        noise = np.random.default_rng([*self.key, number, rung + 1]).normal(0, self.noise)
        return noise - self.regret(config) if rung else 1.5 * noise - 0.5 - 1.3 * self.regret(config, early=True)


def _shares(points):
    """Only the ratios of the weights, which follow the first axis, count."""
    weights = 0.01 + 0.99 * points[..., 1:]
    return np.concatenate([points[..., :1], np.sqrt(weights / weights.mean(-1, keepdims=True)) / 2], -1)


class Random(StudySearcher):
    def _initialize_model(self):
        self.space.configurations.seed(self.seed)

    def _observe_results(self, observations):
        pass

    def _propose_config(self, number, seed):
        return self.space.configurations.sample_configuration(), "random"


class Stock(StudySearcher):
    """TuneBOHB, told of the results at which a trial pauses or ends. Tune itself withholds some of the latter."""

    def _initialize_model(self):
        np.random.seed(self.seed)
        self.stock = TuneBOHB(self.space.configurations, metric="reward", mode="max", seed=self.seed)
        self.stock.trial_to_params["0"] = self.space.first[0]
        self.first_rungs = [trial.rung for trial in self.brackets.trials]

    def _observe_results(self, observations):
        for number, rung, reward in observations:
            if rung >= self.first_rungs[number]:
                self.stock.on_trial_result(str(number), {"reward": reward, "hyperband_info": {"budget": 3**rung}})

    def _propose_config(self, number, seed):
        return self.stock.suggest(str(number)), "model"


class Tpe(StudySearcher):
    """Optuna's TPE on each trial's short run, which all trials have."""

    def _initialize_model(self):
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(n_startup_trials=5, multivariate=True, seed=self.seed)
        self.study, self.asked = optuna.create_study(direction="maximize", sampler=sampler), {}
        kinds = optuna.distributions
        self.distributions = {
            name: kinds.CategoricalDistribution(domain.choices)
            if hasattr(domain, "choices")
            else (kinds.IntDistribution if domain.upper > 1 else kinds.FloatDistribution)(domain.lower, domain.upper)
            for name, domain in self.space.configurations.items()
        }
        self.study.enqueue_trial(self.space.first[0])
        self._propose_config(0, None)

    def _observe_results(self, observations):
        for number, rung, reward in observations:
            if not rung:
                self.study.tell(self.asked[number], reward)

    def _propose_config(self, number, seed):
        self.asked[number] = self.study.ask(self.distributions)
        return self.asked[number].params, "model"


SEARCHERS = {
    "stock": Stock,
    "random": Random,
    "bohb": partial(make_searcher, "bohb"),
    "gp": partial(make_searcher, "gp"),
    "tpe": Tpe,
}


def search(make, problem, budget, seed):
    """The true regret of the full training with the best noisy reward. Slots take turns, a third of a run at a time."""
    brackets, busy = Brackets(LADDER, LADDER.plan(budget * LADDER.epochs[-1])), deque()
    searcher = make(problem.space, seed, brackets, None, {})
    while not brackets.finished:
        while (
            len(busy) < SLOTS and (number := next((n for n in brackets.runnable() if n not in busy), None)) is not None
        ):
            searcher.suggest_configs([number])
            busy.append(number)
        number = busy.popleft()
        length, done = brackets.position(number)
        epoch = done + LADDER.epochs[0]
        brackets.record(number, length, epoch, problem.reward(searcher.suggestions[number][0], number, epoch == length))
        searcher.update_model()
        if brackets.trials[number].state == "running":
            busy.append(number)
    complete = [n for n, trial in enumerate(brackets.trials) if trial.state == "complete"]
    return problem.regret(searcher.suggestions[max(complete, key=lambda n: brackets.trials[n].rewards[LADDER.top])][0])


def measure(searchers, seeds, budget=15, **options):
    """A row for each problem and a column for each searcher, and each searcher's CPU seconds a study."""
    problems = {(d, f, s): Problem(f, d, s, **options) for d in (8, 17) for f in FAMILIES for s in seeds}
    index = pd.MultiIndex.from_tuples(problems, names=["dimensions", "family", "seed"])
    regrets, seconds = pd.DataFrame(index=index), {}
    for name, make in searchers.items():
        start = time.process_time()
        regrets[name] = [search(make, problem, budget, seed) for (*_, seed), problem in problems.items()]
        seconds[name] = round((time.process_time() - start) / len(problems), 3)
    regrets["centre"] = [problem.regret(problem.config(np.full(d, 0.5))) for (d, *_), problem in problems.items()]
    return regrets, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=15)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--noise", type=float, default=0.1)
    parser.add_argument("--default", choices=["anywhere", "centre", "near"], default="anywhere")
    parser.add_argument("--only", nargs="+", choices=SEARCHERS, default=["random", "bohb", "gp"])
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # HpBandSter's
    searchers = {name: SEARCHERS[name] for name in ["stock", *args.only]}
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    regrets, seconds = measure(searchers, seeds, args.budget, noise=args.noise, default=args.default)
    print(regrets.groupby(["dimensions", "family"], sort=False).mean().round(3))
    for dimensions, rows in regrets.groupby("dimensions"):
        draws = rows.to_numpy()[np.random.default_rng(0).integers(len(rows), size=(2000, len(rows)))].mean(1)
        low, high = np.quantile(draws / draws[:, :1], [0.025, 0.975], axis=0)
        summary = {"regret": rows.mean(), "of stock": rows.mean() / rows["stock"].mean(), "2.5%": low, "97.5%": high}
        print(f"\n{dimensions} dimensions\n{pd.DataFrame(summary).T.round(3)}")
    print("\nCPU seconds a study:", seconds)


if __name__ == "__main__":
    main()
