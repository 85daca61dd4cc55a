"""One toy problem, searched on a real Ray Tune by our searchers and scheduler."""

import math
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from ConfigSpace import ConfigurationSpace
from hpbandster.optimizers.config_generators.bohb import BOHB
from ray import tune
from ray.tune.schedulers import HyperBandForBOHB

from mmt_ray.search.brackets import Brackets
from mmt_ray.search.groups import GroupPlanner
from mmt_ray.search.ladder import Ladder
from mmt_ray.search.scheduler import BohbScheduler
from mmt_ray.search.searcher import make_searcher
from mmt_ray.search.tuning import TUNE_ENVIRONMENT
from mmt_ray.store.records import Result

LADDER = Ladder((1, 3, 10), 3, restarts=False)
DIVERGES, RAISES, DIES_ONCE = 0.125, 0.25, 0.5
"""Values of x that behave badly."""


class Toy(tune.Trainable):
    """The best x is 0.5. Rewards fall with the epochs, so that a short run looks better than a full one."""

    def setup(self, config, folder):
        self.died = Path(folder, "died")
        self.reset_config(config)

    def reset_config(self, config):
        self.trial, self.x, self.epoch, self.length = (config[key] for key in ("trial", "x", "start", "length"))
        return True

    def step(self):
        self.epoch += 1
        if self.x == RAISES:  # as StagedTrainable reports it
            return {"val_reward": math.nan, "error": "raised"}
        if self.x == DIES_ONCE and self.epoch == 2 and not self.died.exists():
            self.died.touch()
            os._exit(1)
        reward = math.nan if self.x == DIVERGES else 2 - abs(self.x - 0.5) - 0.05 * self.epoch
        epochs = [Result(self.trial, self.length, self.epoch, reward)]
        return {"val_reward": reward, "training_iteration": self.epoch, "epochs": epochs, "failures": []}


@dataclass
class Outcome(tune.Callback):
    searcher: tune.search.Searcher
    scheduler: HyperBandForBOHB
    drawn_blind: int | None = None
    """How many configs had been drawn when the first result came."""

    def __post_init__(self):
        self.epochs = {}
        """The last epoch of each x, in the order of their first results."""
        self.heard = []
        """Each (x, budget, loss) that HpBandSter was told of."""

    def on_trial_result(self, iteration, trials, trial, result, **info):
        self.drawn_blind = self.drawn_blind or len(trials)
        if not result.get("error"):
            self.epochs[trial.config["x"]] = result["training_iteration"]

    def listening(self):
        tell = BOHB.new_result

        def overhear(bohb, job, *args):
            self.heard.append((job.kwargs["config"]["x"], job.kwargs["budget"], job.result["loss"]))
            tell(bohb, job, *args)

        return mock.patch.object(BOHB, "new_result", overhear)


def toy_space(first=()):
    return SimpleNamespace(configurations=ConfigurationSpace({"x": (0.0, 1.0)}), names=["x"], fixed={}, first=[*first])


def run_search(first, plan, slots, name="bohb"):
    brackets = Brackets(LADDER, plan)
    scheduler = BohbScheduler(GroupPlanner(brackets, 1), lambda: slots)
    searcher = make_searcher(name, toy_space(first), 0, brackets, scheduler.get_next_group, {})
    outcome = Outcome(searcher, scheduler)
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, TUNE_ENVIRONMENT), outcome.listening():
        outcome.analysis = tune.run(
            tune.with_parameters(Toy, folder=folder),
            search_alg=searcher,
            scheduler=scheduler,
            callbacks=[outcome],
            reuse_actors=True,
            raise_on_failed_trial=False,
            storage_path=folder,
            verbose=0,
            num_samples=-1,
        )
        searcher.update_model()
    return outcome
