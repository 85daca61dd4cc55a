"""Columns that are an arrival by themselves: file names, lists of numbers and free text."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mmt_ray import files
from mmt_ray.arrays import Mask
from mmt_ray.data.cells import SHORT_SCALE, Column
from mmt_ray.data.drafting.findings import Feature, words_of
from mmt_ray.data.media.endings import kind_by_ending
from mmt_ray.data.patterns import matching
from mmt_ray.data.reading import read_headers, read_table
from mmt_ray.data.table import Table
from mmt_ray.errors import InputError
from mmt_ray.experiment.data import Spelling

_LIST = r"^\[[-+\d\s.,eE\[\]]*(?:(?:NaN|null)[-+\d\s.,eE\[\]]*)*\]$"
_CLOCKS = {"t", "time", "timestamp", "date", "datetime", "index", "id"}
_MOST = 0.9
_FLAT = "If a flat list is one value over time, make the kind series."


def as_typed_lists(table: Table, name: str, rows: Mask) -> Feature | None:
    """Lists of numbers, as a Parquet file holds them."""
    if table.raw(name).dtype != object:
        return None
    cells = table.raw(name)[rows]
    lengths = np.array([len(cell) if isinstance(cell, list | np.ndarray) else 0 for cell in cells])
    if not lengths.any():
        return None
    if pd.api.types.infer_dtype(np.hstack(list(cells.iloc[lengths.argmax()]))) not in ("integer", "floating"):
        raise InputError("Its lists do not hold numbers.")
    return _lists(name, lengths[lengths > 0], lengths == 0)


def as_media(table: Table, name: str, rows: Mask, location: str) -> Feature | None:
    """File names, lists that are written out, or free text. `location` is the table's."""
    column = table.column(name)
    cells, missing = column.filled(rows), column.is_empty[column.codes[rows]]
    if cells.empty:
        return None
    if kind := file_kind(column, rows):
        first = cells[cells.map(kind_by_ending) == kind].iloc[0].split("#t=")[0].replace("\\", "/")
        path = files.absolute(first if files.is_url(first) or first.startswith("~/") else files.beside(location, first))
        if not files.is_url(path) and not Path(path).is_file():
            note = f"There is no file {first!r}. Paths are relative to the table's folder."
            return Feature(name, kind, missing, note)
        if kind == "series":
            return Feature(name, kind, missing, "The channels are those of the first file.", channels=_channels(path))
        return Feature(name, kind, missing, _FLAT if kind == "array" else "")
    if matching(cells, _LIST).all():
        empty = np.asarray(column.cells == "[]")[column.codes[rows]]
        return _lists(name, cells[cells != "[]"].str.count(",").to_numpy(), missing | empty)
    return Feature(name, "text", missing) if _is_text(cells, int((~missing).sum())) else None


def file_kind(column: Column, rows: Mask) -> str | None:
    """The kind of arrival, if nearly all cells name files of one kind."""
    cells = column.filled(rows)
    counts = cells.map(kind_by_ending).value_counts()
    return str(counts.index[0]) if len(counts) and counts.iloc[0] >= _MOST * len(cells) else None


def _lists(name: str, lengths: np.ndarray, missing: Mask) -> Feature:
    if len(set(lengths)) > 1:
        return Feature(name, "series", missing, "The lists differ in length.")
    return Feature(name, "array", missing, _FLAT)


def _channels(path: str) -> list[str]:
    """A series file's columns of numbers, without its clock."""
    headers = [header for header in read_headers(path, Spelling()) if header and _CLOCKS.isdisjoint(words_of(header))]
    if headers:
        table = read_table(path, Spelling(), headers)
        headers = [header for header in headers if table.holds_numbers(header, np.ones(len(table), bool))]
    if not headers:
        raise InputError("It names tables, but the first has no named column of numbers to read as a series.")
    return headers


def _is_text(distinct: pd.Series, rows: int) -> bool:
    """Phrases that seldom repeat, or many different sentences. Chinese and Japanese count a word for two signs."""
    spaced = np.asarray(pc.list_value_length(pc.utf8_split_whitespace(pa.array(distinct))))
    words = np.median(spaced + distinct.str.count("[\u3040-\u9fff]") / 2)
    return bool((words >= 3 and len(distinct) > rows / 2) or (words >= 8 and len(distinct) > SHORT_SCALE))
