"""Tables as people save them, for training and prediction alike: from a file to the cells of named columns."""

import contextlib
import hashlib
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from mmt_ray import files
from mmt_ray.data.blocks import Blocks
from mmt_ray.data.few_rows import FEW_ROWS, FewRows
from mmt_ray.data.sheets import Sheet, names_among, of_frame, sheets_in
from mmt_ray.data.table import Table
from mmt_ray.errors import InputError, some, suggest
from mmt_ray.experiment.data import Spelling, fold

_TOTALS = {"total", "totals", "grand total", "sum"}


def read_table(
    source: str | pd.DataFrame,
    spelling: Spelling,
    required: Sequence[str],
    optional: Sequence[str] = (),
    expected: str | None = None,
) -> Table:
    """Read the named columns of a CSV file, a Parquet file, a workbook or a DataFrame. `expected` is a fingerprint."""
    return read_whole(source, spelling, required, optional, expected)[0]


def read_whole(
    source: str | pd.DataFrame,
    spelling: Spelling,
    required: Sequence[str],
    optional: Sequence[str] = (),
    expected: str | None = None,
) -> tuple[Table, pd.DataFrame]:
    """As `read_table`, and beside it the same rows with all their columns."""
    content = b"" if isinstance(source, pd.DataFrame) else read_bytes(source, expected)
    first, *later = _parts(source, lambda: io.BytesIO(content), spelling, required, optional)
    frame = pd.concat([part.frame for part in (first, *later)]) if later else first.frame
    return first._replace(frame=frame).table(spelling, fingerprint(content) if content else ""), frame


def read_blocks(
    source: str | pd.DataFrame, spelling: Spelling, required: Sequence[str], optional: Sequence[str], rows: int
) -> Blocks:
    """The table that `read_table` gives, at most `rows` at a time. Only a workbook is held whole."""

    def open_file() -> IO[bytes]:
        with _reaching(str(source)):
            return files.opened(str(source))

    def read() -> Iterator[Table]:
        for part in _parts(source, open_file, spelling, required, optional):
            yield from part.table(spelling).chunks(rows)

    return Blocks(read)


class _Part(NamedTuple):
    """Some rows of a sheet, and the position of each wanted column."""

    name: str
    delimiter: str | None
    chosen: dict[str, int]
    frame: pd.DataFrame

    def table(self, spelling: Spelling, digest: str = "") -> Table:
        if len(self.frame) <= FEW_ROWS:
            return Table(self.name, FewRows(self.frame, self.chosen), spelling, self.delimiter, digest)
        every = [cells for _, cells in self.frame.items()]
        columns = {column: every[position] for column, position in self.chosen.items()}
        return Table(self.name, columns, spelling, self.delimiter, digest)


def _parts(
    source: str | pd.DataFrame,
    open_file: Callable[[], IO[bytes]],
    spelling: Spelling,
    required: Sequence[str],
    optional: Sequence[str],
) -> Iterator[_Part]:
    """At least one part, and none without rows. The last is held back until it is known not to end in totals."""
    wanted = list(dict.fromkeys([*required, *optional]))

    @contextlib.contextmanager
    def opened() -> Iterator[Sheet]:
        if isinstance(source, pd.DataFrame):
            yield of_frame(source, "the DataFrame")
        else:
            with open_file() as file:
                yield _only_sheet(sheets_in(file, _name(source), spelling.encoding, wanted), required, _name(source))

    with opened() as sheet:
        chosen, frames = _find_columns(sheet, wanted, required), _frames(sheet)
        if (frame := next(frames, None)) is None:
            raise InputError(f"{sheet.name} has a header but no rows.")
        if sheet.by_hand:
            _refuse_row_of_units(frame, chosen.values(), spelling.missing, sheet.name)
        for following in frames:
            yield _Part(sheet.name, sheet.delimiter, chosen, frame)
            frame = following
    if sheet.by_hand and (totals := _totals_word(frame)):
        with opened() as again:
            _refuse_totals(_frames(again), *totals, f"{sheet.name}, row {frame.index[-1]}")
    yield _Part(sheet.name, sheet.delimiter, chosen, frame)


def _frames(sheet: Sheet) -> Iterator[pd.DataFrame]:
    frames = itertools.chain([sheet.frame], sheet.later)
    return (frame for frame in (map(_without_blank_rows, frames) if sheet.by_hand else frames) if not frame.empty)


def read_headers(location: str, spelling: Spelling, known: Sequence[str] = ()) -> list[str]:
    """All the headers that stand beside the `known` ones, in the widest sheet that has those."""
    with _reaching(location), files.opened(location) as file:
        sheet = _likeliest(sheets_in(file, _name(location), spelling.encoding, known), known)
    _find_columns(sheet, known, known)
    return [header.strip() for header in sheet.headers]


