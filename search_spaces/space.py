"""From an experiment to its ConfigSpace space, checked before anything trains."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mmt_ray import dotted
from mmt_ray.data.dataset import TrainingData
from mmt_ray.errors import InputError
from mmt_ray.experiment import Experiment, value_at, with_settings
from mmt_ray.experiment.models import family_of
from mmt_ray.experiment.schema import Domain, Range, Scalar
from mmt_ray.training.grouping import is_per_run_key
from mmt_ray.training.reward import Reward
from mmt_ray.training.sharing import WeightSharing

from . import defaults

if TYPE_CHECKING:
    from ConfigSpace import ConfigurationSpace

_WEIGHT = "mwo.weights."
_SEARCHABLE = ("model.", "train.", "mmcl.", _WEIGHT)
_SHARED_BY_ALL_TRIALS = ("train.epochs", "train.seed", "train.device", "train.threads")


@dataclass(frozen=True)
class SearchSpace:
    """All keys are flat: the dotted keys of the experiment file."""

    searched: dict[str, tuple[Domain, list[Any]]]
    """Each domain, with its typed ends or choices."""
    fixed: dict[str, Scalar]
    """Constants, which would only slow BOHB's model down if they were in the space."""
    first: list[dict[str, Scalar]]
    """The points to try before any others."""
    largest: dict[str, Scalar]
    """The point that needs the most memory."""

    @property
    def names(self) -> list[str]:
        """What is searched, with weights in the order of their steps. ConfigSpace sorts by the alphabet."""
        return [*self.searched]

    @property
    def static_config_count(self) -> float:
        """The number of combinations of the searched keys that the runs of a group must share."""
        count = 1.0
        for key, (domain, values) in self.searched.items():
            if is_per_run_key(key):
                continue
            if isinstance(domain, Range):
                count *= values[1] - values[0] + 1 if isinstance(values[0], int) else math.inf
            else:
                count *= len(values)
        return count

    @cached_property
    def configurations(self) -> "ConfigurationSpace":
        from ConfigSpace import Categorical, ConfigurationSpace, Float, Integer  # slow, and `check` does without

        space = ConfigurationSpace()
        for key, (domain, values) in self.searched.items():
            if isinstance(domain, Range):
                number: Any = Integer if all(isinstance(end, int) for end in values) else Float
                space.add(number(key, tuple(values), log=domain.log))
            else:
                space.add(Categorical(key, values))
        return space


def build_space(experiment: Experiment, data: TrainingData) -> SearchSpace:
    domains: dict[str, Domain] = dotted.load(family_of(experiment.model.name).space)(experiment)
    guesses: list[dict[str, Scalar]] = [{}]
    if experiment.method == "mwo":
        sharing = WeightSharing(experiment.mwo, Reward(experiment.reward, data), data)
        named = {key.removeprefix(_WEIGHT): 1.0 for key in experiment.search.space if key.startswith(_WEIGHT)}
        sharing.sample_weights(experiment.mwo.weights | named, data.val)  # refuses unknown names
        domains |= defaults.modality_weights(sharing.names)
        given = {name: experiment.mwo.weights.get(name, 1.0) for name in sharing.names}
        scaled = {name: weight / max(given.values()) for name, weight in given.items()}
        guesses = [{_WEIGHT + name: w for name, w in weights.items()} for weights in (scaled, sharing.proportional())]
    if experiment.method == "mmcl":
        domains |= defaults.lambda_schedule(experiment)
    guesses[1:1] = experiment.search.start
    domains |= {key: domain for key, domain in experiment.search.space.items() if _applies(key, experiment.method)}

    searched, fixed, largest = {}, {}, {}
    first: list[dict[str, Scalar]] = [{} for _ in guesses]
    for key, domain in domains.items():
        values = _typed_values(experiment, key, domain)
        largest[key] = max(values)
        if len(values) == 1:
            fixed[key] = values[0]
            continue
        searched[key] = domain, values
        for point, guess in zip(first, guesses, strict=True):
            if key in guess:
                [wanted] = _typed_values(experiment, key, guess[key])
            else:
                wanted = 1.0 if key.startswith(_WEIGHT) else _own_value(experiment, key)
            point[key] = _nearest(wanted, domain, values)
    if not searched:
        raise InputError("search.space fixes every hyperparameter, so nothing is left to search. Use: mmt-ray train")
    return SearchSpace(searched, fixed, [point for n, point in enumerate(first) if point not in first[:n]], largest)


def _own_value(experiment: Experiment, key: str) -> Any:
    """None for an option of a user's own model that only `search.space` names."""
    try:
        return value_at(experiment, key)
    except KeyError:
        return None


def _applies(key: str, method: str) -> bool:
    """Keys of another method are passed over, so that one file serves every `--method`."""
    if not key.startswith(_SEARCHABLE) or key in _SHARED_BY_ALL_TRIALS:
        raise InputError(
            f"search.space: {key} cannot be searched. Give a key under model, train, mmcl or mwo.weights, "
            f"other than {', '.join(_SHARED_BY_ALL_TRIALS)}."
        )
    return key.startswith(("model.", "train.", f"{method}."))


def _typed_values(experiment: Experiment, key: str, domain: Domain) -> list[Any]:
    """A range's ends, or the choices, as the schema checks and types them."""
    given = [domain.low, domain.high] if isinstance(domain, Range) else domain if isinstance(domain, list) else [domain]
    if key.startswith("model.options.") and isinstance(domain, Range) and isinstance(_own_value(experiment, key), int):
        given = [int(end) if end == int(end) else end for end in (domain.low, domain.high)]  # no schema types these
    try:
        values = list(dict.fromkeys(value_at(with_settings(experiment, {key: value}), key) for value in given))
    except InputError as error:
        raise InputError(f"search.space: {error}") from None
    if isinstance(domain, Range) and isinstance(values[0], bool):
        raise InputError(f"search.space: {key} is true or false, and has no range. Write [true, false].")
    return values


def _nearest(wanted: Any, domain: Domain, values: list[Any]) -> Any:
    """The value in the domain that is closest to the experiment's own."""
    if wanted is None or isinstance(wanted, str):
        return wanted if wanted in values else values[0]
    if isinstance(domain, Range):
        return min(max(wanted, values[0]), values[1])
    return min(values, key=lambda value: abs(value - wanted))
