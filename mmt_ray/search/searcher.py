"""What all searchers share: the initial configs, numbering, seeding, and observing each result once."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, NamedTuple

import numpy as np
from ray.tune.search import Searcher

from mmt_ray import dotted
from mmt_ray.search.brackets import Brackets
from mmt_ray.search.groups import Group, SuggestConfigs
from mmt_ray.search.plan import Space
from mmt_ray.search.scheduler import METRIC
from mmt_ray.store.records import Config, Origin

BEST: Final = "gp"
"""The searcher with the least regret in docs/searchers.md."""

type GetNextGroup = Callable[[SuggestConfigs], Group | None]


class Observation(NamedTuple):
    number: int
    rung: int
    reward: float
    """−∞ at the rung that a failed trial did not reach."""


class StudySearcher(Searcher):
    """`suggestions` holds each trial's config and origin, starting with those that the store already has."""

    def __init__(
        self,
        space: Space,
        seed: int,
        brackets: Brackets,
        get_next_group: GetNextGroup,
        suggestions: Mapping[int, tuple[Config, Origin]],
    ) -> None:
        Searcher.__init__(self, metric=METRIC, mode="max")
        self.space, self.seed, self.brackets, self._get_next_group = space, seed, brackets, get_next_group
        self.suggestions = dict(suggestions)
        self._observed_rungs: dict[int, set[int]] = {number: set() for number in suggestions}
        """Of the trials that may have results that the model has not observed."""
        self._initialize_model()

    def _initialize_model(self) -> None:
        raise NotImplementedError

    def _observe_results(self, observations: Sequence[Observation]) -> None:
        """Update the model. Each rung that a trial crosses is observed once."""
        raise NotImplementedError

    def _propose_config(self, number: int, seed: np.random.SeedSequence) -> tuple[Config, Origin]:
        """Return a value for each searched name, with no randomness but that of `seed`."""
        raise NotImplementedError

    def suggest(self, trial_id: str) -> Any:
        """Return the config of a Tune trial: a group, and the dotted keys of its first trial."""
        if group := self._get_next_group(self.suggest_configs):
            position = {"length": group.length, "start": group.start, "stop": group.stop}
            members = {"trial": group.numbers[0], "trials": group.numbers, "configs": group.configs}
            return group.configs[0] | position | members
        # Not sooner: Tune stops reusing actors once the searcher has finished.
        return self.FINISHED if self.brackets.finished else None

    def suggest_configs(self, numbers: Sequence[int]) -> list[Config]:
        """Return these trials' configs. The new ones all come from one update of the model."""
        if new_numbers := [number for number in numbers if number not in self.suggestions]:
            self.update_model()
        for number in new_numbers:
            self.suggestions[number], self._observed_rungs[number] = self._suggest_config(number), set()
        return [self.suggestions[number][0] for number in numbers]

    def _suggest_config(self, number: int) -> tuple[Config, Origin]:
        if number < len(self.space.first):
            return self.space.first[number] | self.space.fixed, "first"
        config, origin = self._propose_config(number, np.random.SeedSequence([self.seed, number]))
        return {key: np.asarray(config[key]).item() for key in self.space.names} | self.space.fixed, origin

    def update_model(self) -> None:
        """Observe the brackets' new results."""
        observations = []
        for number, observed_rungs in sorted(self._observed_rungs.items()):
            trial = self.brackets.trials[number]
            observations += [
                Observation(number, *item) for item in trial.rewards.items() if item[0] not in observed_rungs
            ]
            observed_rungs.update(trial.rewards)
            if trial.state not in ("running", "paused"):
                del self._observed_rungs[number]
        if observations:
            self._observe_results(observations)

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        """The scheduler has entered the result in the brackets, where `update_model` finds it."""

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """See `on_trial_result`."""

    def save(self, checkpoint_path: str) -> None:
        """The store is the record, so Tune's snapshots hold nothing of this."""


def make_searcher(
    name: str,
    space: Space,
    seed: int,
    brackets: Brackets,
    get_next_group: GetNextGroup,
    suggestions: Mapping[int, tuple[Config, Origin]],
) -> StudySearcher:
    """Return the searcher that `search.searcher` names. Only its own libraries are imported."""
    searcher_class: type[StudySearcher] = dotted.load(f"{__package__}.{name}:{name.capitalize()}Searcher")
    return searcher_class(space, seed, brackets, get_next_group, suggestions)