@contextlib.contextmanager
def _reaching(location: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = "there is no such file" if isinstance(error, FileNotFoundError) else error
        raise InputError(f"Cannot read the table {location}: {reason}. Check the path.") from error


def read_bytes(location: str, expected: str | None) -> bytes:
    with _reaching(location):
        content = files.read(location)
    if expected:
        refuse_changed(location, fingerprint(content), expected)
    return content


def refuse_changed(what: str, found: str, expected: str | None) -> None:
    """`expected` is a study's fingerprint, or None for data that no study has seen yet."""
    if expected not in (None, found):
        raise InputError(
            f"{what} has changed since the study began. "
            "Restore it, give the original with --data, or start a new study."
        )


def fingerprint(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _name(location: str) -> str:
    return location.split("?")[0].rsplit("/", 1)[-1]


def _likeliest(sheets: Sequence[Sheet], columns: Sequence[str]) -> Sheet:
    names = {fold(column) for column in columns}
    return max(sheets, key=lambda sheet: (names_among(sheet.headers, names), sum(map(bool, sheet.headers))))


def _only_sheet(sheets: Sequence[Sheet], required: Sequence[str], name: str) -> Sheet:
    """The sheet that has rows under the required columns, or else the nearest to that."""
    names = {fold(column) for column in required}
    whole = [sheet for sheet in sheets if len(sheet.frame) and names_among(sheet.headers, names) == len(names)]
    if len(whole) > 1:
        raise InputError(
            f"{name} has the named columns in {some(sheet.name.removeprefix(f'{name}, ') for sheet in whole)}. "
            "Put all cases into one sheet, and save it as a file of its own."
        )
    return _likeliest(whole or sheets, required)


def _without_blank_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """The line that closes a block of Markdown is one too."""
    blank = np.ones(len(frame), bool)
    for _, cells in frame.items():
        blank[blank] = cells[blank].astype(str).str.strip().isin(["", "```"])
        if not blank.any():
            return frame
    return frame[~blank]


def _refuse_row_of_units(frame: pd.DataFrame, positions: Iterable[int], missing: Sequence[str], name: str) -> None:
    """It has dashes where there is no unit, and no numbers. A real unit in it is refused as a word among numbers."""
    if len(frame) > 1:
        first = [str(cell).strip() for cell in frame.iloc[0]]
        named = "".join(first[position] for position in positions if first[position] not in missing)
        if re.fullmatch("[-–—]+", named) and not any(re.match(r"[-+]?\d", cell) for cell in first):
            raise InputError(
                f"{name}, row {frame.index[0]}, has only dashes in the named columns, like a row of units. "
                "Remove the row. If it is a case, leave those cells empty."
            )


def _totals_word(frame: pd.DataFrame) -> tuple[int, str] | None:
    """A spreadsheet's last row may add up the others. Then its first word says so."""
    position, cell = next((position, cell) for position, cell in enumerate(map(str, frame.iloc[-1])) if cell.strip())
    return (position, cell) if fold(cell).removesuffix(":") in _TOTALS else None


def _refuse_totals(frames: Iterator[pd.DataFrame], position: int, word: str, place: str) -> None:
    """The word is a value like any other if a row above has it too, or if there is no row above."""
    rows, holders = np.sum([(len(frame), (frame.iloc[:, position] == word).sum()) for frame in frames], 0)
    if rows > 1 and holders == 1:
        raise InputError(f"{place}, begins with {word!r} and looks like totals. Remove the row.")


def _find_columns(sheet: Sheet, wanted: Sequence[str], required: Sequence[str]) -> dict[str, int]:
    """The position of each wanted column. An exact header wins over one in another case."""
    name, headers = sheet.name, sheet.headers
    positions: dict[str, list[int]] = {}
    for position, header in enumerate(headers):
        positions.setdefault(fold(header), []).append(position)
    if absent := [column for column in required if fold(column) not in positions]:
        others = f" It also lacks {some(map(repr, absent[1:]))}." if absent[1:] else ""
        raise InputError(f"{name} has no column {absent[0]!r}. {suggest(absent[0], filter(None, headers))}{others}")
    chosen = {}
    for column in wanted:
        near = positions.get(fold(column), [])
        matches = [position for position in near if headers[position].strip() == column] or near
        if len(matches) > 1:
            raise InputError(f"{name} has {len(matches)} columns named {column!r}. Rename or remove all but one.")
        if matches:
            chosen[column] = matches[0]
    for position, count in Counter(chosen.values()).items():
        if count > 1:
            raise InputError(f"The experiment spells the column {headers[position]!r} in two ways. Use one.")
    return chosen
