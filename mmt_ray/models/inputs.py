"""What every model takes."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from torch import Tensor


class ArrivalBatch(NamedTuple):
    """One arrival of B instances."""

    values: tuple[Tensor, ...]
    """The arguments of the arrival's peripheral."""
    frames: Tensor
    """(B,): how many frames are real. The rest is padding, and 0 means that the arrival is missing."""


Batch = Sequence[ArrivalBatch]


class Rows(Protocol):
    """A tensor, or what reads some rows of one from a disk."""

    def __getitem__(self, rows: Any, /) -> Tensor: ...


class StoredArrival(Protocol):
    """What batches are taken from. An ArrivalBatch is one."""

    @property
    def values(self) -> Sequence[Rows]: ...

    @property
    def frames(self) -> Tensor: ...


def take(arrivals: Sequence[StoredArrival], rows: Tensor | slice | None) -> list[ArrivalBatch]:
    """Some instances as a batch. None makes a batch of one from a single instance."""
    return [ArrivalBatch(tuple(value[rows] for value in arrival.values), arrival.frames[rows]) for arrival in arrivals]
