"""The columns of streams to the channels of a grid, in standard units with NaN in the gaps."""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from mmt_ray.arrays import Floats, Ints, Mask
from mmt_ray.data.encoding import CLIP, FIRST_CATEGORY, MISSING, NUMBER_CURE, CategoryEncoder, read_as_numbers
from mmt_ray.data.streams.timeline import Clock
from mmt_ray.data.table import Table
from mmt_ray.errors import InputError
from mmt_ray.experiment.data import DataSettings, fold

Grid = NDArray[np.float32]

TAIL = 0.005
"""At each end, this share of the training values is pulled in before the mean and deviation are taken."""
MAX_CATEGORIES = 100
MAX_CELLS = 2**30


class NumberChannel(BaseModel, frozen=True):
    """A standard score that grows as a logarithm past CLIP: a wild value does no harm, and can still be read back."""

    column: str
    centre: float
    scale: float
    """0 for a column that never varied in training, which then shows only when it was observed."""
    signed: bool = True
    """Whether any training value was below 0."""

    @property
    def width(self) -> int:
        return 1

    @classmethod
    def fit(cls, column: str, values: Floats) -> Self:
        seen = np.sort(values[np.isfinite(values)])
        tamed = seen.clip(*np.quantile(seen, [TAIL, 1 - TAIL], method="nearest"))
        basis = tamed if np.ptp(tamed) else seen
        scale = basis.std() if np.ptp(basis) else 0.0
        return cls(column=column, centre=basis.mean(), scale=scale, signed=bool(seen[0] < 0))

    def encode(self, table: Table, places: Ints, size: int) -> Iterator[Floats]:
        offsets = averaged(table.numbers(self.column, places >= 0, NUMBER_CURE), places, size) - self.centre
        scores = offsets / self.scale if self.scale else offsets * 0
        far = np.abs(scores) > CLIP
        scores[far] = np.sign(scores[far]) * (CLIP + np.log1p(np.abs(scores[far]) - CLIP))
        yield scores

    def decode(self, channels: Grid) -> Floats:
        """In the column's own units, to the digits that single precision keeps."""
        scores = channels[:, 0].astype(np.float64)
        inner = scores.clip(-CLIP, CLIP)
        values: Floats = self.centre + self.scale * (inner + np.sign(scores) * np.expm1(np.abs(scores - inner)))
        return values.round(5 - math.ceil(math.log10(self.scale)) if self.scale else 9)


class CategoryChannels(CategoryEncoder, frozen=True):
    """A channel for each category: its share of the period's cells. A column without any has one empty channel."""

    @property
    def width(self) -> int:
        return len(self.categories) or 1

    def shares(self, table: Table, places: Ints, size: int) -> Iterator[Floats]:
        codes = self.encode(table, places >= 0)
        for code in range(FIRST_CATEGORY, self.size):
            yield averaged(np.where(codes == MISSING, np.nan, codes == code), places, size)
        if not self.categories:
            yield np.full(size, np.nan)


class StreamColumns(BaseModel, frozen=True):
    name: str
    columns: list[NumberChannel | CategoryChannels]


class StreamEncoder(BaseModel, frozen=True):
    """Fitted on the training periods. It travels with the model as JSON."""

    streams: list[StreamColumns]
    clock: Clock
    steps: list[str]
    ends: list[int]
    """How many periods an instance holds at each step. A forecast has one step, and this is its window."""
    target: str | None = None
    """The column that is forecast. None means one label for each id."""
    missing: list[float] = []
    """Each stream's share of missing cells in training."""

    @classmethod
    def fit(cls, table: Table, data: DataSettings, rows: Mask, clock: Clock, ends: list[int]) -> Self:
        declared = {fold(column) for column in data.categories}
        streams = [
            StreamColumns(name=stream.name, columns=[_fit(table, c, rows, declared) for c in stream.columns])
            for stream in data.streams
        ]
        target = data.forecast.target if data.forecast else None
        return cls(streams=streams, clock=clock, steps=data.steps, ends=ends, target=target)

    def with_gaps_of(self, gaps_NC: Mask) -> Self:
        """With `missing` measured on the training periods. A column of categories counts once."""
        shares = gaps_NC.mean(0)
        by_column = {column.column: shares[span.start] for column, span in self.layout}
        missing = [float(np.mean([by_column[c.column] for c in stream.columns])) for stream in self.streams]
        return self.model_copy(update={"missing": missing})

    @property
    def channels(self) -> list[int]:
        """How many each stream has. They lie side by side, in the experiment file's order."""
        return [sum(column.width for column in stream.columns) for stream in self.streams]

    @property
    def layout(self) -> list[tuple[NumberChannel | CategoryChannels, slice]]:
        """Each column, with its channels."""
        columns = [column for stream in self.streams for column in stream.columns]
        stops = np.cumsum([column.width for column in columns]).tolist()
        return [(column, slice(stop - column.width, stop)) for column, stop in zip(columns, stops, strict=True)]

    @property
    def columns(self) -> list[str]:
        return [column.column for column, _ in self.layout]

    @property
    def target_column(self) -> tuple[NumberChannel, int] | None:
        """The forecast's target, if it is among the inputs: its units and its channel."""
        for column, span in self.layout:
            if isinstance(column, NumberChannel) and column.column == self.target:
                return column, span.start
        return None

    @property
    def target_channel(self) -> int | None:
        return self.target_column[1] if self.target_column else None

    def encode(self, table: Table, places: Ints, size: int) -> Grid:
        """(size, channel). `places` has each row's period in the grid, or -1 for a row that is not to be read."""
        width = sum(self.channels)
        if size * width > MAX_CELLS:
            raise InputError(
                f"{table.name} makes {size:,} periods of {width:,} channels, and the limit is {MAX_CELLS:,} cells. "
                "Give a longer data.period, fewer periods to each instance, or fewer rows."
            )
        grid = np.empty((size, width), np.float32)
        for column, span in self.layout:
            read = column.encode if isinstance(column, NumberChannel) else column.shares
            for channel, values in enumerate(read(table, places, size), span.start):
                grid[:, channel] = values
        return grid


def averaged(values: Floats, places: Ints, size: int) -> Floats:
    """The mean of the values in each place, or NaN. A value without a place is NaN already."""
    seen = np.flatnonzero(~np.isnan(values))
    sums, counts = np.bincount(places[seen], values[seen], size), np.bincount(places[seen], minlength=size)
    means: Floats = np.divide(sums, counts, out=np.full(size, np.nan), where=counts > 0)
    return means


def _fit(table: Table, column: str, rows: Mask, declared: set[str]) -> NumberChannel | CategoryChannels:
    if read_as_numbers(table, column, rows, declared):
        values = table.numbers(column, rows, NUMBER_CURE)
        empty = np.isnan(values).all()
        return CategoryChannels(column=column, categories=[]) if empty else NumberChannel.fit(column, values)
    if table.column(column).filled(rows).empty:  # an empty column, as R writes it
        return CategoryChannels(column=column, categories=[])
    fitted = CategoryChannels.fit(column, table, rows)
    if len(fitted.categories) > MAX_CATEGORIES:
        raise InputError(
            f"The column {column!r} of {table.name} has over {MAX_CATEGORIES} categories, the limit in a stream. "
            "Merge the rare ones, or remove the column."
        )
    return fitted
