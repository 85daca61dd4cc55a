"""Columns that would let a model score well without learning: ids, and copies of the label."""

import numpy as np
import pandas as pd

from mmt_ray.arrays import Floats, Ints, Mask
from mmt_ray.data.drafting.findings import LeftOut, words_of

FEWEST_ROWS = 10
"""With fewer, any pattern may be chance."""
MOST_CODES = 50
"""A column named like `ward_id` is categories up to this many values."""
FEWEST_REPEATS = 4
"""Codes that have fewer rows each are taken for people or things, not for categories."""
COPY_SLIPS = 0.05
COPY_CORRELATION = 0.999
_GLANCE = 2000
"""So many rows show that a column is far from a copy of a numeric label."""
_ID_WORDS = {"id", "uuid", "guid", "mrn"}
_SERIAL_WORDS = {"no", "nr", "number", "key", "index", "row"}


def named_as_id(name: str) -> bool:
    words = words_of(name)
    return not _ID_WORDS.isdisjoint(words[:1] + words[-1:])


def as_id(name: str, values: Floats, are_numbers: bool, table_rows: int) -> LeftOut | None:
    """`values` are numbers, or the codes of words, with NaN for missing."""
    filled = values[~np.isnan(values)]
    counts = np.unique(filled, return_counts=True)[1]
    distinct = len(counts) == len(filled)
    if len(filled) < FEWEST_ROWS and not named_as_id(name):
        return None
    if distinct and (named_as_id(name) or not are_numbers or _are_serial(name, filled, table_rows)):
        return LeftOut(name, "It looks like an id: no value repeats.", is_id=len(filled) == len(values))
    if not named_as_id(name) and not are_numbers and (counts == 1).sum() > 0.9 * len(filled):
        return LeftOut(name, "It looks like an id or a name: hardly any value repeats.")
    many, seldom = len(counts) > MOST_CODES, len(filled) < FEWEST_REPEATS * len(counts)
    if (many or seldom) if named_as_id(name) else (many and seldom and not are_numbers):
        return LeftOut(name, "It looks like an id that rows share. To keep those in one split, name it in data.group.")
    return None


def _are_serial(name: str, numbers: Floats, table_rows: int) -> bool:
    """Whether distinct numbers were handed out, not measured."""
    if (numbers % 1).any() or numbers.min() < 0:
        return False
    dense = len(numbers) >= 2 * FEWEST_ROWS and np.ptp(numbers) < 1.5 * table_rows
    equally_long = numbers.min() >= 1e6 and int(np.log10(numbers.min())) == int(np.log10(numbers.max()))
    named = not _SERIAL_WORDS.isdisjoint(words_of(name)[-1:])
    return bool(named or dense or equally_long or (np.diff(numbers) > 0).all())


def copies_label(values: Floats, labels: Floats, are_classes: bool) -> bool:
    """Whether a column tells the label: by its values, or by where it has gaps."""
    filled = ~np.isnan(values)
    if are_classes:
        return _sorts_classes(values[filled], labels[filled]) or _sorts_classes(filled, labels)
    pairs = pd.DataFrame({"value": values, "label": labels})[filled]
    if _rank_correlation(pairs[:: 1 + len(pairs) // _GLANCE]) < COPY_CORRELATION / 2:
        return False
    return _rank_correlation(pairs) >= COPY_CORRELATION


def _rank_correlation(pairs: pd.DataFrame) -> float:
    return float(abs(pairs.rank().corr(min_periods=FEWEST_ROWS).to_numpy()[0, 1]))


def _sorts_classes(values: Floats | Mask, labels: Floats) -> bool:
    """In the order of a copy, the class changes hardly more often than it must, and far less often than by chance."""
    counts = np.bincount(labels.astype(np.int64))
    needed, by_chance = np.count_nonzero(counts) - 1, len(labels) - (counts**2).sum() / len(labels)
    shuffled = np.random.default_rng(0).permutation(len(values))  # or equal values would keep the table's own order

    def changes_seldom(rows: Ints) -> bool:
        changes = np.count_nonzero(np.diff(labels[rows[np.argsort(values[rows], kind="stable")]]))
        return bool(changes - needed <= COPY_SLIPS * (by_chance - needed))

    # More rows never make fewer changes, so a few of them acquit most columns.
    few = shuffled[: int(2 * COPY_SLIPS * len(values))]
    return bool(by_chance - needed >= FEWEST_ROWS) and changes_seldom(few) and changes_seldom(shuffled)
