"""Drafting an experiment file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from mmt_ray import files
from mmt_ray.api.arguments import Place, given
from mmt_ray.errors import InputError
from mmt_ray.experiment.data import Spelling

if TYPE_CHECKING:
    from mmt_ray.data.drafting.draft import Draft


def init(
    table: str | Path,
    label: str,
    *,
    out: Place = None,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
) -> Draft:
    """Draft a commented experiment file from a table, and write it to the new file `out` if given."""
    from mmt_ray.data.drafting.draft import draft_experiment

    location, path = files.absolute(table), None if out is None else Path(out)
    if path and (path.exists() or path.is_symlink()):
        raise InputError(f"{path} exists, and init replaces no file. Remove it, or choose another name.")
    spelling = Spelling(**given(None, {"encoding": encoding, "decimal": decimal}))
    draft = draft_experiment(location, label, spelling, _seen_from(path, location))
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(draft.text)
    return draft


def _seen_from(file: Path | None, table: str) -> str:
    """A table in or below the file's folder is named from there, so that the folder can move."""
    if file is None or not Path(table).is_relative_to(folder := file.resolve().parent):
        return table
    relative = Path(table).relative_to(folder).as_posix()
    return f"./{relative}" if relative.startswith("~") else relative
