"""The CMU Multimodal SDK's .csd files: HDF5, with <one root>/data/<video>/features."""

from collections.abc import Container, Iterator
from typing import Any

from numpy.typing import NDArray

from mmt_ray.data.media.extra import require
from mmt_ray.data.recipes.sources import File, readable


def features(file: File, videos: Container[str] | None = None) -> Iterator[tuple[str, NDArray[Any]]]:
    """The features of these videos, or of all, one video at a time."""
    h5py = require("h5py")
    with readable(file, ValueError, KeyError), file.open() as stream, h5py.File(stream) as content:
        [root] = content.values()
        for video in sorted(root["data"]):
            if videos is None or video in videos:
                yield video, root["data"][video]["features"][()]
