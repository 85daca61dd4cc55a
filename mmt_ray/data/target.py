"""The label: classes or numbers."""

import re
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from mmt_ray.arrays import Floats, Ints, Mask
from mmt_ray.data.cells import Column
from mmt_ray.data.table import Table
from mmt_ray.errors import InputError, some, suggest
from mmt_ray.experiment.data import DataSettings, fold

MAX_WHOLE_NUMBER_CLASSES = 20
MAX_CLASSES = 1000
RARE_SHARE = 0.2
"""An outcome is rare, and accuracy misleads, if all classes but the largest have less than this share together."""
_AFFIRMATIVE = {"1", "yes", "y", "true", "t", "positive", "pos"}
_NO_LABEL = "has no label. Fill it in, or remove the row"
_IF_CLASSES = "set data.task to classification"


class Target(BaseModel, frozen=True):
    """What a model predicts. Without classes it is a number, which is trained in standard units."""

    classes: list[str] = []
    positive: int | None = None
    """Which of two classes F1 and average precision look for."""
    mean: float = 0.0
    scale: float = 1.0
    deviation: float = 1.0
    """The mean absolute error, on the training rows, of always answering their median."""

    @property
    def outputs(self) -> int:
        return len(self.classes) or 1

    @classmethod
    def fit(cls, table: Table, data: DataSettings, known: Mask, train: Mask) -> Self:
        """Take the classes from the `known` rows (all but test), and every statistic from the training rows."""
        if not is_classification(table, data, known):
            return cls.of_numbers(_numbers(table, data.target)[train], data.target)
        classes = _classes(table, data.target, known)
        counts = np.bincount(cls(classes=classes).encode(table, data.target)[train].astype(int), minlength=len(classes))
        if np.count_nonzero(counts) < 2:
            raise InputError(
                f"The label {data.target!r} has one class only, {classes[counts.argmax()]!r}, in the training rows. "
                "Give rows of at least two classes, or name another column in data.label."
            )
        return cls(classes=classes, positive=_positive(classes, counts.tolist(), data.positive))

    @classmethod
    def of_numbers(cls, values: Floats, label: str) -> Self:
        """From the training instances' values."""
        if np.ptp(values) == 0:
            raise InputError(f"The label {label!r} is {values[0]:g} in every training row. It must vary.")
        return cls(mean=values.mean(), scale=values.std(), deviation=np.abs(values - np.median(values)).mean())

    def encode(self, table: Table, label: str) -> Floats:
        """Each row's number, or the index of its class. An unknown class gets an index that is never predicted."""
        if not self.classes:
            return _numbers(table, label)
        column = _labels(table, label)
        index = {class_key(name): position for position, name in enumerate(self.classes)}
        indices = np.array([index.get(class_key(cell), len(self.classes)) for cell in column.cells], float)
        return np.asarray(indices[column.codes])


def class_key(label: str) -> str:
    """What all spellings of a class share. 1.0 and 1,00 are 1, but 1,000 may be a thousand."""
    return re.sub(r"^(-?\d+)[.,](?!000$)0+$", r"\1", fold(label))


def class_codes(column: Column) -> Ints:
    """A number for each row, which all spellings of a class share."""
    return pd.factorize(column.cells.map(class_key))[0][column.codes].astype(np.int64)


def is_classification(table: Table, data: DataSettings, rows: Mask) -> bool:
    """Words, or a few whole numbers, are classes. One word among many numbers does not make them classes."""
    if data.task:
        return data.task == "classification"
    if not table.holds_numbers(data.target, rows):
        return True
    values = table.numbers(data.target, rows, _IF_CLASSES)
    values = np.unique(values[np.isfinite(values)])
    return len(values) <= MAX_WHOLE_NUMBER_CLASSES and bool((values % 1 == 0).all())


def _numbers(table: Table, label: str) -> Floats:
    values = table.numbers(label, cure=_IF_CLASSES)
    table.refuse(label, np.isnan(values), _NO_LABEL)
    return values


def _labels(table: Table, label: str) -> Column:
    column = table.column(label)
    table.refuse(label, column.is_empty[column.codes], _NO_LABEL)
    return column


def _classes(table: Table, label: str, rows: Mask) -> list[str]:
    """Each class in its most common spelling, in order."""
    column = _labels(table, label)
    spellings: dict[str, str] = {}
    for cell in pd.Series(column.cells.to_numpy()[column.codes[rows]]).value_counts(sort=True).index:
        spellings.setdefault(class_key(cell), cell)
    if len(spellings) > MAX_CLASSES:
        raise InputError(
            f"The label {label!r} has {len(spellings):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Merge rare classes, or name another column in data.label."
        )
    marked = column.is_mark[column.codes]
    others = np.unique(column.codes[rows & ~marked])
    if len(others) and column.is_number[others].all():
        table.refuse(label, marked, "marks a missing label among numbers. Fill it in, or remove the row")
    whole_numbers = all(re.fullmatch(r"-?\d+", key) for key in spellings)
    return [spellings[key] for key in sorted(spellings, key=int if whole_numbers else str)]


def _positive(classes: list[str], counts: list[int], named: str | None) -> int | None:
    """The class that the user named, or the one that says yes, or else the rarer."""
    folded = [class_key(name) for name in classes]
    if named is not None:
        if len(classes) != 2:
            raise InputError(f"data.positive is for two classes, and the label has {some(classes)}. Remove it.")
        if class_key(named) not in folded:
            raise InputError(f"data.positive: the label has no class {named!r}. {suggest(named, classes)}")
        return folded.index(class_key(named))
    if len(classes) != 2:
        return None
    if set(folded) != {"1", "2"} and (affirmative := _AFFIRMATIVE.intersection(folded)):
        return folded.index(min(affirmative))
    return int(counts[1] <= counts[0])
