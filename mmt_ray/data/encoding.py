"""Columns to arrays. An encoder is fitted on training rows and travels with the model as JSON."""

from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from mmt_ray.arrays import Floats, Ints, Mask
from mmt_ray.data.cells import SHORT_SCALE
from mmt_ray.data.patterns import matching
from mmt_ray.data.table import Table
from mmt_ray.experiment.arrivals import TableArrival
from mmt_ray.experiment.data import fold

KNOTS = 129
CLIP = 5.0
MAX_CATEGORIES = 1000
MISSING, OTHER, FIRST_CATEGORY = range(3)
_QUANTITY = r"^[+-]?\d[\d.,]*\s*([^\d\s.,]\D*)$"
NUMBER_CURE = "list it in data.missing, or the column in data.categories"


class Unread(Protocol):
    """Instances whose values are gathered only when a batch needs them: features on disk, or windows of streams."""

    @property
    def row_size(self) -> int:
        """How many values one instance has, at most."""

    def __getitem__(self, rows: Any, /) -> Self: ...

    def read(self) -> NDArray[Any]: ...


class Encoded(NamedTuple):
    """One arrival of many instances."""

    values: tuple[Any, ...]
    """What the arrival's peripheral takes: arrays with instances on the first axis, or `Unread` ones."""
    frames: Ints
    """How many frames each instance has. 0 means that the arrival is missing."""

    def take(self, rows: Mask | Ints | slice) -> "Encoded":
        return Encoded(tuple(value[rows] for value in self.values), self.frames[rows])


class NumberEncoder(BaseModel, frozen=True):
    """A number becomes its standard score, its rank in [0, 1], and a flag for missing."""

    column: str
    mean: float = 0.0
    scale: float = 1.0
    knots: list[float] = [0.0]
    ranks: list[float] = [0.0]

    @classmethod
    def fit(cls, column: str, values: Floats) -> Self:
        seen = np.sort(values[np.isfinite(values)])
        if not seen.size:
            return cls(column=column)
        knots = np.unique(np.quantile(seen, np.linspace(0, 1, KNOTS), method="nearest"))
        ranks = (np.searchsorted(seen, knots, "left") + np.searchsorted(seen, knots, "right")) / (2 * seen.size)
        return cls(column=column, mean=seen.mean(), scale=seen.std() or 1.0, knots=knots.tolist(), ranks=ranks.tolist())

    @cached_property
    def _curve(self) -> tuple["array[float]", "array[float]"]:
        return array("d", self.knots), array("d", self.ranks)  # NumPy arrays would break the model's ==


def encode_numbers(encoders: Sequence[NumberEncoder], values_CN: Floats) -> NDArray[np.float32]:
    """(instance, column, 3)"""
    if not encoders:
        return np.empty((values_CN.shape[1], 0, 3), np.float32)
    mean, scale, varies = np.array([(e.mean, e.scale, len(e.knots) > 1) for e in encoders]).T[..., None]
    missing, ranks = np.isnan(values_CN), np.empty(values_CN.shape, np.float32)
    for position, encoder in enumerate(encoders):
        ranks[position] = np.interp(values_CN[position], *encoder._curve)
    scores = (np.clip((values_CN - mean) / scale, -CLIP, CLIP) * varies).astype(np.float32)
    scores[missing], ranks[missing] = 0, 0.5
    return np.stack([scores.T, ranks.T, missing.T], 2, out=np.empty((*scores.T.shape, 3), np.float32))


class CategoryEncoder(BaseModel, frozen=True):
    """A category becomes its index. Those seen once, or first seen later, share the index OTHER."""

    column: str
    categories: list[str]

    @classmethod
    def fit(cls, column: str, table: Table, rows: Mask) -> Self:
        words, counts = table.words(column), Counter[str]()
        for cell, count in zip(words.composed, words.counts(rows).tolist(), strict=True):
            counts[cell] += count
        common = sorted((-count, cell) for cell, count in counts.items() if count > 1 and cell)[:MAX_CATEGORIES]
        return cls(column=column, categories=sorted((cell for _, cell in common), key=lambda cell: (fold(cell), cell)))

    @property
    def size(self) -> int:
        return FIRST_CATEGORY + len(self.categories)

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.categories, FIRST_CATEGORY)} | {"": MISSING}

    @cached_property
    def _index(self) -> dict[str, int]:
        return {fold(name): code for name, code in self._exact.items()} | self._exact

    def encode(self, table: Table, rows: Mask) -> Ints:
        if few := table.few_cells(self.column):  # cells spelled as in training skip the tidying, most of the work
            known = [self._exact.get(_spelled(cell), OTHER) for cell in few]
            if OTHER not in known:
                return np.where(rows, known, MISSING)
        words, index = table.words(self.column), self._index
        codes = np.array([index[cell] if cell in index else index.get(fold(cell), OTHER) for cell in words.composed])
        return np.where(rows, codes[words.codes], MISSING)


