"""Where a study runs, and who watches it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmt_ray.search.runtime import check_address
from mmt_ray.store.records import Status


@dataclass(frozen=True)
class Launch:
    address: str | None = None
    job: str | None = None
    """The Ray job that this driver is. The study then keeps the address that it was submitted to."""
    dashboard: bool = False
    callbacks: Sequence[Any] = ()
    logs: str | Path | None = None
    """A folder in which to keep what callbacks such as TensorBoard's write."""
    on_progress: Callable[[Status], None] | None = None

    def __post_init__(self) -> None:
        check_address(self.address)
