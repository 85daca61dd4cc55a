"""Which rows train, validate and test, and how much each counts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from mmt_ray.arrays import Floats, Ints, Mask
from mmt_ray.data.cells import Column
from mmt_ray.data.encoding import Encoded
from mmt_ray.data.table import Table
from mmt_ray.data.target import Target, class_codes, is_classification
from mmt_ray.errors import InputError, some
from mmt_ray.experiment.data import DataSettings, SplitRule, fold

SPLITS = ("train", "val", "test")
TRAIN, VAL, TEST = range(3)
_NAMES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "development"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
}
REGRESSION_STRATA = 10


@dataclass(frozen=True)
class Split:
    """The instances of one split."""

    arrivals: list[Encoded]
    labels: Floats
    weights: Floats
    last_step: Ints
    groups: Ints | None = None
    """Instances with one number here are not independent, such as one patient's. None means that all are."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def present(self) -> Mask:
        """(instance, step): whether that step's arrival came."""
        return np.stack([arrival.frames > 0 for arrival in self.arrivals], 1)

    @property
    def counted(self) -> Mask:
        """(instance, step): the samples that are trained on and scored."""
        return (np.arange(len(self.arrivals)) <= self.last_step[:, None]) & (self.weights > 0)[:, None]


@dataclass(frozen=True)
class Roles:
    """All but the features, of a table that has a row for each instance."""

    splits: Ints
    target: Target
    labels: Floats
    weights: Floats
    last_step: Ints
    groups: Ints

    @classmethod
    def read(cls, table: Table, data: DataSettings, group: str | None) -> Self:
        splits = assign_splits(table, data)
        target = Target.fit(table, data, known=splits != TEST, train=splits == TRAIN)
        labels, weights = target.encode(table, data.target), instance_weights(table, data.weight)
        last_step = steps_reached(table, data.last_step, data.steps)
        return cls(splits, target, labels, weights, last_step, group_numbers(table, group))

    def cut(self, arrivals_of: Callable[[Mask], list[Encoded]]) -> list[Split]:
        """Train, validation and test."""
        return [
            Split(arrivals_of(rows), self.labels[rows], self.weights[rows], self.last_step[rows], self.groups[rows])
            for rows in (self.splits == split for split in (TRAIN, VAL, TEST))
        ]


def assign_splits(table: Table, data: DataSettings) -> Ints:
    """TRAIN, VAL or TEST for each row."""
    groups = group_numbers(table, data.group)
    if isinstance(data.split, str):
        splits = splits_in_column(table, data.split)
        if data.group:
            torn = pd.Series(splits).groupby(groups).transform("nunique").to_numpy() > 1
            table.refuse(data.group, torn, "is in two splits. Mend the split column, or remove data.split")
        cure = f"Mark some rows so in the column {data.split!r}, or remove data.split to have the table cut for you"
    else:
        by = data.split.by
        splits = _by_time(table.order(by), groups, data.split) if by else _at_random(table, data, groups, data.split)
        units = "groups" if data.group else "rows"
        cure = f"The table needs more {units} " + (
            "with distinct times" if by else f"for each value of {data.target!r}"
        )
    for split, name in enumerate(SPLITS):
        if not (splits == split).any():
            raise InputError(f"The {name} split of {table.name} is empty. {cure}.")
    return splits


def group_numbers(table: Table, name: str | None) -> Ints:
    """A number for each group, from 0. A row without a group is one of its own."""
    alone = np.arange(len(table))
    if name is None:
        return alone
    column = table.words(name)
    named = ~column.is_empty[column.codes]
    keys = np.where(named, pd.factorize(column.cells)[0][column.codes], -1 - alone)
    return pd.factorize(keys)[0].astype(np.int64)


def steps_reached(table: Table, name: str | None, steps: list[str]) -> Ints:
    """The step that each row names in a column, by number or arrival name. An empty cell means the last."""
    last = len(steps) - 1
    if name is None:
        return np.full(len(table), last)
    column = table.words(name)
    index = {str(step): step for step in range(len(steps))} | {fold(n): step for step, n in enumerate(steps)}
    known = [
        index.get(fold(cell), last if mark else -1)
        for cell, mark in zip(column.cells, table.column(name).is_mark, strict=True)
    ]
    reached: Ints = np.array(known)[column.codes]
    table.refuse(name, reached < 0, f"is not a step. Give a number from 0 to {last}, or one of: {some(steps)}")
    return reached


def instance_weights(table: Table, name: str | None, rows: Mask | None = None) -> Floats:
    """Each row's weight, and NaN outside `rows`."""
    rows = np.ones(len(table), bool) if rows is None else rows
    if name is None:
        return np.where(rows, 1.0, np.nan)
    weights = table.numbers(name, rows, "remove data.weight")
    table.refuse(name, rows & ~(weights >= 0), "is not a weight. Give every row a number of 0 or more")
    return weights


def named_splits(column: Column) -> Ints:
    """The split that each row names, or -1."""
    return np.array([_NAMES.get(fold(cell), -1) for cell in column.cells], np.int64)[column.codes]


def splits_in_column(table: Table, name: str) -> Ints:
    splits = named_splits(table.column(name))
    table.refuse(name, splits < 0, "is not train, val or test. Correct it, or write `split: {by: COLUMN}` for times")
    return splits


def cut_by_time(times: Ints, counted: Ints, rule: SplitRule) -> Ints:
    """The split of each time, where the `counted` times are cut in the rule's shares."""
    known = np.sort(counted)
    return _cut((np.searchsorted(known, times) + np.searchsorted(known, times, "right")) / (2 * len(known)), rule)


def _cut(position: Floats, rule: SplitRule) -> Ints:
    return np.digitize(position, [1 - rule.val - rule.test, 1 - rule.test]).astype(np.int64)


def _by_time(times: Floats, groups: Ints, rule: SplitRule) -> Ints:
    """Equal times stay together. A group goes by its latest row, so training never sees the future."""
    latest = pd.Series(times).groupby(groups).transform("max")
    return _cut((np.asarray(latest.rank(method="average"), np.float64) - 0.5) / len(times), rule)


def _at_random(table: Table, data: DataSettings, groups: Ints, rule: SplitRule) -> Ints:
    """Shuffle the groups, then cut each stratum in the same shares. A group goes by its rarest stratum."""
    if is_classification(table, data, np.ones(len(table), bool)):
        strata = class_codes(table.column(data.target))
    else:
        ranks = pd.Series(table.numbers(data.target)).rank(pct=True).fillna(0)
        strata = np.ceil(ranks.to_numpy() * min(REGRESSION_STRATA, max(1, len(table) // 50))).astype(np.int64)
    rows = pd.DataFrame({"stratum": strata, "rarity": np.bincount(strata)[strata], "group": groups})
    units = rows.sort_values(["rarity", "stratum"]).groupby("group")["stratum"].agg(["first", "size"])
    units = units.iloc[np.random.default_rng(rule.seed).permutation(len(units))]
    sizes = units.groupby("first")["size"]
    middle = (sizes.cumsum() - units["size"] / 2) / sizes.transform("sum")
    return _cut(middle.sort_index().to_numpy(), rule)[groups]
