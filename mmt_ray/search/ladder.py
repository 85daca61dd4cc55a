"""The lengths at which trials are compared, and the Hyperband brackets that a budget pays for."""

import itertools
import math
from dataclasses import dataclass
from typing import Self

from mmt_ray.experiment import Experiment
from mmt_ray.experiment.methods import METHODS


@dataclass(frozen=True)
class Ladder:
    epochs: tuple[int, ...]
    """At each rung. The last is a full training."""
    reduction: int
    restarts: bool
    """Whether a promoted trial starts a new, longer run."""

    @classmethod
    def of(cls, experiment: Experiment) -> Self:
        full, settings = experiment.train.epochs, experiment.search
        epochs = {max(1, round(full / settings.reduction**s)) for s in range(settings.rungs)}
        return cls(tuple(sorted(epochs)), settings.reduction, METHODS[experiment.method].restarts)

    @property
    def top(self) -> int:
        return len(self.epochs) - 1

    def length(self, rung: int) -> int:
        """The epochs that the schedule spans, in a run that is heading for this rung."""
        return self.epochs[rung if self.restarts else self.top]

    def rung_at(self, length: int, epoch: int) -> int | None:
        """The rung that this epoch of such a run reaches, if any."""
        if epoch in self.epochs and self.length(self.epochs.index(epoch)) == length:
            return self.epochs.index(epoch)
        return None

    def survivors(self, trials: int) -> int:
        return max(1, trials // self.reduction)

    def cost(self, first: int, trials: int) -> int:
        """The epochs that a bracket spends, if it starts `trials` trials towards the rung `first`."""
        total = done = 0
        for epochs in self.epochs[first:]:
            total += trials * (epochs - done)
            trials, done = self.survivors(trials), 0 if self.restarts else epochs
        return total

    def plan(self, budget: int) -> list[tuple[int, int]]:
        """Brackets, as (first rung, trials), that spend all of `budget` epochs but less than the lowest rung.

        They are Hyperband's, the boldest first, cut down where the budget ends. Each ends in a full training.
        """
        brackets: list[tuple[int, int]] = []
        for first in itertools.cycle(range(self.top + 1)):
            if budget < self.epochs[-1]:
                break
            halvings = self.top - first
            trials = math.ceil((self.top + 1) / (halvings + 1) * self.reduction**halvings)
            while self.cost(first, trials) > budget:
                trials -= 1
            if trials > 1 or (trials == 1 and first == self.top):  # a lone trial has no rival to be compared with
                brackets.append((first, trials))
                budget -= self.cost(first, trials)
        for index in reversed(range(len(brackets))):  # what is left buys short trials
            first, trials = brackets[index]
            while (extra := self.cost(first, trials + 1) - self.cost(first, trials)) <= budget:
                trials, budget = trials + 1, budget - extra
            brackets[index] = (first, trials)
        return brackets
