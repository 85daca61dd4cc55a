"""A long table with its gaps filled by a trained recurrent model."""

import contextlib
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from mmt_ray.arrays import Ints, Mask
from mmt_ray.data.encoding import MISSING, NUMBER_CURE
from mmt_ray.data.streams.cases import check_start
from mmt_ray.data.streams.encoder import CategoryChannels, Grid, NumberChannel, StreamEncoder
from mmt_ray.data.streams.timeline import Timeline
from mmt_ray.data.table import Table
from mmt_ray.errors import InputError
from mmt_ray.models.streams.network import StreamNetwork
from mmt_ray.training.device import use_threads
from mmt_ray.training.predictor import NeuralPredictor
from mmt_ray.training.protocols import Predictor
from mmt_ray.training.stream_answers import timeline_of

ADDED = "row_added"
FILLED = "{}_filled"
MAX_ADDED_FOR_EACH_ROW = 100
ALWAYS_ADDED = 10_000
"""So many rows may be added to a table of any size."""
OVERLAP = 8
"""A long series is read in windows that each begin this part of their length after the one before."""
BATCH_PERIODS = 2**13

Filler = Callable[[Grid], Grid]
"""(instance, period, channel) to the same without gaps."""


class _Layout(NamedTuple):
    """One grid in which each series has all its periods."""

    places: Ints
    """Of each row."""
    starts: Ints
    """Of each series, and then the grid's size."""


def filler_of(predictor: Predictor) -> Filler:
    if not (isinstance(predictor, NeuralPredictor) and isinstance(network := predictor.network, StreamNetwork)):
        raise InputError(
            "This model cannot fill gaps. Train one on data.streams, with model.name cmfn, grud or mfn_grud."
        )

    def fill(values_BFC: Grid) -> Grid:
        with torch.inference_mode(), use_threads(predictor.threads):
            return network.impute(torch.from_numpy(values_BFC)).numpy()

    return fill


def imputed(
    fill: Filler, encoder: StreamEncoder, id_column: str | None, table: Table, whole: pd.DataFrame, as_text: bool
) -> pd.DataFrame:
    """`whole` has all the columns of `table`'s file. With `as_text`, numbers that came as text stay so."""
    if taken := [name for name in (ADDED, *map(FILLED.format, encoder.columns)) if name in whole]:
        raise InputError(f"{table.name} has a column {taken[0]!r}, which impute would write. Rename or remove it.")
    timeline = timeline_of(table, id_column, encoder)
    places, starts = _lay_out(timeline, encoder)
    grid = _filled(fill, encoder.encode(table, places, int(starts[-1])), starts, max(2, encoder.ends[-1]))

    # Each row, in order, is followed by the absent periods up to its series' next row.
    order = timeline.order[np.argsort(timeline.entry_rows[timeline.series[timeline.order]], kind="stable")]
    lines = np.append(np.where(np.diff(timeline.series[order]) == 0, np.diff(places[order]).clip(min=1), 1), 1)
    rows, ahead = order.repeat(lines), np.arange(lines.sum()) - (np.cumsum(lines) - lines).repeat(lines)
    added = ahead > 0

    columns = [_spread(whole.iloc[:, position], rows, added) for position in range(whole.shape[1])]
    headers: list[Hashable] = list(whole.columns)
    position = {name: headers.index(table.raw(name).name) for name in table.names}
    if id_column:
        columns[position[id_column]] = table.raw(id_column).iloc[rows].reset_index(drop=True)
    times = timeline.times.later(rows[added], ahead[added], encoder.clock.period).set_axis(np.flatnonzero(added))
    given = timeline.times.cells(rows[~added]).set_axis(np.flatnonzero(~added))
    columns[position[encoder.clock.column]] = pd.concat([given, times]).sort_index()
    marks = {ADDED: added}
    for column, span in encoder.layout:
        if column.column in (id_column, encoder.clock.column):  # an input too, but known in every row
            continue
        at, estimates = position[column.column], grid[places[rows] + ahead, span]
        if isinstance(column, NumberChannel):
            columns[at], gaps = _numbers(column, timeline, rows, added, estimates, columns[at] if as_text else None)
        else:
            columns[at], gaps = _categories(column, table, rows, added, estimates, columns[at])
        marks[FILLED.format(column.column)] = gaps
    result = pd.concat([*columns, pd.DataFrame(marks).astype("int8")], axis="columns")
    return result.set_axis([*whole.columns, *marks], axis="columns")