def _spelled(cell: object) -> str:
    if isinstance(cell, float):
        return "" if np.isnan(cell) else str(cell).removesuffix(".0")
    return "" if cell is None else str(cell)


class TableEncoder(BaseModel, frozen=True):
    """The columns of one arrival."""

    kind: Literal["table"] = "table"
    name: str
    numbers: list[NumberEncoder]
    categories: list[CategoryEncoder]
    nulls: list[str] = []
    """The words that stand for missing among the table's numbers. They serve only to warn of them elsewhere in it."""

    @classmethod
    def fit(
        cls, arrival: TableArrival, table: Table, rows: Mask, categories: Sequence[str], nulls: Collection[str] = ()
    ) -> Self:
        declared = {fold(column) for column in categories}
        numeric = {column for column in arrival.columns if read_as_numbers(table, column, rows, declared)}
        return cls(
            name=arrival.name,
            numbers=[
                NumberEncoder.fit(c, table.numbers(c, rows, NUMBER_CURE)) for c in arrival.columns if c in numeric
            ],
            categories=[CategoryEncoder.fit(c, table, rows) for c in arrival.columns if c not in numeric],
            nulls=sorted(nulls),
        )

    @property
    def columns(self) -> list[str]:
        return [e.column for e in self.numbers] + [e.column for e in self.categories]

    def encode(self, table: Table, due: Mask) -> Encoded:
        """Numbers (instance, column, 3) and categories (instance, column). Rows that are not `due` are not read."""
        codes = np.empty((len(table), len(self.categories)), np.int32)
        values = table.many_numbers([number.column for number in self.numbers], due, NUMBER_CURE)
        numbers = encode_numbers(self.numbers, values)
        for position, category in enumerate(self.categories):
            codes[:, position] = category.encode(table, due)
        present = ~self.missing_cells(numbers, codes).all(1)
        return Encoded((numbers, codes), np.asarray(present, np.int64))

    @staticmethod
    def missing_cells(numbers: NDArray[Any], codes: NDArray[Any]) -> Mask:
        """(instance, column), from the values that `encode` gave."""
        return np.concatenate([numbers[..., 2] == 1, codes == MISSING], 1)


def nulls_in(table: Table, names: Iterable[str], rows: Mask) -> set[str]:
    """The marks, such as NA, that stand among numbers. They show how this table spells missing."""
    return {mark for name in names for mark in table.missing_marks(name, rows) if table.holds_numbers(name, rows)}


def read_as_numbers(table: Table, name: str, rows: Mask, declared: Collection[str] = ()) -> bool:
    """Whether a feature is numbers, judged by these rows. `declared` holds the folded names of categories."""
    if fold(name) in declared:
        return False
    if not table.is_all_numbers(name):
        _refuse_units(table, name, table.column(name).counts(rows) > 0)
    return table.holds_numbers(name, rows)


def _refuse_units(table: Table, name: str, seen: Mask) -> None:
    """Many amounts with one unit, such as 71 kg, would lose their order as categories."""
    column = table.column(name)
    words = column.cells[seen & ~column.is_number]
    if len(words) <= SHORT_SCALE:
        return
    units = words[matching(words, r"^[+-]?\p{Nd}")].str.extract(_QUANTITY, expand=False)
    counts = units.value_counts()
    if len(counts) and counts.iloc[0] > max(SHORT_SCALE, seen.sum() / 2):
        amounts = np.isin(column.codes, units.index[units == counts.index[0]])
        table.refuse(name, amounts, "is a number with a unit. Remove the units, or list the column in data.categories")
