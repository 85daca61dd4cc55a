"""A long table as the instances of a forecast: each period with a target, and the window before it."""

import math

import numpy as np

from mmt_ray.arrays import Ints, Mask
from mmt_ray.data.encoding import CLIP
from mmt_ray.data.splits import SPLITS, TRAIN, VAL, Split, cut_by_time, instance_weights, splits_in_column
from mmt_ray.data.streams.encoder import StreamEncoder, averaged
from mmt_ray.data.streams.instances import Instances
from mmt_ray.data.streams.timeline import Timeline
from mmt_ray.data.streams.windows import Windows, lay_out
from mmt_ray.data.table import Table
from mmt_ray.data.target import Target
from mmt_ray.errors import InputError
from mmt_ray.experiment.data import DataSettings
from mmt_ray.experiment.streams import Forecast

FEWEST_BLOCKS = 10
OUTGROWN_SHARE = 0.1
"""With more of the validation targets past CLIP, the series has outgrown the scale of its inputs."""


def forecast_instances(table: Table, timeline: Timeline, data: DataSettings, forecast: Forecast) -> Instances:
    periods = timeline.periods(from_start=False)
    places = lay_out(timeline.series, periods, forecast.window)
    size = int(places.max()) + 1
    values = table.numbers(forecast.target, cure="list it in data.missing. A forecast's target is a number")
    if np.isnan(values).all():
        raise InputError(f"The target {forecast.target!r} is empty in every row of {table.name}. Name another column.")
    row_splits = _splits(table, data, periods, places, ~np.isnan(values))
    encoder = StreamEncoder.fit(table, data, row_splits == TRAIN, timeline.clock, [forecast.window])
    grid = encoder.encode(table, places, size)
    targets = averaged(values, places, size)
    weights = averaged(instance_weights(table, data.weight, ~np.isnan(values)), places, size)
    splits, period_at = np.full(size, TRAIN), np.zeros(size, np.int64)
    splits[places], period_at[places] = row_splits, periods

    def part(split: int) -> tuple[Split, Windows]:
        seen = np.where((splits <= split)[:, None], grid, np.float32(np.nan))
        windows = Windows(seen, np.flatnonzero((splits == split) & ~np.isnan(targets)), forecast.window)
        windows = windows[windows.observed]
        if not len(at := windows.stops):
            raise InputError(
                f"The {SPLITS[split]} split of {table.name} has no {forecast.target!r} with a value in the "
                f"{forecast.window:,} periods of {timeline.clock.period} before it. "
                "Give more rows, another data.split, or a longer data.period or data.forecast.window."
            )
        blocks = _blocks(period_at[at], forecast.window)
        return Split([windows.trimmed().encoded()], targets[at], weights[at], np.zeros_like(at), blocks), windows

    train, windows = part(TRAIN)
    counted = windows.covered
    counted[places[timeline.first_rows][:, None] - 1 - np.arange(forecast.window)] = False  # before a series began
    parts = [train, *(part(split)[0] for split in range(TRAIN + 1, len(SPLITS)))]
    notes = []
    later = np.setdiff1d(np.flatnonzero(~np.isnan(targets)), places[timeline.first_rows])  # a first never has a past
    if blind := len(later) - sum(map(len, parts)):
        notes.append(f"{blind:,} targets follow a window with no value, and are left out.")
    if (timeline.continues & (np.diff(row_splits[timeline.order]) < 0)).any():
        notes.append(
            f"The splits in {data.split!r} do not follow each other in time, so the model learns from the future of "
            "rows that it is scored on. Remove data.split to have the table cut by time."
        )
    target = Target.of_numbers(train.labels, forecast.target)
    if (far := np.mean(np.abs(parts[VAL].labels - target.mean) > CLIP * target.scale)) > OUTGROWN_SHARE:
        notes.append(
            f"{far:.0%} of the validation targets are over {CLIP:g} deviations from the training mean, where "
            f"forecasts fall short. Forecast the logarithm of {forecast.target!r}, or its change in each period."
        )
    return Instances(encoder.with_gaps_of(np.isnan(windows.grid[counted])), target, parts, notes)


def _splits(table: Table, data: DataSettings, periods: Ints, places: Ints, has_target: Mask) -> Ints:
    """Each row's split. A period goes whole to the latest split that any of its rows names."""
    if not isinstance(data.split, str):
        _, once = np.unique(places[has_target], return_index=True)
        return cut_by_time(periods, periods[has_target][once], data.split)
    _, cells = np.unique(places, return_inverse=True)
    latest = np.full(cells.max() + 1, TRAIN)
    np.maximum.at(latest, cells, splits_in_column(table, data.split))
    return np.asarray(latest[cells])


def _blocks(periods: Ints, window: int) -> Ints:
    """Runs of consecutive periods, shared by all series, since neighbours in time err together."""
    distinct, ranks = np.unique(periods, return_inverse=True)
    length = min(max(window, math.isqrt(len(distinct))), max(1, len(distinct) // FEWEST_BLOCKS))
    return ranks // length
