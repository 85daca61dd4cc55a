"""The errors that users see. Each message names the cause and the cure."""

import difflib
from collections.abc import Iterable


class MmtRayError(Exception):
    """Something failed. The command exits with `exit_code`."""

    exit_code = 1


class InputError(MmtRayError):
    """A file, setting or name that the user gave cannot be used."""

    exit_code = 2


class NothingTrained(MmtRayError):
    """A study's trials have all failed."""


class DivergenceError(MmtRayError):
    @classmethod
    def from_learning_rate(cls, rate: float) -> "DivergenceError":
        return cls(f"Training diverged: its predictions are not finite. Lower train.learning_rate, which is {rate:g}.")


class GpuError(MmtRayError):
    """The GPU, its driver or another process on it keeps a run from training. The run did not cause it."""


class GpuMemoryError(MmtRayError):
    """A run does not fit into the GPU's memory, at least not beside the other workers there."""


class GpuContentionError(GpuError, GpuMemoryError):
    """The GPU is out of memory, and other processes hold most of it. A smaller group may still fit."""


class WorkerLostError(MmtRayError):
    """A run ended its worker in every attempt."""

    @classmethod
    def from_attempts(cls, attempt_count: int) -> "WorkerLostError":
        return cls(f"Its worker died {attempt_count} times in a row. It may need more memory.")


class StudyInterrupted(MmtRayError):
    """A study was stopped before its end, and can be resumed."""

    exit_code = 130

    @classmethod
    def of(cls, study: str) -> "StudyInterrupted":
        return cls(f"The study was stopped, and its results are kept. Go on with: mmt-ray resume {study}")


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known name, or else the first few."""
    names = list(known)
    if nearest := difflib.get_close_matches(word, names, n=1, cutoff=0.65):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {some(names, 20)}." if names else "There are none."


def first_line(error: object) -> str:
    """A library's own words for what went wrong, to stand inside a sentence of ours."""
    return str(error).strip().partition("\n")[0].rstrip(".")


def some(names: Iterable[object], most: int = 5) -> str:
    """A list for a message, cut short after `most` items."""
    items = [str(name) for name in names]
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")
