"""A table that is never held whole."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import cached_property
from threading import Thread

from mmt_ray.data.table import Table


def ahead[Block](blocks: Iterator[Block]) -> Iterator[Block]:
    """Make each block in a thread while the caller works on the one before. Arrow and NumPy release the GIL."""

    def make(coming: Future[Block | None]) -> None:
        try:
            coming.set_result(next(blocks, None))
        except BaseException as error:
            coming.set_exception(error)

    def begin() -> Future[Block | None]:
        """An executor would refuse work once the main thread has ended, and a server's threads may outlive that."""
        coming: Future[Block | None] = Future()
        Thread(target=make, args=[coming]).start()
        return coming

    coming = begin()
    try:
        while (block := coming.result()) is not None:
            coming = begin()
            yield block
    finally:
        coming.exception()  # waits, so that the file is not closed under the thread


class Blocks:
    """Runs of a table's rows, which give the numbers that the whole table would.

    What `1.234` means may be shown only in another block. Where a block leaves that open, the table is read once more.
    """

    def __init__(self, read: Callable[[], Iterator[Table]]) -> None:
        self._read = read

    def __iter__(self) -> Iterator[Table]:
        shown: dict[str, set[str]] = {}
        for block in self._read():
            block.marks_in_whole = self._marks
            yield block
            for name, marks in block.marks_used.items():
                shown.setdefault(name, set()).update(marks)
        if mixed := [name for name, marks in shown.items() if len(marks) > 1]:
            for block in self._read():
                for name in mixed:
                    block.refuse_unclear_numbers(name)

    def _marks(self, name: str) -> set[str]:
        by_column, in_numbers = self._survey
        return by_column.get(name) or in_numbers

    @cached_property
    def _survey(self) -> tuple[dict[str, set[str]], set[str]]:
        """The decimal marks that each column proves, and those of all the columns that hold nothing but numbers."""
        marks: dict[str, set[str]] = {}
        worded: set[str] = set()
        for block in self._read():
            for name, (proven, has_words) in block.decimal_evidence().items():
                marks.setdefault(name, set()).update(proven)
                if has_words:
                    worded.add(name)
        return marks, {mark for name in marks.keys() - worded for mark in marks[name]}