def _lay_out(timeline: Timeline, encoder: StreamEncoder) -> _Layout:
    periods, table = timeline.periods(from_start=encoder.target is None), timeline.times.table
    first = periods[timeline.first_rows]
    if encoder.target is None:
        check_start(timeline, periods, encoder.ends[-1], encoder.steps[-1])
        first = first.clip(max=0)
    lengths = periods[timeline.last_rows] - first + 1
    if (total := lengths.sum(dtype=float)) > max(ALWAYS_ADDED, MAX_ADDED_FOR_EACH_ROW * len(table)) + len(table):
        gaps = np.diff(periods[timeline.order]) * timeline.continues
        widest = int(gaps.argmax()) if gaps.size else -1
        # Of the two rows around the gap, the one at the end of its series is likelier to be wrong.
        row = timeline.order[widest + (timeline.order[widest] not in timeline.first_rows)]
        table.refuse(
            encoder.clock.column,
            np.arange(len(table)) == row,
            f"is so far from the other times of its series that the table would grow to {total:,.0f} rows. "
            "Correct it, or impute the parts on each side of the gap apart",
        )
    starts = np.concatenate([[0], np.cumsum(lengths)])
    return _Layout((starts[:-1] - first)[timeline.series] + periods, starts)


def _filled(fill: Filler, grid: Grid, starts: Ints, length: int) -> Grid:
    """Each period is filled in a window of the `length` that the model was trained on, as late in it as may be.

    A window opens with its series' last values, or a longer gap would fall to the mean of all series.
    """
    gaps = np.flatnonzero(np.isnan(grid).any(1))
    begins, stride = starts[np.searchsorted(starts, gaps, "right") - 1], max(1, length // OVERLAP)
    opens = begins + -(-(gaps - begins - length + 1).clip(min=0) // stride) * stride
    windows, window_of_gap = np.unique(opens, return_inverse=True)
    openings = (
        pd.DataFrame(grid).groupby(np.arange(len(starts) - 1).repeat(np.diff(starts))).ffill().to_numpy()[windows]
    )
    filled, batch = grid.copy(), max(1, BATCH_PERIODS // length)
    for first in range(0, len(windows), batch):
        # A window may run on into the next series. No estimate looks ahead, so that changes nothing.
        values_BFC = grid.take(windows[first : first + batch, None] + np.arange(length), axis=0, mode="clip")
        values_BFC[:, 0] = openings[first : first + batch]
        here = slice(*np.searchsorted(window_of_gap, [first, first + batch]))
        filled[gaps[here]] = fill(values_BFC)[window_of_gap[here] - first, gaps[here] - opens[here]]
    return filled


def _spread(column: pd.Series, rows: Ints, added: Mask) -> pd.Series:
    """With empty cells in the added rows, and whole numbers still whole."""
    nullable = column.convert_dtypes() if column.dtype.kind in "iub" else column
    return pd.Series(nullable.array.take(np.where(added, -1, rows), allow_fill=True))


def _numbers(
    column: NumberChannel, timeline: Timeline, rows: Ints, added: Mask, estimates: Grid, cells: pd.Series | None
) -> tuple[pd.Series, Mask]:
    """No estimate is below 0, unless a value in training or earlier in its series was."""
    table = timeline.times.table
    values = table.numbers(column.column, cure=NUMBER_CURE)[rows]
    gaps = added | np.isnan(values)
    signed = pd.Series(values < 0).groupby(timeline.series[rows]).cummax().to_numpy() | column.signed
    values[gaps] = column.decode(estimates[gaps]).clip(min=np.where(signed[gaps], -np.inf, 0))
    if cells is None or table.is_typed_number(column.column):
        given = table.raw(column.column).dtype
        return pd.Series(values, dtype=given if given.kind == "f" else None), gaps
    text = pd.Series(values[gaps], np.flatnonzero(gaps)).astype("str")
    if table.decimal_marks(column.column) == {","}:
        text = text.str.replace(".", ",")
    return cells.astype("str").mask(gaps, text), gaps


def _categories(
    column: CategoryChannels, table: Table, rows: Ints, added: Mask, estimates: Grid, cells: pd.Series
) -> tuple[pd.Series, Mask]:
    """The likeliest category. A cell stays empty where the model favours none."""
    if not column.categories:
        return cells, np.zeros_like(added)
    gaps = (added | (column.encode(table, np.ones(len(table), bool))[rows] == MISSING)) & (estimates.max(1) > 0)
    likeliest = pd.Series(pd.array(column.categories, "str").take(estimates.argmax(1)))
    return _with_words(cells, likeliest[gaps]), gaps


def _with_words(cells: pd.Series, words: pd.Series) -> pd.Series:
    """With the words in their rows. Typed numbers and truth values keep their type, if the words fit it."""
    rows, folded = cells.index.isin(words.index), words.str.lower()
    if pd.api.types.infer_dtype(cells) == "boolean" and folded.isin(["true", "false"]).all():
        return cells.astype("boolean").mask(rows, (folded == "true").astype("boolean"))
    if cells.dtype.kind in "iuf":
        with contextlib.suppress(ValueError, TypeError):
            return cells.mask(rows, words.astype(cells.dtype))
    return cells.astype("str").mask(rows, words)
