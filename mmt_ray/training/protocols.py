"""The two interfaces that searches, exports and predictions rely on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self

from numpy.typing import NDArray

from mmt_ray.arrays import Floats
from mmt_ray.data.dataset import Schema
from mmt_ray.data.encoding import Encoded
from mmt_ray.training.reward import Score


@dataclass(frozen=True)
class EpochResult:
    epoch: int
    """Counts from 1."""
    loss: float
    validations: list[Score]
    """Every validation in the epoch: one, or for MMCL one after each group."""
    best: Score
    """The validation of the model that `get_predictor` returns: for a network, the best so far."""
    seconds: float = field(default=0.0, compare=False)
    """The epoch's duration, divided by the number of runs in the group."""


@dataclass(frozen=True)
class RunFailure:
    """The end of one run, such as its divergence. The other runs of its group continue."""

    error: Exception


class Parts(NamedTuple):
    """What a model folder holds of a predictor, beside the schema."""

    description: dict[str, Any]
    """Plain JSON values."""
    arrays: dict[str, NDArray[Any]]


class Predictor(Protocol):
    @property
    def schema(self) -> Schema: ...

    def predict(self, arrivals: Sequence[Encoded]) -> Floats:
        """(instance, step, output), after each of the given arrivals."""

    def parts(self) -> Parts:
        """`description["kind"]` is its key in `model_files.KINDS`."""

    @classmethod
    def from_parts(cls, parts: Parts, schema: Schema) -> Self: ...


class Trainer(Protocol):
    """K runs that share their static keys. A single run is K = 1."""

    epoch: int
    """The number of completed epochs."""
    is_batched: bool
    """Whether any epoch, here or before a checkpoint, was trained in a group, which rounds unlike a run alone."""

    def train_epoch(self) -> list[EpochResult | RunFailure]:
        """Train each run for one more epoch, and score it on the validation rows."""

    def get_predictor(self, index: int) -> Predictor:
        """Return a run's best model so far."""

    def predict_validation(self) -> Floats:
        """Return the predictions of those models on the validation rows, (run, instance, step, output)."""

    def save_checkpoint(self, index: int) -> bytes:
        """Return all that a run needs to continue, in this group or another, as if it had not paused."""

    def load_checkpoint(self, index: int, checkpoint: bytes) -> None: ...
