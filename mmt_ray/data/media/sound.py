"""A recording, at any rate and with any channels, to a log-mel series."""

import math

import numpy as np
from numpy.typing import NDArray

from mmt_ray.data.media import clips
from mmt_ray.data.media.extra import require
from mmt_ray.data.media.series import average_down
from mmt_ray.data.media.sources import Source
from mmt_ray.experiment.arrivals import FramesArrival

RATE, WINDOW, HOP, BANDS = 16_000, 400, 160, 40
HOPS_IN_FRAME = 8
RANGE_DB = 80


def decode_sound(source: Source, arrival: FramesArrival) -> NDArray[np.float32]:
    """(frame, 1, HOPS_IN_FRAME × BANDS), in decibels below the loudest band, so a device's gain does not matter."""
    tools = require("transformers.audio_utils")
    bank = tools.mel_filter_bank(257, BANDS, 0, RATE / 2, RATE, norm="slaney", mel_scale="slaney")
    samples = _samples(source)
    power = tools.spectrogram(
        samples / (np.abs(samples).max() or 1), tools.window_function(WINDOW), WINDOW, HOP, 512,
        power=2, mel_filters=bank, mel_floor=1e-12, pad_mode="constant",
    ).T  # fmt: skip
    decibels = np.maximum(10 * np.log10(power / max(power.max(), 1e-4)), -RANGE_DB)
    hops = average_down(decibels, arrival.frames * HOPS_IN_FRAME)
    whole = np.pad(hops, ((0, -len(hops) % HOPS_IN_FRAME), (0, 0)), constant_values=-RANGE_DB)
    return whole.reshape(-1, 1, HOPS_IN_FRAME * BANDS).astype(np.float32)


def _samples(source: Source) -> NDArray[np.float32]:
    start, end = source.window or (0, math.inf)
    resampler, pieces, first, seconds = require("av").AudioResampler("flt", "mono", RATE), [], None, 0.0
    with clips.opened(source, "audio") as stream:
        clips.check_length(min(end, float((stream.duration or 0) * stream.time_base)) - start)
        origin = float((stream.start_time or 0) * stream.time_base)
        skipped = start > 1 and clips.skip_towards(stream, origin + start - 1)
        for frame in stream.container.decode(stream):
            if first is None:
                first = seconds = frame.time - origin if skipped else 0.0
            pieces += resampler.resample(frame)
            seconds += frame.samples / frame.sample_rate
            clips.check_length(min(end, seconds) - start)
            if seconds > end + 1:
                break
        pieces += resampler.resample(None)
    samples = np.concatenate([np.zeros(0, np.float32), *(piece.to_ndarray()[0] for piece in pieces)])
    if source.window:
        samples = samples[slice(*(max(0, round((time - (first or 0)) * RATE)) for time in source.window))]
    if not len(samples) or not np.isfinite(samples).all():
        raise clips.nothing_in(source, "sound")
    return samples
