"""A long table as one instance for each id, with a label and predictions due at several times."""

import numpy as np
import pandas as pd

from mmt_ray.arrays import Ints, Mask
from mmt_ray.data.encoding import Encoded
from mmt_ray.data.splits import TRAIN, Roles
from mmt_ray.data.streams.encoder import Grid, StreamEncoder
from mmt_ray.data.streams.instances import Instances
from mmt_ray.data.streams.timeline import Clock, Timeline, check_unit, series_of
from mmt_ray.data.table import Table
from mmt_ray.data.target import class_codes
from mmt_ray.errors import InputError
from mmt_ray.experiment.data import DataSettings
from mmt_ray.experiment.streams import MAX_PERIODS, Span


def case_instances(table: Table, timeline: Timeline, data: DataSettings, labels: Table | None) -> Instances:
    ends, periods = _ends(data.predict_at, timeline.clock), timeline.periods(from_start=True)
    strays = check_start(timeline, periods, ends[-1], data.predict_at[-1])
    cases, case_of_series, notes = _cases(table, timeline, data, labels)
    roles = Roles.read(cases, data, data.group)
    case, lengths, train = case_of_series[timeline.series], np.array(ends)[roles.last_step], roles.splits == TRAIN
    read = (case >= 0) & (periods >= 0) & (periods < lengths[case])
    encoder = StreamEncoder.fit(table, data, read & train[case], timeline.clock, ends)
    grid_NTC = case_grid(encoder, table, case, periods, read, (len(cases), ends[-1]))
    counted = train[:, None] & (np.arange(ends[-1]) < lengths[:, None])
    parts = roles.cut(lambda rows: stretches(grid_NTC[rows], ends))
    if early := int((periods < 0).sum()):
        notes.append(f"{early:,} rows have a time below 0, and are not read. To use them, shift the times.")
    return Instances(encoder.with_gaps_of(np.isnan(grid_NTC)[counted]), roles.target, parts, notes + strays)


def case_grid(
    encoder: StreamEncoder, table: Table, case: Ints, periods: Ints, read: Mask, shape: tuple[int, int]
) -> Grid:
    """(case, period, channel), from the rows that are to be `read`."""
    count, length = shape
    return encoder.encode(table, np.where(read, case * length + periods, -1), count * length).reshape(count, length, -1)


def stretches(grid_NTC: Grid, ends: list[int]) -> list[Encoded]:
    """An arrival for each prediction time: the periods since the one before."""
    parts = (np.ascontiguousarray(part) for part in np.split(grid_NTC, ends[:-1], axis=1))
    return [Encoded((part,), np.where(np.isnan(part).all((1, 2)), 0, part.shape[1])) for part in parts]


def check_start(timeline: Timeline, periods: Ints, end: int, name: str) -> list[str]:
    """Refuse years or Unix seconds, which would leave every instance empty. Note dates that begin with a stray row."""
    late = periods[timeline.first_rows] >= end
    if late.mean() > 0.5:
        timeline.times.table.refuse(
            timeline.clock.column,
            np.isin(np.arange(len(periods)), timeline.first_rows[late]),
            f"begins its series, but the last prediction is due at {name}. Numbers and durations count from 0: "
            "subtract each id's start, or write the times as dates, which count from each id's first row",
        )
    in_time, after = (np.bincount(timeline.series, rows) for rows in ((periods > 0) & (periods < end), periods >= end))
    if timeline.clock.kind != "dates" or end == 1 or not (strays := int(((in_time == 0) & (after > 0)).sum())):
        return []
    return [
        f"For {strays:,} ids only the first period is read: their other rows come {name} or more after their first. "
        "If that row is from before the case began, remove it, or write the times as durations since the start."
    ]


def _ends(predict_at: list[str], clock: Clock) -> list[int]:
    ends = []
    for name in predict_at:
        span = Span.parse(name)
        check_unit(span, clock.kind, "data.predict_at")
        count = span.amount / clock.period.amount
        if span.unit != clock.period.unit or abs(count - round(count)) > 1e-6 or round(count) < 1:
            raise InputError(
                f"data.predict_at: {name} is not a whole number of periods of {clock.period}. Change one of them."
            )
        if count > MAX_PERIODS:
            raise InputError(
                f"data.predict_at: {name} is {count:,.0f} periods of {clock.period}, and the limit is {MAX_PERIODS:,}. "
                "Give a longer data.period."
            )
        ends.append(round(count))
    return ends


def _cases(table: Table, timeline: Timeline, data: DataSettings, labels: Table | None) -> tuple[Table, Ints, list[str]]:
    """A table with a row for each case; each series' row in it, or -1; and notes on ids that one file lacks."""
    if labels is None:
        rows = {name: _row_of_each_series(table, timeline, name) for name in data.case_columns}
        return table.picked(rows), np.arange(len(timeline.ids)), []
    assert data.id
    ids, places = series_of(labels, data.id)
    labels.refuse(data.id, np.asarray(pd.Series(places).duplicated()), "is there twice. Keep one row for each id")
    series = timeline.ids.get_indexer(ids[places])
    elsewhere = [name for name in data.case_columns if name not in labels]
    for name in elsewhere:
        if name not in table:
            raise InputError(f"Neither {labels.name} nor {table.name} has a column {name!r}. Add it to {labels.name}.")
        labels.refuse(data.id, series < 0, f"has no row in {table.name} to give its {name!r}. Move that column here")
    if np.mean(series >= 0) < 0.5 and (series >= 0).sum() < len(timeline.ids):
        labels.refuse(data.id, series < 0, f"has no row in {table.name}, like most ids. Spell them alike in both files")
    notes = []
    if rowless := int((series < 0).sum()):
        notes.append(f"{rowless:,} ids of {labels.name} have no row in {table.name}. All their values are missing.")
    case_of_series = pd.Index(ids[places]).get_indexer(timeline.ids).astype(np.int64)
    if unlabelled := int((case_of_series < 0).sum()):
        notes.append(f"{unlabelled:,} ids of {table.name} are not in {labels.name}, and are left out.")
    if elsewhere:
        labels = labels.beside(table.picked({c: _row_of_each_series(table, timeline, c)[series] for c in elsewhere}))
    return labels, case_of_series, notes


def _row_of_each_series(table: Table, timeline: Timeline, name: str) -> Ints:
    """A row that holds the series' one value of this column. As a time to split by, that is its latest."""
    if name == timeline.clock.column:
        return timeline.last_rows
    column = table.column(name)
    filled = ~column.is_empty[column.codes]
    rows = timeline.latest_rows(filled)
    keys = class_codes(column)
    differs = filled & (keys != keys[rows][timeline.series])
    table.refuse(name, differs, "differs from a later row of its id. Give each id one value, or a row in data.labels")
    return rows
