"""One column's cells, read as words, numbers or dates. Each distinct cell is parsed once."""

import re
import unicodedata
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mmt_ray.arrays import Floats, Ints, Mask
from mmt_ray.data.patterns import SPACE, matching, replaced
from mmt_ray.experiment.data import Spelling

# What programs write for a missing value.
NULL_MARKS = [
    *("na", "n/a", "n.a.", "nan", "null", "<na>", "nat", "\\n", "?"),
    *("#n/a", "#div/0!", "#value!", "#num!", "#null!"),
]
# All that means missing among numbers and times. As a label or category, only the empty cell does.
MISSING_MARKS = [*NULL_MARKS, "", "none", "nil", "missing", "-", "--", "–", "—", "."]
SHORT_SCALE = 20
_PLAIN = r"[+-]?(?:\d+{decimal}?\d*|{decimal}\d+)(?:[eE][+-]?\d+)?"
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+(?:{decimal}\d*)?"
_MAY_BE_THOUSANDS = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"
_GAPS = sorted({"NaN", *(spell(mark) for mark in MISSING_MARKS for spell in (str.lower, str.upper, str.title))})
_MAY_BE_NUMBER = r"^[^A-Za-z]*\p{Nd}[^A-Za-z]*(?:[eE][^A-Za-z]+)?$"
_OTHER_DIGIT = r"[^\P{Nd}0-9]"  # full-width or Arabic, say
_SAMPLE = 200
_SPACES = " '’\u00a0\u202f"


@dataclass
class Column:
    """A column as its distinct cells, with "" for missing, and each row's place among them."""

    cells: pd.Series
    codes: Ints
    typed: Floats | None = None
    """Where text and numbers are mixed, as in a workbook: each cell that came as a number, and NaN for the rest."""

    @cached_property
    def is_empty(self) -> Mask:
        return np.asarray(self.cells == "")

    @cached_property
    def is_mark(self) -> Mask:
        return np.asarray(self.cells.str.lower().isin(MISSING_MARKS))

    def counts(self, rows: Mask) -> Ints:
        """How often each distinct cell occurs in these rows."""
        return np.bincount(self.codes[rows], minlength=len(self.cells))

    @cached_property
    def composed(self) -> list[str]:
        """The cells with their accents written in one way."""
        return [unicodedata.normalize("NFC", cell) for cell in self.cells.tolist()]

    def filled(self, rows: Mask) -> pd.Series:
        """The distinct cells of these rows that are no marks for missing."""
        return self.cells[(self.counts(rows) > 0) & ~self.is_mark]

    @cached_property
    def readings(self) -> tuple[Floats, Floats]:
        """Each distinct cell as a number with a decimal point, and with a decimal comma. NaN where it is none."""
        point, comma = np.full((2, len(self.cells)), np.nan)
        if (likely := matching(self.cells, _MAY_BE_NUMBER)).any():
            point[likely], comma[likely] = _readings(self.cells[likely])
        if self.typed is None:
            return point, comma
        return np.where(np.isnan(self.typed), point, self.typed), np.where(np.isnan(self.typed), comma, self.typed)

    @cached_property
    def is_number(self) -> Mask:
        point, comma = self.readings
        return np.asarray(np.isfinite(point) | np.isfinite(comma))

    def holds_numbers(self, rows: Mask) -> bool:
        """A short scale such as 0, 1, 2, 3+ does not, since its word is too common to be a slip."""
        counts = self.counts(rows)
        numbers, words = counts[self.is_number].sum(), counts[~self.is_number & ~self.is_mark].sum()
        short_scale = np.count_nonzero(counts) <= SHORT_SCALE and words >= max(5, 0.02 * numbers)
        return bool(words < numbers and not short_scale)

    @property
    def decimal_marks(self) -> set[str]:
        """The decimal marks that some cell proves."""
        point, comma = (np.isfinite(reading) for reading in self.readings)
        return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def _readings(cells: pd.Series) -> tuple[Floats, Floats]:
    if matching(cells, _OTHER_DIGIT).any():
        cells = cells.str.replace(r"\d", lambda digit: str(int(digit[0])), regex=True)
    text = replaced(replaced(cells, "−", "-"), rf"^([+-]?)[$€£¥]{SPACE}*|{SPACE}*[$€£¥%]$", r"\1")
    text = replaced(text, r"^\((\d[\d.,]*)\)$", r"-\1")
    scale = np.where(cells.str.endswith("%"), 100.0, 1.0)
    return _numbers(text, ".", ",") / scale, _numbers(text, ",", ".") / scale


def _numbers(text: pd.Series, decimal: str, thousands: str) -> Floats:
    separator = f"[{thousands}{_SPACES}]"
    plain, grouped = (form.format(thousands=separator, decimal=f"[{decimal}]") for form in (_PLAIN, _GROUPED))
    valid, values = matching(text, f"^(?:{plain}|{grouped})$"), np.full(len(text), np.nan)
    values[valid] = pc.cast(pa.array(replaced(text[valid], separator, "").str.replace(decimal, ".")), pa.float64())
    return values


class PlainNumbers(NamedTuple):
    values: Floats
    """Of each row, with NaN for missing."""
    decimal_marks: set[str]


def plain_numbers(cells: pd.Series, spelling: Spelling) -> PlainNumbers | None:
    """What `Column` would give, far sooner, if the cells are numbers as a program writes them, beyond doubt."""
    if not isinstance(cells.dtype, pd.StringDtype):
        return None
    whole, gaps = pa.array(cells), pa.array([*_GAPS, *spelling.missing], pa.large_string())
    mark = spelling.decimal or ("," if pc.any(pc.match_substring(whole[:_SAMPLE], ",")).as_py() else ".")
    try:
        for part in (whole[:_SAMPLE], whole):  # a cast that fails is slow
            text = pc.if_else(pc.is_in(part, gaps), None, part)
            if mark == ",":  # a point, which would stand between thousands, fails the cast
                text = pc.replace_substring(pc.replace_substring(text, ".", "!"), ",", ".")
            numbers = pc.cast(text, pa.float64())
    except pa.ArrowInvalid:
        return None
    if not pc.all(pc.is_finite(numbers)).as_py():
        return None
    values = np.asarray(numbers.to_numpy(zero_copy_only=False))
    for part in (text[:_SAMPLE], text):
        marked = part.filter(pc.match_substring(part, "."))
        if not pc.all(pc.match_substring_regex(marked, _MAY_BE_THOUSANDS), min_count=0).as_py():
            return PlainNumbers(values, {mark})
    return None if len(marked) else PlainNumbers(values, set())


def date_forms(cell: str) -> list[str]:
    """The formats that a column of dates could have, if this is one of its cells."""
    if re.match(r"\d{4}-\d\d-\d\d", cell):
        return ["ISO8601"]
    long, short_year = re.subn(r"^(\d\d?([./ -])\w+\2)(?=\d\d\b)", r"\g<1>20", cell)
    with warnings.catch_warnings(action="ignore"):
        guesses = [pd.tseries.api.guess_datetime_format(long, dayfirst=day) for day in (False, True)]
    forms = [form for form in guesses if form and not re.match("%Y.?%d", form)]
    forms += [form.replace("%B", "%b") for form in forms]  # May is both
    if short_year:
        forms += [re.sub(r"^%[dm]([/-])%[dm]\1%Y", r"%Y\1%m\1%d", form) for form in forms]
        forms = [form.replace("%Y", "%y") for form in forms]
    return list(dict.fromkeys(forms))
