"""The command that drafts an experiment file."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from mmt_ray import api
from mmt_ray.cli import options as o
from mmt_ray.cli import output
from mmt_ray.errors import some


@o.app.command()
def init(
    table: Annotated[str, typer.Argument(metavar="TABLE", help="A CSV or Parquet file, or a workbook.")],
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="A new file, in place of standard output.")] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="The encoding, if it is not UTF-8.")] = None,
    decimal: Annotated[Literal[".", ","] | None, typer.Option(help="The decimal mark, if no number shows it.")] = None,
    as_json: o.AsJson = False,
) -> None:
    """Draft an experiment file from a table."""
    draft = api.init(table, label, out=out, encoding=encoding, decimal=decimal)
    if as_json:
        output.print_json(draft)
    elif out is None:
        sys.stdout.buffer.write(draft.text.encode())  # an experiment file is UTF-8, whatever the terminal is
    else:
        output.say(f"Wrote {out}. Check the order of its arrivals, then run: mmt-ray check {shlex.quote(str(out))}")
    if draft.left_out:
        output.note(f"Not features (the last lines of the draft say why): {some(map(repr, draft.left_out), 10)}")
