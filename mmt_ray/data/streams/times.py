"""A column of times: dates, elapsed durations or plain numbers. Each distinct cell is read once."""

import re
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from mmt_ray.arrays import Floats, Ints
from mmt_ray.data.patterns import replaced
from mmt_ray.data.table import NO_TIME, Table
from mmt_ray.errors import InputError
from mmt_ray.experiment.streams import DAY, Span

Kind = Literal["dates", "durations", "numbers"]

_DURATION = r"^(-?)(?:(\d+) days?,? \+?)?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?$"
_ZONE = r"(?P<clock>:\d\d(?:\.\d+)?(?: [AP]M)?) ?(?:Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?)$"
_OFFSET = r"([+-])(\d\d):?(\d\d)?$"
_DIGITS = {
    r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])": "%Y%m%d",
    r"(?:19|20)\d\d(?:0[1-9]|1[0-2])": "%Y%m",
}
_EPOCH = pd.Timestamp(0, unit="s")
A_MONDAY = 4 * DAY


@dataclass(frozen=True)
class Times:
    """Each row's time. Dates are seconds since 1970, and durations are seconds."""

    table: Table
    column: str
    kind: Kind
    written: Floats
    """As the clock on the wall showed it."""
    absolute: Floats
    """Less the zone's offset, where the cells have one."""
    form: str = ""
    """Of dates, for strftime."""

    @classmethod
    def read(cls, table: Table, name: str, expected: Kind | None = None, form: str = "") -> Self:
        """`expected` and `form` are the training table's. The form settles dates that read in two ways."""
        column = table.words(name)
        table.refuse(name, column.is_mark[column.codes], NO_TIME)
        cells, everywhere = column.cells, np.ones(len(table), bool)
        digits = [digit_form for pattern, digit_form in _DIGITS.items() if cells.str.fullmatch(pattern).all()]
        if digits and expected in (None, "dates"):
            times = cls._dates(table, name, cells, digits, form)
        elif table.is_typed_number(name) or 2 * column.counts(everywhere)[column.is_number].sum() > len(table):
            numbers = table.numbers(name, cure="write all times as dates")
            table.refuse(name, np.isnan(numbers), NO_TIME)
            if str(table.raw(name).dtype).lower() == "float32":  # its 0.7 is 0.69999999, a period too early
                numbers = np.asarray(cells.astype("float64"))[column.codes]
            times = cls(table, name, "numbers", numbers, numbers)
        elif re.match(_DURATION, cells.iloc[0]):
            seconds = _seconds(cells)[column.codes]
            table.refuse(name, np.isnan(seconds), "is not a duration like the first. Write it as 36:05 or 36:05:00")
            times = cls(table, name, "durations", seconds, seconds)
        else:
            times = cls._dates(table, name, cells, None, form)
        if expected not in (None, times.kind):
            raise InputError(
                f"The column {name!r} of {table.name} holds {times.kind}, and the model was trained on {expected}. "
                "Write the times as the training table did."
            )
        return times

    @classmethod
    def _dates(cls, table: Table, name: str, cells: pd.Series, forms: list[str] | None, preferred: str) -> Self:
        codes, local = table.column(name).codes, _without_zone(cells)
        zoned = np.asarray(local != cells)
        readings = table.dates(name, local, forms)
        readings = {preferred: readings[preferred]} if preferred in readings else readings
        seconds = [np.asarray((dates - _EPOCH).dt.total_seconds(), np.float64) for dates in readings.values()]
        table.refuse_unclear_dates(name, seconds)
        table.refuse(
            name,
            (zoned != zoned[0])[codes],
            f"has {'no' if zoned[0] else 'a'} time zone, unlike the first time. Give all times an offset, or none",
        )
        offsets = np.zeros(len(cells))
        if zoned[0]:
            ends, tails = pd.factorize(cells.str[-6:])
            offsets = np.array([_offset(tail) for tail in tails])[ends]
        return cls(table, name, "dates", seconds[0][codes], (seconds[0] - offsets)[codes], next(iter(readings)))

    def weeks_and_days(self) -> tuple[Floats, Floats]:
        """Each date's week, and its day of that week from Monday, 0."""
        return np.divmod((self.written - A_MONDAY) // DAY, 7)

    def along(self, period: Span) -> Floats:
        """In the period's unit. Days follow the wall clock and shorter periods do not, so summer time adds no gap."""
        if period.unit == "months":
            return _stamps(self.written).to_numpy().astype("datetime64[M]").astype(np.float64)
        if period.unit == "weekdays":
            weeks, days = self.weeks_and_days()
            return np.asarray(5 * weeks + days.clip(max=4))  # a weekend goes with its Friday
        return self.absolute if period.amount % DAY else self.written

    def cells(self, rows: Ints) -> pd.Series:
        """The times of these rows as the table has them: typed, or else as text."""
        raw = self.table.raw(self.column).iloc[rows].reset_index(drop=True)
        return raw if raw.dtype.kind in "iufmM" or self._are_days else raw.astype("str")

    @property
    def _are_days(self) -> bool:
        """Parquet's dates come as Python's, without a dtype."""
        return pd.api.types.infer_dtype(self.table.raw(self.column)) == "date"

    def later(self, rows: Ints, periods: Ints, period: Span) -> pd.Series:
        """The times of these rows, each so many periods on, spelled or typed as the table has them."""
        raw = self.cells(rows)
        steps, cells = periods * np.float64(period.amount), raw.astype("str").str.strip()
        if self.kind == "numbers":
            numbers: pd.Series = pd.Series(np.round(self.written[rows] + steps, 9))
            numbers = numbers if (numbers % 1).any() else numbers.astype("int64")
            return numbers if self.table.is_typed_number(self.column) else numbers.astype("str")
        if self.kind == "durations":
            seconds = self.written[rows] + steps
            typed = raw.dtype.kind == "m"
            return pd.Series(pd.to_timedelta(seconds, "s") if typed else list(map(_duration, seconds, cells)))
        before = _stamps(self.written[rows])
        if period.unit == "weekdays":
            days = before.to_numpy().astype("datetime64[D]")
            steps = DAY * (np.busday_offset(days, steps.astype(np.int64), "backward") - days).astype(np.float64)
        dates = _months_later(before, steps) if period.unit == "months" else _stamps(self.written[rows] + steps)
        if self._are_days:
            return pd.Series(dates.dt.date if (dates == dates.dt.normalize()).all() else dates, dtype=object)
        if raw.dtype.kind == "M":
            if raw.dt.tz is None or (period.unit == "seconds" and period.amount % DAY):
                return raw + (dates - before)
            return pd.Series(
                dates.dt.tz_localize(raw.dt.tz, ambiguous=np.ones(len(rows), bool), nonexistent="shift_forward")
            )
        local = _without_zone(cells)
        zones = pd.Series([cell[len(start) :] for cell, start in zip(cells, local, strict=True)], dtype="str")
        spelled: pd.Series = dates.dt.strftime(self._form_for(dates, local)).astype("str") + zones
        return spelled.astype("int64") if self.table.is_typed_number(self.column) else spelled

    def _form_for(self, dates: pd.Series, examples: pd.Series) -> str:
        """The table's own form, unless that would hide a part of these dates."""
        example = max(examples, key=len, default="")
        hours, seconds = (dates != dates.dt.normalize()).any(), dates.dt.second.any() or example.count(":") > 1
        if self.form != "ISO8601" and (":" in self.form or not hours):
            return self.form
        clock = "%H:%M:%S.%f" if dates.dt.microsecond.any() else "%H:%M:%S" if seconds else "%H:%M"
        return "%Y-%m-%d" + (("T" if "T" in example else " ") + clock if hours or ":" in example else "")


def _without_zone(cells: pd.Series) -> pd.Series:
    return replaced(cells, _ZONE, r"\1")


def _offset(tail: str) -> float:
    parts = re.search(_OFFSET, tail)
    return int(f"{parts[1]}1") * (3600 * int(parts[2]) + 60 * int(parts[3] or 0)) if parts else 0


def _seconds(cells: pd.Series) -> Floats:
    """pandas writes an hour before 0 as -1 days +23:00:00, and a person as -01:00."""
    parts = cells.str.extract(_DURATION)
    days, hours, minutes, seconds = parts.iloc[:, 1:].astype("float64").to_numpy().T
    sign, clock = np.where(parts[0] == "-", -1, 1), 3600 * hours + 60 * minutes + np.nan_to_num(seconds)
    return np.asarray(np.where(np.isnan(days), sign * clock, sign * days * DAY + clock))


def _duration(seconds: float, example: str) -> str:
    minutes, rest = divmod(round(abs(seconds), 6), 60)
    tail = f":{rest:09.6f}".rstrip("0").rstrip(".") if rest or example.count(":") > 1 else ""
    return f"{'-' if seconds < 0 else ''}{minutes // 60:02.0f}:{minutes % 60:02.0f}{tail}"


def _stamps(seconds: Floats) -> pd.Series:
    return pd.Series(np.round(seconds * 1e6).astype("datetime64[us]"))


def _months_later(dates: pd.Series, months: Floats) -> pd.Series:
    """The same day of another month, or its last. The end of a month stays one."""
    start = dates.to_numpy().astype("datetime64[M]")
    first = pd.Series((start + months.astype("timedelta64[M]")).astype("datetime64[us]"))
    day = np.where(dates.dt.is_month_end, 31, dates.dt.day).clip(max=first.dt.days_in_month)
    return pd.Series(first + pd.to_timedelta(day - 1, "D") + (dates - dates.dt.normalize()))
