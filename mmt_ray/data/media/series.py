"""Series and ready-made features, from a list in the cell, a .npy file or a table of their own."""

import io
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmt_ray.data.media.sources import Source, Unreadable
from mmt_ray.data.reading import read_table
from mmt_ray.experiment.arrivals import NumbersArrival
from mmt_ray.experiment.data import MAX_COLUMNS

_LARGEST = np.finfo(np.float32).max


def decode_numbers(source: Source, arrival: NumbersArrival) -> NDArray[np.float32]:
    """(frame, 1, channel), with NaN for a gap."""
    if source.content.startswith(np.lib.format.MAGIC_PREFIX):
        values = np.load(io.BytesIO(source.content), allow_pickle=False).astype(np.float64)
    elif source.location is None:
        values = np.array(json.loads(source.content), np.float64)
    elif arrival.channels:
        with tempfile.TemporaryDirectory() as folder:  # the file itself may be on another machine
            (copy := Path(folder, "the file")).write_bytes(source.content)
            table = read_table(str(copy), source.spelling, [*arrival.channels, *filter(None, [arrival.time])])
        values = np.stack([table.numbers(channel) for channel in arrival.channels], 1)
        if arrival.time:
            values = values[np.argsort(table.order(arrival.time), kind="stable")]
    else:
        raise Unreadable("it is not a .npy file. For a table, list its columns in the arrival's channels")
    if values.ndim == 1:
        values = values[:, None] if arrival.kind == "series" else values[None]
    if values.ndim != 2 or not values.size or values.shape[1] > MAX_COLUMNS:
        raise Unreadable(f"its shape is {values.shape}, and should be (frames, 1 to {MAX_COLUMNS:,} channels)")
    if (np.abs(values) > _LARGEST).any():
        raise Unreadable("it holds an infinite number. Write NaN for a gap")
    return average_down(values, arrival.frames)[:, None].astype(np.float32)


def average_down(frames: NDArray[Any], most: int) -> NDArray[Any]:
    """The means of at most `most` equal parts. Gaps do not count, and a part with nothing else is a gap."""
    if len(frames) <= most:
        return frames
    starts, known = np.arange(most) * len(frames) // most, ~np.isnan(frames)
    sums, counts = np.add.reduceat(np.where(known, frames, 0), starts), np.add.reduceat(known, starts, dtype=int)
    means: NDArray[Any] = np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0)
    return means
