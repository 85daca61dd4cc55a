"""Which series each row of a long table belongs to, and which period."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from mmt_ray.arrays import Floats, Ints, Mask
from mmt_ray.data.streams.times import A_MONDAY, Kind, Times
from mmt_ray.data.table import Table
from mmt_ray.errors import InputError
from mmt_ray.experiment.streams import DAY, Span

SHOWN_SHARE = 0.2
"""The times show a period if all gaps are multiples of the shortest, and this share of them equal it."""
SHOWN_WEEKS = 4
"""Daily times show weekdays if they are in so many weeks, and never on a weekend."""
_UNITS: dict[Kind, tuple[str, ...]] = {
    "dates": ("seconds", "weekdays", "months"),
    "durations": ("seconds",),
    "numbers": ("number",),
}


class Clock(BaseModel, frozen=True):
    """How a model's tables tell the time."""

    column: str
    kind: Kind
    period: Span
    form: str = ""
    """Of dates, for strptime."""


@dataclass(frozen=True)
class Timeline:
    times: Times
    clock: Clock
    ids: pd.Index
    """In the order of their text, so that the order of the rows changes nothing."""
    series: Ints
    """Each row's place among the `ids`."""
    order: Ints
    """The rows by series, and then by time."""

    @classmethod
    def fit(cls, table: Table, id_column: str | None, time: str, period: str | None, weekdays: bool = False) -> Self:
        """Without a `period` the times must show one. `weekdays` lets that be the working day."""
        times = Times.read(table, time)
        ids, series = series_of(table, id_column)
        order = np.lexsort((times.absolute, series))
        span = Span.parse(period) if period else _shown_period(times, series, order)
        if weekdays and not period and span == Span(DAY, "seconds") and _skips_weekends(times):
            span = Span(1, "weekdays")
        check_unit(span, times.kind, "data.period")
        return cls(times, Clock(column=time, kind=times.kind, period=span, form=times.form), ids, series, order)

    @classmethod
    def read(cls, table: Table, id_column: str | None, clock: Clock) -> Self:
        times = Times.read(table, clock.column, clock.kind, clock.form)
        ids, series = series_of(table, id_column)
        return cls(times, clock, ids, series, np.lexsort((times.absolute, series)))

    @property
    def first_rows(self) -> Ints:
        """Of each series."""
        return self.order[np.searchsorted(self.series[self.order], np.arange(len(self.ids)))]

    @property
    def last_rows(self) -> Ints:
        return self.order[np.searchsorted(self.series[self.order], np.arange(len(self.ids)), "right") - 1]

    @property
    def continues(self) -> Mask:
        """For each row in `order` but the first: whether it is in the series of the one before."""
        return np.asarray(np.diff(self.series[self.order]) == 0)

    def latest_rows(self, wanted: Mask) -> Ints:
        """Each series' latest row among the `wanted`, or else its last."""
        rows, backwards = self.last_rows, self.order[wanted[self.order]][::-1]
        series, first = np.unique(self.series[backwards], return_index=True)
        rows[series] = backwards[first]
        return rows

    @property
    def entry_rows(self) -> Ints:
        """Where each series first appears in the table."""
        return np.unique(self.series, return_index=True)[1]

    def periods(self, from_start: bool) -> Ints:
        """Each row's period. Dates count from their series' first row, or else by the calendar; the rest from 0."""
        period, dated = self.clock.period, self.clock.kind == "dates"
        times = self.times.along(period)
        origin: Floats | float = A_MONDAY if dated and period.unit == "seconds" else 0.0
        if dated and from_start:
            origin = times[self.first_rows][self.series]
        counts = np.floor((times - origin + _noise(times)) / period.amount + 1e-9)
        self.times.table.refuse(
            self.clock.column, np.abs(counts) > 2**52, f"is too far out for periods of {period}. Correct it"
        )
        return counts.astype(np.int64)

    def notes(self) -> list[str]:
        """What a user should know of repeated times."""
        repeated = self.continues & (np.diff(self.times.absolute[self.order]) == 0)
        if not repeated.any():
            return []
        row = self.times.table.raw(self.clock.column).index[int(self.order[1:][repeated].min())]
        cure = " If the table holds several series, name their column in data.id." if len(self.ids) == 1 else ""
        return [
            f"{repeated.sum():,} rows repeat the time of another in their series, such as row {row}. "
            f"Values in one period are averaged.{cure}"
        ]


def series_of(table: Table, name: str | None) -> tuple[pd.Index, Ints]:
    """The distinct ids in order, and each row's place among them. Without an id column there is one series."""
    if name is None:
        return pd.Index([""]), np.zeros(len(table), np.int64)
    column = table.words(name)
    table.refuse(name, column.is_empty[column.codes], "gives no id. Fill it in, or remove the row")
    places, ids = pd.factorize(column.cells.str.normalize("NFC"), sort=True)
    return ids, places[column.codes].astype(np.int64)


def check_unit(span: Span, kind: Kind, key: str) -> None:
    if span.unit not in _UNITS[kind]:
        cure = "a number in their unit, such as 1" if kind == "numbers" else "a length with a unit, such as 1h or 1d"
        raise InputError(f"{key} is {span}, but the times are {kind}. Give {cure}.")


def _noise(times: Floats) -> Floats:
    """What rounding may have added to a time, or taken."""
    return np.asarray(4 * np.spacing(np.abs(times)))


def _shown_period(times: Times, series: Ints, order: Ints) -> Span:
    def gaps_in(values: Floats) -> Floats:
        decimals = min(9, int(-np.log10(10 * np.median(_noise(values)) + 1e-12)))
        return np.asarray(np.diff(values[order])[np.diff(series[order]) == 0].round(max(0, decimals)))

    def shortest(gaps: Floats) -> float | None:
        if not (gaps := gaps[gaps > 0]).size:
            return None
        multiples = gaps / gaps.min()
        even = np.abs(multiples - multiples.round()).max() < 1e-3 and np.mean(multiples < 1.5) >= SHOWN_SHARE
        return _unrounded(float(gaps.min())) if even else None

    if times.kind == "dates":
        written, months = gaps_in(times.written), gaps_in(times.along(Span(1, "months")))
        days, monthly = shortest(written), shortest(months)
        if monthly and not (days and days % (7 * DAY) == 0 and days > 28 * DAY) and _monthly(written, months):
            return Span(monthly, "months")
        if days and days % DAY == 0:
            return Span(days, "seconds")
    if amount := shortest(gaps_in(times.absolute)):
        return Span(amount, "number" if times.kind == "numbers" else "seconds")
    raise InputError(
        f"The times in the column {times.column!r} of {times.table.name} show no even period. "
        f"Set data.period, such as {'1' if times.kind == 'numbers' else '1h or 1d'}. Values in one period are averaged."
    )


def _unrounded(gap: float) -> float:
    """0.016666667 is 1/60. A period that is a little too long would put every row one period early."""
    simple = float(Fraction(gap).limit_denominator(10_000))
    return simple if simple and abs(simple - gap) < 1e-9 else gap


def _skips_weekends(times: Times) -> bool:
    weeks, days = times.weeks_and_days()
    return times.kind == "dates" and int(days.max()) < 5 and len(np.unique(weeks)) >= SHOWN_WEEKS


def _monthly(seconds: Floats, months: Floats) -> bool:
    """Whether each gap is as long as its number of months, give or take a long weekend."""
    return bool((np.abs(seconds / DAY - months * 365.25 / 12) < np.where(months, 5, 1e-9)).all())
