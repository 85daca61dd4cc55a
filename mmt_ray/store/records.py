"""What the store hands out. The field names are the keys of `--json`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self

from mmt_ray.experiment import Experiment, with_settings
from mmt_ray.experiment.blends import differences
from mmt_ray.experiment.loading import off_cards
from mmt_ray.experiment.schema import Scalar
from mmt_ray.store.artifacts import StudyFiles

if TYPE_CHECKING:
    from mmt_ray.training.protocols import EpochResult

StudyState = Literal["running", "interrupted", "finished", "failed"]
TrialState = Literal["running", "paused", "stopped", "complete", "failed"]
Origin = Literal["first", "random", "model"]
Role = Literal["search", "confirm", "compare"]
Config = dict[str, Scalar]

MAX_GAIN = 1000.0
"""Stands for a gain without bound, as over a reward that may be 0. JSON has no infinity."""


@dataclass(frozen=True)
class Trial:
    trial: int
    state: TrialState
    """`paused` waits for its rivals or a driver, `stopped` lost to them, and `complete` was trained in full."""
    epochs: int
    val_reward: float | None
    config: Config
    origin: Origin
    """Whether it is one of the first guesses, a random pick, or a pick of the searcher's model."""
    error: str | None = None
    study: str | None = None
    """Among the trials of an `auto` study: the child that it belongs to."""


@dataclass(frozen=True)
class Run:
    """One full training of a trial."""

    trial: int
    role: Role
    seed: int

    @property
    def name(self) -> str:
        """Of its files."""
        return str(self.trial) if self.role == "search" else f"{self.trial}-{self.role}-{self.seed}"


@dataclass(frozen=True)
class Result:
    """One epoch of one run."""

    trial: int
    length: int
    epoch: int
    val_reward: float
    validations: list[dict[str, Any]] = field(default_factory=list)
    loss: float | None = None
    seconds: float = 0.0
    node: str = ""
    recorded: float = field(default=0.0, compare=False)
    """When, in seconds since 1970."""

    @classmethod
    def from_epoch(cls, trial: int, length: int, result: "EpochResult", node: str = "") -> Self:
        validations = [{"reward": score.reward, "metrics": score.metrics} for score in result.validations]
        loss = result.loss if math.isfinite(result.loss) else None
        return cls(trial, length, result.epoch, result.best.reward, validations, loss, result.seconds, node)


@dataclass(frozen=True)
class Finalist:
    trial: int
    search_reward: float | None
    """Its validation reward in the search, if it was trained in full there."""
    rewards: list[float]
    """On the fresh seeds, which are the same for all finalists. A training that failed has 0."""


@dataclass(frozen=True)
class Confirmation:
    """What fresh seeds made of a search's finalists. Rewards are on the validation rows, and intervals are 95%."""

    finalists: list[Finalist]
    """The first is trial 0, the untuned default."""
    trial: int
    """The winner."""
    expected: float
    """The winner's reward in a new training."""
    low: float | None
    high: float | None
    gain: float | None
    """The winner's relative gain over the default."""
    gain_low: float | None
    gain_high: float | None
    luck: float
    """By how much the search's best score exceeded what that trial makes on fresh seeds."""


@dataclass(frozen=True)
class Comparison:
    """The relative gain in test reward of one study's winner over another's, with its 95% interval."""

    study: str
    against: str
    seeds: int
    test_reward: float
    """The mean over the fresh seeds."""
    gain: float
    low: float
    high: float
    verdict: Literal["better", "worse", "cannot tell", "reference"]
    advice: str | None = None
    """With `cannot tell`: whether more seeds or more data would help."""


@dataclass(frozen=True)
class Member:
    """One trained model in the blend of an `auto` study."""

    study: str
    trial: int
    model: str
    weights: list[float]
    """At each step."""
    val_reward: float
    """Its own."""
    adds: float
    """What the blend's validation reward would lose without it."""


@dataclass(frozen=True)
class Calibration:
    """One step's validation predictions in bins: the mean that was predicted, the mean that came true, and how many."""

    predicted: list[float]
    observed: list[float]
    counts: list[int]


@dataclass(frozen=True)
class Status:
    """How a study stands."""

    study: str
    state: StudyState
    method: str
    budget: int
    budget_epochs: int
    epochs: int
    """What it has spent."""
    trials: int
    trial_states: dict[str, int]
    val_reward: float | None
    """Of the model that `export` writes: the winner's, or so far that of the best trial that was trained in full."""
    test_reward: float | None
    metric: str | None
    val_metrics: dict[str, float | None]
    test_metrics: dict[str, float | None]
    leaders: list[Trial]
    """The best few trials, those trained in full first. `list` leaves this empty."""
    created: str
    address: str | None
    job: str | None
    error: str | None
    fingerprint: str
    versions: dict[str, str]
    model: str = "omninet"
    minutes: float | None = None
    """Its time limit."""
    parent: str | None = None
    """The `auto` study that it is part of."""
    winner: Trial | None = None
    """Of a finished search."""
    confirmation: Confirmation | None = None
    members: list[Member] = field(default_factory=list)
    """Of a finished `auto` study's blend."""
    best_single: str | None = None
    """Of a finished `auto` study: the child study with the best model."""


@dataclass(frozen=True)
class History:
    """All that the store knows of a study. It holds no rows and no ids."""

    status: Status
    experiment: Experiment
    """The winner's, or so far the best trial's, or else the study's own."""
    trials: list[Trial]
    results: list[Result]
    """Every epoch of the search, in the order in which they came."""
    calibration: dict[str, Calibration] = field(default_factory=dict)
    """The winner's, by step."""
    seconds: dict[str, float] = field(default_factory=dict)
    """Spent in training, summed over the workers: `search`, `confirm` and `compare`."""
    children: list["History"] = field(default_factory=list)
    """Of an `auto` study, which has no trials of its own."""


@dataclass(frozen=True)
class Study:
    """What is needed to run a study, or to fetch its files."""

    id: str
    name: str
    experiment: Experiment
    brackets: list[tuple[int, int]]
    fingerprint: str
    address: str | None
    job: str | None
    launched: bool
    files: StudyFiles
    parent_id: str | None = None

    def search_run(self, trial: int) -> Run:
        return Run(trial, "search", self.experiment.train.seed)


@dataclass(frozen=True)
class Choice:
    """A run that is part of a study's winner. `study` is the one that trained it."""

    study: Study
    trial: Trial
    run: Run
    weights: list[float] | None = None
    """At each step, in a blend."""

    @property
    def experiment(self) -> Experiment:
        own = with_settings(self.study.experiment, self.trial.config | {"train.seed": self.run.seed})
        return off_cards(own) if own.resources.gpu == 0 else own


def experiment_of(study: Study, winner: Sequence[Choice]) -> Experiment:
    """The experiment that trains a study's winner again."""
    if winner[0].weights is None:
        return winner[0].experiment
    blend = [
        {"weights": choice.weights, "settings": differences(study.experiment, choice.experiment)} for choice in winner
    ]
    return with_settings(study.experiment, {"blend": blend})
