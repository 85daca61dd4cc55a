"""Images and video, as devices write them, to squares of RGB values from 0 to 1."""

import io
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmt_ray.data.media import clips
from mmt_ray.data.media.extra import require
from mmt_ray.data.media.sources import Source, Unreadable
from mmt_ray.experiment.arrivals import ImageArrival, VideoArrival

MAX_PIXELS = 150_000_000
SEEK_SECONDS = 5
"""A frame that is further ahead is found from the key frame before it."""
_BITS, _PHOTOMETRIC, _WHITE_IS_ZERO = 258, 262, 0  # of TIFF, which Pillow leaves to us above 8 bits
Pixels = NDArray[np.float32]


def decode_image(source: Source, arrival: ImageArrival) -> Pixels:
    """(1, size, size, 3): upright, and on white where it is transparent."""
    pillow, size = require("PIL.Image"), arrival.size
    try:
        with warnings.catch_warnings(action="ignore"):
            image = pillow.open(
                io.BytesIO(source.content), formats=["JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "PPM"]
            )
    except pillow.UnidentifiedImageError as error:
        raise Unreadable("it is not a JPEG, PNG, TIFF, WebP, BMP, GIF or PPM image") from error
    _check_pixels(*image.size)
    tags = dict(getattr(image, "tag_v2", {}))
    image = require("PIL.ImageOps").exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # grey, in more than 8 bits
        grey = np.asarray(image, np.float32) / (1 if image.mode == "F" else 2 ** min(16, tags.get(_BITS, [16])[0]) - 1)
        grey = 1 - grey if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO else grey
        if not 0 <= grey.min() <= grey.max() <= 1:
            raise Unreadable("its grey values are outside 0 to 65535, or for floats 0 to 1")
        return np.repeat(_resized(pillow.fromarray(grey), size).clip(0, 1)[None, ..., None], 3, -1)
    if image.has_transparency_data:
        image = pillow.alpha_composite(pillow.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return _resized(image.convert("RGB"), size)[None] / np.float32(255)


def decode_video(source: Source, arrival: VideoArrival) -> Pixels:
    """(frame, size, size, 3): the middle frames of equal parts."""
    times, size, frames = _frame_times(source), arrival.size, arrival.frames
    chosen = times[np.unique(((np.arange(frames) + 0.5) * len(times) / frames).astype(int))]
    pictures, now = [], None
    frame: Any = None
    with clips.opened(source, "video") as stream:
        _check_pixels(stream.cctx.width, stream.cctx.height)
        stream.cctx.thread_type = "AUTO"
        decoded = stream.container.decode(stream)
        for time in chosen:
            if time - (now or 0) > SEEK_SECONDS and clips.skip_towards(stream, time):
                decoded = stream.container.decode(stream)
            for frame in decoded:
                if (now := frame.time if frame.time is not None else time) >= time - 1e-6:
                    break
            if now is None or now < time - 1:  # reordered frames can leave the last packet's time just out of reach
                raise Unreadable(f"its frame at {time - times[0]:.1f} seconds cannot be decoded")
            pictures.append(np.rot90(_resized(frame.to_image(), size), round(frame.rotation / 90)))
    return np.asarray(np.stack(pictures) / 255, np.float32)


def _frame_times(source: Source) -> NDArray[np.float64]:
    """Of the frames that a player shows in the source's window. A trimmed file holds others before them."""
    with clips.opened(source, "video") as stream:
        packets = (packet for packet in stream.container.demux(stream) if packet.size and not packet.is_discard)
        stamps = (packet.dts if packet.pts is None else packet.pts for packet in packets)
        times = np.sort([float(stamp * stream.time_base) for stamp in stamps if stamp is not None])
    if len(times) and source.window:
        start, end = times[0] + np.array(source.window) - 1e-6
        times = times[(start <= times) & (times < end)]
    if not len(times):
        raise clips.nothing_in(source, "video")
    clips.check_length(times[-1] - times[0])
    return times


def _check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Unreadable(f"it has {width:,} × {height:,} pixels, and the limit is {MAX_PIXELS:,}")


def _resized(image: Any, size: int) -> Pixels:
    return np.asarray(image.resize((size, size), require("PIL.Image").Resampling.BICUBIC), np.float32)
