"""Everything about a study that can be worked out, and refused, before Ray starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

from mmt_ray import dotted
from mmt_ray.data.dataset import Dataset, TrainingData
from mmt_ray.data.media.encoder import MediaEncoder
from mmt_ray.errors import InputError
from mmt_ray.experiment import Experiment, with_settings
from mmt_ray.experiment.methods import METHODS
from mmt_ray.search.ladder import Ladder
from mmt_ray.store.records import Config
from mmt_ray.training.grouping import is_batchable
from mmt_ray.training.protocols import Trainer
from mmt_ray.training.reward import Reward
from mmt_ray.training.runs import build_trainer


class Space(Protocol):
    """`mmt_ray.search_spaces.SearchSpace`, which is loaded by name."""

    configurations: Any
    names: list[str]
    fixed: Config
    first: list[Config]
    largest: Config
    static_config_count: float


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    dataset: Dataset
    reward: Reward
    space: Space

    @classmethod
    def of(cls, experiment: Experiment, dataset: Dataset) -> Self:
        """The plan of an `auto` study is that of its experiment under MWO, and only its children search."""
        pairs = zip(experiment.data.arrivals, dataset.training.schema.arrivals, strict=True)
        pinned = [encoder.arrival if isinstance(encoder, MediaEncoder) else arrival for arrival, encoder in pairs]
        experiment = with_settings(experiment, {"data.arrivals": pinned, "blend": []})  # each backbone's exact revision
        searched = with_settings(experiment, {"method": "mwo"}) if experiment.method == "auto" else experiment
        reward = Reward(experiment.reward, dataset.training)
        space = dotted.load("mmt_ray.search_spaces:build_space")(searched, dataset.training)
        if searched.search.trainable:  # only a user's own can be wrong, and Ray Tune is slow to import
            trainable_of(searched)
        return cls(experiment, dataset, reward, space)

    def callbacks(self) -> list[Any]:
        """The Tune callbacks that the experiment file names."""
        made = []
        for name, arguments in self.experiment.search.callbacks.items():
            from ray.tune import Callback

            kind = dotted.load(name)
            if not (isinstance(kind, type) and issubclass(kind, Callback)):
                raise InputError(f"search.callbacks: {name} is not a subclass of ray.tune.Callback.")
            try:
                made.append(kind(**(arguments or {})))
            except (TypeError, ValueError, ImportError) as error:
                raise InputError(f"search.callbacks: cannot make {name}: {error}") from error
        return made


def trainable_of(experiment: Experiment) -> Any:
    standard = dotted.load(METHODS[experiment.method].trainable)
    trainable = dotted.load(experiment.search.trainable) if experiment.search.trainable else standard
    if not (isinstance(trainable, type) and issubclass(trainable, standard)):
        raise InputError(f"search.trainable must name a subclass of mmt_ray.trainables.{standard.__name__}.")
    return trainable


def supports_groups(experiment: Experiment) -> bool:
    """Return whether runs can train as a batch. A custom `build_learner` builds one run at a time."""
    if experiment.search.trainable:
        standard = dotted.load(METHODS[experiment.method].trainable)
        return is_batchable(experiment) and trainable_of(experiment).build_learner is standard.build_learner
    return is_batchable(experiment)


def build_search_trainer(
    experiments: Sequence[Experiment], data: TrainingData, config: Config | None = None
) -> Trainer:
    """Return the trainer that a search would use. Only a custom Trainable needs Ray Tune to be imported."""
    if len(experiments) > 1 or experiments[0].search.trainable is None:
        return build_trainer(experiments, data)
    trainer: Trainer = trainable_of(experiments[0]).build_standalone_trainer(config or {}, experiments[0], data)
    return trainer


def brackets_for(experiment: Experiment, earlier: Sequence[tuple[int, int]] = ()) -> list[tuple[int, int]]:
    """The brackets that the budget pays for, beginning with the `earlier` ones."""
    if experiment.method == "auto":
        return []
    ladder = Ladder.of(experiment)
    left = experiment.search.budget * experiment.train.epochs - sum(ladder.cost(*bracket) for bracket in earlier)
    return [*earlier, *ladder.plan(left)]
