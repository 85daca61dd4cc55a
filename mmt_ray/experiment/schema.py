"""The experiment file, field by field. docs/experiment-file.md describes it for users."""

import json
import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, JsonValue, NonNegativeFloat, Tag, field_validator, model_validator

from mmt_ray.experiment.data import DataSettings
from mmt_ray.experiment.methods import METHODS
from mmt_ray.experiment.models import ModelSettings, OmniNetSettings, default_model, family_of
from mmt_ray.experiment.reward import RewardSettings
from mmt_ray.experiment.section import Section
from mmt_ray.experiment.training import MmclSettings, MwoSettings, TrainSettings

if TYPE_CHECKING:
    Method = str
else:
    Method = Literal[*METHODS, "auto"]
Scalar = bool | int | float | str

TIMED_BUDGET = 10_000
"""The default budget of a study with a time limit."""


class Range(Section):
    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"low {self.low:g} is above high {self.high:g}. Swap them")
        if self.log and self.low <= 0:
            raise ValueError("a log range needs low above 0")
        return self


def _domain_form(value: Any) -> str:
    return "<range>" if isinstance(value, dict | Range) else "<choices>" if isinstance(value, list) else "<value>"


Domain = Annotated[
    Annotated[Range, Tag("<range>")]
    | Annotated[list[Scalar], Field(min_length=1), Tag("<choices>")]
    | Annotated[Scalar, Tag("<value>")],
    Discriminator(_domain_form),
]


class SearchSettings(Section):
    budget: int = Field(15, ge=1, le=100_000)
    """What a study may spend, in full trainings."""
    seed: int = Field(0, ge=0, lt=2**32)
    confirm: int = Field(3, ge=0, le=100)
    """Fresh seeds for each finalist and for the untuned default, outside the budget."""
    searcher: Literal["bohb", "gp"] = "bohb"
    minutes: float | None = Field(None, gt=0)
    """No bracket of trials begins that would end later than this."""
    start: list[dict[str, Scalar]] = Field([], max_length=100)
    """Configs to try right after the experiment's own, each by dotted key."""
    concurrency: int | None = Field(None, ge=1)
    rungs: int = Field(2, ge=1, le=8)
    """How many lengths trials are compared at. Each is `reduction` times the one before."""
    reduction: int = Field(3, ge=2, le=10)
    space: dict[str, Domain] = {}
    """Settings to search, by dotted key: a range, a list of choices, or one fixed value."""
    model: bool = False
    """Whether to search the model's size and regularisation too."""
    trainable: str | None = None
    """A subclass of the method's Trainable, as package.module:Name."""
    callbacks: dict[str, dict[str, JsonValue] | None] = {}
    """Ray Tune callbacks, as package.module:Name, each with its arguments."""

    @model_validator(mode="before")
    @classmethod
    def _let_time_decide(cls, values: Any) -> Any:
        return {"budget": TIMED_BUDGET} | values if isinstance(values, dict) and values.get("minutes") else values

    @field_validator("callbacks")
    @classmethod
    def _refuse_secrets(cls, callbacks: dict[str, Any]) -> dict[str, Any]:
        if re.search(r'(password|secret|token|api_?key)": "|://[^/"]*:[^/"]*@', json.dumps(callbacks), re.IGNORECASE):
            raise ValueError("arguments are stored with the study, so pass a password or token by the environment")
        return callbacks


class ResourceSettings(Section):
    """What one worker asks of the cluster."""

    cpu: float | None = Field(None, ge=0)
    """By default `train.threads`."""
    gpu: float | None = Field(None, ge=0, le=1)
    """By default the fraction of a GPU that a worker's measured memory needs."""
    trials_per_worker: int | None = Field(None, ge=1, le=1024)
    """The most runs that one worker trains as a batch. By default it follows the model, the data and the device."""


class BlendMember(Section):
    weights: list[NonNegativeFloat]
    """At each step."""
    settings: dict[str, Scalar]
    """How its training differs from the rest of the file, by dotted key."""


class Experiment(Section):
    name: str = "study"
    data: DataSettings
    reward: RewardSettings = RewardSettings()
    method: Method = "mwo"
    model: ModelSettings = OmniNetSettings()
    train: TrainSettings = TrainSettings()
    mwo: MwoSettings = MwoSettings()
    mmcl: MmclSettings = MmclSettings()
    search: SearchSettings = SearchSettings()
    resources: ResourceSettings = ResourceSettings()
    blend: list[BlendMember] = []
    """What `auto` found: the models that `train` trains and blends."""

    @model_validator(mode="before")
    @classmethod
    def _name_the_model(cls, values: Any) -> Any:
        """Without a name, the model is CMFN for streams and OmniNet for arrivals.

        A method changes how a network is trained, so any other model trains as the baseline.
        """
        if not isinstance(values, dict) or not isinstance(model := values.get("model") or {}, dict):
            return values
        if not family_of(model.get("name")).network and str(values.get("method", "mwo")) in METHODS:
            values = values | {"method": "baseline"}
        return values | {"model": {"name": default_model(values.get("data"))} | model}
