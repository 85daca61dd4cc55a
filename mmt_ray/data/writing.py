"""Writing result tables as CSV or Parquet."""

import csv
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from mmt_ray import files
from mmt_ray.data.patterns import SPACE, matching, replaced
from mmt_ray.errors import InputError

CHUNK_ROWS = 2**19
_MIXED = ("mixed", "mixed-integer")  # words and numbers in one column, as a workbook's ids may be; Parquet has no type
_FORMULA = rf"^{SPACE}*[=+\-@]|^\t"
_NUMBER = r"^[+-]?[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?$"


def check_output(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet") or path.is_dir():
        raise InputError(f"Cannot write {path}. Give a file name that ends in .csv or .parquet.")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    write_blocks([frame], path)


def write_blocks(frames: Iterable[pd.DataFrame], path: Path) -> int:
    """Write the whole file or nothing, and count its rows. There is at least one frame, and all have the same columns.

    Parquet is exact; in CSV, text that a spreadsheet would run gets a leading '.
    """
    check_output(path)
    frames = iter(frames)
    first = next(frames)  # most bad input shows here, before any folder is made
    with files.replacing(path) as draft:
        write = _write_parquet if path.suffix.lower() == ".parquet" else _write_csv
        return write(first, frames, draft)


def _write_parquet(first: pd.DataFrame, later: Iterable[pd.DataFrame], path: Path) -> int:
    schema, rows = _for_parquet(first).schema, 0
    schema = pa.schema([field.with_type(_roomy(field.type)) for field in schema], schema.metadata)
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for frame in itertools.chain([first], later):
            writer.write_table(_for_parquet(frame).cast(schema))
            rows += len(frame)
    return rows


def _for_parquet(frame: pd.DataFrame) -> pa.Table:
    mixed = [name for name in frame if pd.api.types.infer_dtype(frame[name]) in _MIXED]
    return pa.Table.from_pandas(frame.astype(dict.fromkeys(mixed, "str")), preserve_index=False, nthreads=1)


def _roomy(kind: pa.DataType) -> pa.DataType:
    """A type that was inferred from the first block, widened to hold the later ones."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), _roomy(kind.value_type), kind.ordered)
    if pa.types.is_decimal128(kind):
        return pa.decimal128(38, kind.scale)
    return pa.large_string() if pa.types.is_null(kind) else kind


def _write_csv(first: pd.DataFrame, later: Iterable[pd.DataFrame], path: Path) -> int:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(_as_text(first.columns.to_series()))
    rows = 0
    with path.open("ab") as file:
        for frame in itertools.chain([first], later):
            for start in range(0, len(frame), CHUNK_ROWS):
                _append_csv(frame.iloc[start : start + CHUNK_ROWS], file)
            rows += len(frame)
    return rows


def _append_csv(frame: pd.DataFrame, file: IO[bytes]) -> None:
    columns = [_for_csv(cells) for _, cells in frame.items()]
    words = (column.dictionary for column in columns if isinstance(column, pa.DictionaryArray))
    quoted = any(pc.any(pc.match_substring_regex(distinct, '[,"\n]')).as_py() for distinct in words)
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")
    pyarrow.csv.write_csv(pa.table(columns, names=[""] * len(columns)), file, options)


def _for_csv(cells: pd.Series) -> pa.Array:
    if cells.dtype.kind in "iuf":
        return pa.array(cells)
    codes, distinct = pd.factorize(cells.astype("str") if cells.dtype == object else cells)
    words = pa.chunked_array(_as_text(pd.Series(distinct)), pa.large_string()).combine_chunks()
    return pa.DictionaryArray.from_arrays(codes, words, mask=codes < 0)


def _as_text(cells: pd.Series) -> pd.Series:
    cells = replaced(cells.astype("str"), r"\r\n?", "\n")  # a bare CR would end the row, unquoted
    formulas = matching(cells, _FORMULA)
    return cells.mask(formulas & ~matching(cells, _NUMBER), "'" + cells) if formulas.any() else cells
