"""Opening a sound or video file."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

from mmt_ray.data.media.extra import require
from mmt_ray.data.media.sources import Source, Unreadable

MAX_SECONDS = 3600
_EXACT_SEEKS = {"mp4", "matroska", "avi", "wav", "flac"}


@contextlib.contextmanager
def opened(source: Source, kind: str) -> Iterator[Any]:
    """The first stream of this kind."""
    closed = {"protocol_whitelist": "none"}  # or a playlist could make FFmpeg open other files and hosts
    with require("av").open(io.BytesIO(source.content), "r", options=closed) as container:
        if not (streams := getattr(container.streams, kind)):
            raise Unreadable(f"it holds no {kind}")
        yield streams[0]


def skip_towards(stream: Any, time: float) -> bool:
    """Go to a place at or before this time that decoding can start from, if the format can promise that."""
    if can := bool(_EXACT_SEEKS.intersection(stream.container.format.name.split(","))):
        stream.container.seek(round(time / stream.time_base), stream=stream)
    return can


def check_length(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise Unreadable(f"it is longer than the limit of {MAX_SECONDS:,} seconds. Name a part of it with #t=START,END")


def nothing_in(source: Source, what: str) -> Unreadable:
    return Unreadable(f"it holds no {what}" + (" in that part" if source.window else ""))
