"""What the cells of a media column hold or point to."""

import io
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from mmt_ray import files
from mmt_ray.arrays import Mask
from mmt_ray.data.media.cache import Cache
from mmt_ray.data.reading import fingerprint
from mmt_ray.data.table import Table
from mmt_ray.errors import InputError
from mmt_ray.experiment.arrivals import KINDS, MediaArrival, NumbersArrival, TextArrival
from mmt_ray.experiment.data import Spelling

MAX_FILE_BYTES = 2**31
SHOWN_FAULTS = 20
_PLAIN = Spelling()
_WINDOW = re.compile(r"(.*)#t=(\d+\.?\d*),(\d+\.?\d*)")


class Unreadable(Exception):
    """One file or cell cannot be used. The message says why."""


class Fault(NamedTuple):
    """A cell that cannot be used."""

    position: int
    """Of its row in the table."""
    message: str


@dataclass(frozen=True, slots=True)
class Source:
    place: str
    """The cell, for messages."""
    digest: str
    content: bytes = b""
    location: str | None = None
    """The file, if the content is in one."""
    relative: str | None = None
    """Its path from the table's folder, if the cell gave it so."""
    window: tuple[float, float] | None = None
    """The part of a recording, in seconds."""
    spelling: Spelling = _PLAIN
    """How the file is written, if it is a table."""
    position: int = 0
    """Of the cell's row in the table."""

    def fault(self, reason: str) -> Fault:
        return Fault(self.position, f"{self.place}: {reason}")

    def loaded(self) -> Self:
        """With its content, so that any machine can decode it."""
        if self.location is None:
            return self
        content = files.read(self.location)
        if fingerprint(content) != self.digest:
            raise InputError(f"{self.location} changed while it was being read. Run the command again.")
        return replace(self, content=content)


def names_files(table: Table, name: str, rows: Mask) -> bool:
    """Whether a text column's cells are paths, where the experiment does not say."""
    column = table.column(name)
    cells = column.cells[column.counts(rows) > 0]
    return bool((cells[cells != ""].str.lower().str.endswith(".txt")).mean() > 0.5)


def find_sources(
    arrival: MediaArrival, table: Table, due: Mask, origin: str | None, cache: Cache, spelling: Spelling
) -> list[Source | None]:
    """Each row's source, or None where the arrival is missing or not due. `origin` is the table's own location."""
    raw = table.raw(arrival.column)
    if isinstance(arrival, NumbersArrival) and any(map(pd.api.types.is_list_like, raw)):
        cells = list(raw)
    else:
        column = table.column(arrival.column)
        cells = list(column.cells.iloc[column.codes])
    digests: dict[str, str] = {}

    def digest(location: str) -> str:
        if location not in digests:
            digests[location] = _file_digest(location, cache)
        return digests[location]

    def source(position: int, place: str) -> Source | None:
        cell = cells[position]
        if pd.api.types.is_list_like(cell):
            return _inline(position, place, _npy(cell)) if len(cell) else None
        if pd.isna(cell) or (cell := str(cell).strip()) == "":
            return None
        if (isinstance(arrival, TextArrival) and not arrival.files) or _is_json(arrival, cell):
            is_empty = cell == "[]" and _is_json(arrival, cell)
            return None if is_empty else _inline(position, place, cell.encode(errors="replace"))
        part = _WINDOW.fullmatch(cell) if KINDS[arrival.kind].timed else None
        path = (part[1] if part else cell).replace("\\", "/")
        is_relative = not (files.is_url(path) or path.startswith(("/", "~/")))
        location = files.beside(origin, path) if origin and is_relative else _absolute(path, origin)
        relative = posixpath.normpath(path) if is_relative else None
        window = (float(part[2]), float(part[3])) if part else None
        return Source(f"{place}, {cell[:200]!r}", digest(location), b"", location, relative, window, spelling, position)

    found: list[Source | None] = [None] * len(table)
    faults = []
    for position in np.flatnonzero(due).tolist():
        place = f"{table.name}, row {raw.index[position]}, column {arrival.column!r}"
        try:
            found[position] = source(position, place)
        except (Unreadable, InputError) as error:
            faults.append(Fault(position, f"{place}, {str(cells[position])[:200]!r}: {error}"))
    refuse(faults)
    return found


def refuse(faults: Iterable[Fault]) -> None:
    """Raise one error that lists the cells at fault row by row, if there are any."""
    if lines := [fault.message.rstrip(".") for fault in sorted(faults, key=lambda fault: fault.position)]:
        more = [f"and {len(lines) - SHOWN_FAULTS:,} more"] if len(lines) > SHOWN_FAULTS else []
        raise InputError(
            "\n  ".join([f"{len(lines):,} of the cells or their files cannot be read:", *lines[:SHOWN_FAULTS], *more])
            + "\nMend each, or empty its cell to make that arrival missing."
        )


def _absolute(path: str, origin: str | None) -> str:
    """An s3:// URL takes the table's own options, so that no cell can choose which host gets the user's keys."""
    if not files.is_url(path):
        return files.absolute(path)
    if "?" in path:
        raise Unreadable("an s3:// URL in a cell takes no options. Set AWS_ENDPOINT_URL and AWS_REGION")
    return files.absolute(path) + ("".join(origin.partition("?")[1:]) if origin and files.is_url(origin) else "")


def _is_json(arrival: MediaArrival, cell: str) -> bool:
    return isinstance(arrival, NumbersArrival) and cell.startswith("[")


def _inline(position: int, place: str, content: bytes) -> Source:
    return Source(place, fingerprint(content), content, position=position)


def _npy(cell: Any) -> bytes:
    stream = io.BytesIO()
    try:
        np.save(stream, np.array(list(cell), np.float64))
    except (ValueError, TypeError) as error:
        raise Unreadable("it is not a list of numbers, or of equally long lists of numbers") from error
    return stream.getvalue()


def _file_digest(location: str, cache: Cache) -> str:
    try:
        if files.size(location) > MAX_FILE_BYTES:
            raise Unreadable(f"the file is over the limit of {MAX_FILE_BYTES / 2**30:g} GiB")
        return fingerprint(files.read(location)) if files.is_url(location) else cache.digest(Path(location))
    except (OSError, ValueError) as error:
        reason = f"there is no such file as {location[:300]}" if isinstance(error, FileNotFoundError) else str(error)
        raise Unreadable(reason) from error
