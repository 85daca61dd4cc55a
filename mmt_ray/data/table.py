"""Named columns, and errors that name the row at fault."""

import contextlib
import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mmt_ray.arrays import Floats, Ints, Mask
from mmt_ray.data.cells import Column, PlainNumbers, date_forms, plain_numbers
from mmt_ray.data.few_rows import FewRows
from mmt_ray.data.patterns import replaced
from mmt_ray.errors import InputError
from mmt_ray.experiment.data import Spelling

NO_TIME = "gives no time. Fill it in, or remove the row"


class Table:
    """Named columns of equal length. Errors name the row as the file or DataFrame counts it."""

    def __init__(
        self,
        name: str,
        columns: Mapping[str, pd.Series],
        spelling: Spelling,
        delimiter: str | None = None,
        fingerprint: str = "",
    ) -> None:
        self.name, self.fingerprint = name, fingerprint
        self._raw, self._spelling, self._delimiter = columns, spelling, delimiter
        self._columns: dict[str, Column] = {}
        self._plain: dict[str, PlainNumbers | None] = {}
        self._length = len(next(iter(columns.values())))
        self._files: dict[str, str] = {}
        self.marks_in_whole: Callable[[str], set[str]] | None = None
        """For a block of a longer table: the decimal marks that the whole of it shows for a column."""
        self.marks_used: dict[str, set[str]] = {}
        """The decimal marks that `numbers` has found in each column, where none was set."""

    def __len__(self) -> int:
        return self._length

    def __contains__(self, name: str) -> bool:
        return name in self._raw

    @property
    def names(self) -> list[str]:
        return list(self._raw)

    def raw(self, name: str) -> pd.Series:
        """The column as it was given."""
        return self._raw[name]

    def few_cells(self, name: str) -> list[Any] | None:
        """The same as Python objects, if the table is very short."""
        return self._raw.cells[name] if isinstance(self._raw, FewRows) else None

    def respelled(self, spelling: Spelling) -> "Table":
        """The same cells, with other marks for missing or another decimal mark."""
        return Table(self.name, self._raw, spelling, self._delimiter, self.fingerprint)

    def picked(self, rows: dict[str, Ints]) -> "Table":
        """Some columns, each with equally many rows of its own choice."""
        columns = {name: self._raw[name].iloc[chosen] for name, chosen in rows.items()}
        return Table(self.name, columns, self._spelling, self._delimiter)

    def chunks(self, size: int) -> Iterator["Table"]:
        """Runs of at most `size` rows."""
        if len(self) <= size:
            yield self
            return
        for start in range(0, len(self), size):
            columns = {name: column.iloc[start : start + size] for name, column in self._raw.items()}
            yield Table(self.name, columns, self._spelling, self._delimiter)

    def beside(self, other: "Table") -> "Table":
        """With the columns of an equally long table. Errors about those name its file."""
        joined = copy.copy(self)
        joined._raw, joined._files = {**self._raw, **other._raw}, dict.fromkeys(other._raw, other.name)
        return joined

    def written_columns(self) -> dict[str, Column]:
        """The columns that may hold words: not plain or typed numbers, lists or bytes."""
        columns = {}
        for name in self._raw:
            if not self.is_all_numbers(name):
                with contextlib.suppress(InputError):
                    columns[name] = self.column(name)
        return columns

    def column(self, name: str) -> Column:
        if name not in self._columns:
            try:
                codes, distinct = pd.factorize(self._raw[name], use_na_sentinel=False)
                cells = pd.Series(distinct).astype("str").fillna("").str.strip()
            except (TypeError, NotImplementedError, UnicodeError) as error:
                raise InputError(
                    f"The column {name!r} of {self.name} holds lists or bytes. Give one number or word a cell, "
                    "or make lists of numbers an arrival of kind array or series."
                ) from error
            listed, typed = cells.isin(self._spelling.missing), None
            if distinct.dtype == object:
                typed = np.where(listed, np.nan, [cell if isinstance(cell, float) else np.nan for cell in distinct])
            self._columns[name] = Column(cells.mask(listed, ""), codes.astype(np.int64), typed)
        return self._columns[name]

    def words(self, name: str) -> Column:
        """The column as text, with 1.0 spelled 1: the same code, saved by another program."""
        column = self.column(name)
        return Column(replaced(column.cells, r"^(-?\d+)[.,]0$", r"\1"), column.codes)

    def is_typed_number(self, name: str) -> bool:
        """Whether Parquet or pandas already holds the column as numbers."""
        return self._raw[name].dtype.kind in "iuf"

    def is_all_numbers(self, name: str) -> bool:
        """Whether the column is known to be numbers and gaps, without a look at its distinct cells."""
        return self.is_typed_number(name) or self._plain_numbers(name) is not None

    def _plain_numbers(self, name: str) -> PlainNumbers | None:
        if name not in self._plain:
            self._plain[name] = plain_numbers(self._raw[name], self._spelling)
        return self._plain[name]

    def holds_numbers(self, name: str, rows: Mask) -> bool:
        """Whether these rows are numbers. If they are, `numbers` refuses their stray words."""
        if plain := self._plain_numbers(name):
            return bool((rows & ~np.isnan(plain.values)).any())
        if self.is_typed_number(name):
            return bool(np.isfinite(self.numbers(name, rows)).any())
        return self.column(name).holds_numbers(rows)

    def missing_marks(self, name: str, rows: Mask) -> set[str]:
        """Those in these rows, such as NA, that the experiment does not list."""
        if self.is_typed_number(name):
            return set()
        if plain := self._plain_numbers(name):
            marks = pa.array(self._raw[name]).filter(rows & np.isnan(plain.values)).unique().drop_null().to_pylist()
        else:
            column = self.column(name)
            marks = column.cells.array[(column.counts(rows) > 0) & column.is_mark]
        return set(marks) - {"", *self._spelling.missing}

    def numbers(self, name: str, rows: Mask | None = None, cure: str = "list it in data.missing") -> Floats:
        """The column as numbers, with NaN for missing and outside `rows`. Any other word is an error."""
        rows = np.ones(len(self), bool) if rows is None else rows
        if self.is_typed_number(name):
            values: Floats = np.asarray(self._raw[name].array, np.float64)
            self.refuse(name, rows & np.isinf(values), "is not a finite number. Correct it, or leave it empty")
        elif plain := self._plain_numbers(name):
            values = plain.values
            self._note_marks(name, plain.decimal_marks)
        else:
            column = self.column(name)
            odd = rows & ~(column.is_number | column.is_mark)[column.codes]
            self.refuse(name, odd, f"is not a number like the rest. Correct it, or {cure}")
            values = self._settle_decimal_mark(name)[column.codes]
            self._note_marks(name, column.decimal_marks)
        return self._without_missing(values, rows)

    def many_numbers(self, names: Sequence[str], rows: Mask, cure: str) -> Floats:
        """`numbers` of several columns, as (column, instance)."""
        values = np.empty((len(names), len(self)))
        for position, name in enumerate(names):
            cells = self.few_cells(name)
            values[position] = cells if cells and all(map(_is_plain, cells)) else self.numbers(name, rows, cure)
        return self._without_missing(values, rows) if isinstance(self._raw, FewRows) else values

    def _without_missing(self, values: Floats, rows: Mask) -> Floats:
        if self._spelling.missing:
            rows = rows & ~np.isin(values, self._missing_numbers)
        return np.where(rows, values, np.nan)

    def _note_marks(self, name: str, marks: set[str]) -> None:
        if not self._spelling.decimal:
            self.marks_used[name] = marks

    @cached_property
    def _missing_numbers(self) -> Floats:
        return np.asarray(pd.to_numeric(self._spelling.missing, errors="coerce"), np.float64)

    def _settle_decimal_mark(self, name: str) -> Floats:
        column = self.column(name)
        point, comma = column.readings
        values = np.where(np.isnan(point), comma, point)
        if not (unclear := _unclear(column)).any():
            return values
        marks = self.decimal_marks(name)
        if not marks and self._delimiter != ";" and not column.cells[unclear].str.contains(",").any():
            marks = {"."}
        if len(marks) != 1:
            self.refuse_unclear_numbers(name)
        return np.where(unclear, comma if marks == {","} else point, values)

    def refuse_unclear_numbers(self, name: str) -> None:
        column = self.column(name)
        self.refuse(
            name,
            _unclear(column)[column.codes],
            'could hold a decimal mark or a thousands separator. Set data.decimal to "." or ",", '
            "or give --decimal to init and predict",
        )

    def decimal_marks(self, name: str) -> set[str]:
        """The one that was set, or those that the column proves, or else those that the other columns do."""
        if self._spelling.decimal:
            return {self._spelling.decimal}
        proven = (self._plain_numbers(name) or self.column(name)).decimal_marks
        return proven or (self.marks_in_whole(name) if self.marks_in_whole else self._marks)

    @cached_property
    def _marks(self) -> set[str]:
        return {mark for marks, has_words in self.decimal_evidence().values() if not has_words for mark in marks}

    def decimal_evidence(self) -> dict[str, tuple[set[str], bool]]:
        """For each column of text: the decimal marks that it proves, and whether it holds words."""
        plain = {name: (found.decimal_marks, False) for name in self._raw if (found := self._plain_numbers(name))}
        return plain | {
            name: (column.decimal_marks, not (column.is_number | column.is_mark).all())
            for name, column in self.written_columns().items()
        }

    def order(self, name: str) -> Floats:
        """A column of times or numbers as ranks. A date that reads two ways must give one order."""
        column = self.column(name)
        self.refuse(name, column.is_mark[column.codes], NO_TIME)
        if column.is_number.all():
            return self.numbers(name)
        ranks = [
            np.asarray(times.rank(method="dense"), np.float64) for times in self.dates(name, column.cells).values()
        ]
        self.refuse_unclear_dates(name, ranks)
        return ranks[0][column.codes]

    def dates(self, name: str, cells: pd.Series, forms: list[str] | None = None) -> dict[str, pd.Series]:
        """A column's distinct `cells` as dates in UTC, in each form that fits them all."""
        forms = forms or date_forms(cells.iloc[0]) or ["ISO8601"]
        readings = {form: pd.to_datetime(cells, format=form, errors="coerce", utc=True) for form in forms}
        whole = {form: times.dt.tz_localize(None) for form, times in readings.items() if times.notna().all()}
        if not whole:
            unread = np.asarray(max(readings.values(), key=lambda times: times.count()).isna())
            self.refuse(name, unread[self.column(name).codes], "cannot be read as a date. Write dates as 2024-12-31")
        return whole

    def refuse_unclear_dates(self, name: str, readings: list[Floats]) -> None:
        differ = (np.ptp(readings, axis=0) > 0)[self.column(name).codes]
        self.refuse(name, differ, "could be day, month or year first. Write dates as 2024-12-31")

    def refuse(self, name: str, bad: Mask, reason: str) -> None:
        """Raise an error about the first of the `bad` rows, if there is one."""
        if not bad.any():
            return
        first, count = int(bad.argmax()), int(bad.sum())
        column = self.column(name)
        cell = column.cells.iloc[column.codes[first]][:60]
        more = f" (and {count - 1:,} more)" if count > 1 else ""
        place = f"{self._files.get(name, self.name)}, row {self._raw[name].index[first]}{more}, column {name!r}"
        raise InputError(f"{place}: {repr(cell) if cell else 'the empty cell'} {reason}.")


def _is_plain(cell: object) -> bool:
    return (type(cell) is float and not math.isinf(cell)) or (type(cell) is int and abs(cell) < 2**63)


def _unclear(column: Column) -> Mask:
    """The distinct cells that are one number with a decimal point, and another with a decimal comma."""
    point, comma = column.readings
    return np.asarray(np.isfinite(point) & np.isfinite(comma) & (point != comma))
