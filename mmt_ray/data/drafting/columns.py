"""What a column is, and whether a model should read it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mmt_ray.arrays import Floats, Mask
from mmt_ray.data.cells import date_forms
from mmt_ray.data.drafting.findings import Feature, LeftOut
from mmt_ray.data.drafting.leaks import as_id, copies_label, named_as_id
from mmt_ray.data.drafting.media import as_media, as_typed_lists
from mmt_ray.data.encoding import NUMBER_CURE, read_as_numbers
from mmt_ray.data.patterns import SPACE, matching
from mmt_ray.data.table import Table
from mmt_ray.errors import InputError

_DATES_TRIED = 10


@dataclass(frozen=True)
class Examiner:
    table: Table
    location: str
    train: Mask
    judged: Mask
    """The rows that are not for testing."""
    labels: Floats
    """Of the judged rows."""
    has_classes: bool

    def examine(self, name: str) -> Feature | LeftOut:
        """A column that `check` would refuse is left out, with the message that `check` would give."""
        try:
            return as_typed_lists(self.table, name, self.judged) or self._single_values(name)
        except InputError as error:
            return LeftOut(name, str(error))

    def _single_values(self, name: str) -> Feature | LeftOut:
        table, rows = self.table, self.judged
        if not table.holds_numbers(name, rows):
            seen = table.column(name).filled(rows)
            if _are_dates(seen):
                return LeftOut(name, "It holds dates. To test on the latest rows, name it in data.split.by.")
            if len(seen) > 1 and (media := as_media(table, name, rows, self.location)):
                return media

        is_code = table.holds_numbers(name, self.train) and (named_as_id(name) or self._is_padded(name))
        are_numbers = not is_code and read_as_numbers(table, name, self.train)
        values = (table.numbers(name, cure=NUMBER_CURE) if are_numbers else self._codes(name))[rows]
        missing = np.isnan(values)
        is_flag = bool(missing.all() or np.nanmin(values) == np.nanmax(values))
        if is_flag and missing.all() == missing.any():
            return LeftOut(name, "It is empty." if missing.all() else "It is constant.")
        if left_out := as_id(name, values, are_numbers, len(table)):
            return left_out
        if copies_label(values, self.labels, self.has_classes):
            return LeftOut(name, "It looks like a copy of the label. Add it only if it is known before the label is.")
        return Feature(name, "numbers" if are_numbers else "categories", missing, is_code=is_code, is_flag=is_flag)

    def _is_padded(self, name: str) -> bool:
        """Whether zeros in front make the numbers equally long, as in postcodes."""
        table = self.table
        if table.is_typed_number(name) or not matching(table.raw(name).astype("str"), rf"^{SPACE}*0\d").any():
            return False
        seen = table.column(name).filled(self.judged)
        return bool(seen.str.fullmatch(r"0\d+").any() and seen.str.len().nunique() == 1)

    def _codes(self, name: str) -> Floats:
        """Each row's place in the order of the alphabet, or NaN."""
        words = self.table.words(name)
        return np.asarray(words.cells.mask(words.cells == "").rank(method="dense"), np.float64)[words.codes]


def _are_dates(cells: pd.Series) -> bool:
    tried = [cell for cell in cells.iloc[:_DATES_TRIED] if len(cell) < 40]
    days = sum(any(form == "ISO8601" or "%d" in form for form in date_forms(cell)) for cell in tried)
    return days > min(len(cells), _DATES_TRIED) / 2
