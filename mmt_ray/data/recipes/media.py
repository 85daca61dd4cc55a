"""The files that a table's cells point at."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmt_ray.data.media.extra import require
from mmt_ray.data.recipes.sources import File

Pixels = NDArray[np.uint8]
"""(height, width), or (height, width, 3)."""


class MediaFolder:
    """Each method returns a cell. New files are numbered, because a source's names often tell the label."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._counts = Counter[str]()
        self._packed: dict[File, str] = {}

    def file(self, file: File) -> str:
        """An unpacked file stays where it is. A packed one is written by `unpack`."""
        if not file.unpack:
            return file.path
        if file not in self._packed:
            self._packed[file] = self._new(Path(file.path).suffix.lower())
        return self._packed[file]

    def picture(self, picture: File | Pixels) -> str:
        if isinstance(picture, File):
            return self.file(picture)
        cell = self._new(".png")
        require("PIL.Image").fromarray(picture).save(self._folder / cell)
        return cell

    def array(self, frames: NDArray[Any]) -> str:
        """Write (frames, channels). An infinite value becomes a missing one."""
        cell = self._new(".npy")
        np.save(self._folder / cell, np.where(np.isfinite(frames), frames, np.nan).astype(np.float32))
        return cell

    def unpack(self) -> None:
        for file, cell in sorted(self._packed.items()):
            with (self._folder / cell).open("wb") as copy:
                copy.write(file.read())

    def _new(self, suffix: str) -> str:
        kind = suffix.removeprefix(".")
        (self._folder / kind).mkdir(exist_ok=True)
        self._counts[kind] += 1
        return f"{kind}/{self._counts[kind]:06}{suffix}"
