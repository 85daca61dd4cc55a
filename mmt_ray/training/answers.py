"""A trained model at work on raw tables."""

import contextlib
import logging
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from mmt_ray import files
from mmt_ray.arrays import Floats, Ints
from mmt_ray.data.blocks import ahead
from mmt_ray.data.encoding import Encoded
from mmt_ray.data.media.cache import Cache
from mmt_ray.data.media.encoder import MediaEncoder, Workshop
from mmt_ray.data.reading import read_blocks, read_table, read_whole
from mmt_ray.data.splits import steps_reached
from mmt_ray.data.streams.encoder import StreamEncoder
from mmt_ray.data.table import Table
from mmt_ray.errors import InputError
from mmt_ray.experiment.data import Spelling
from mmt_ray.training.drift import strange_columns
from mmt_ray.training.groups import ByStep
from mmt_ray.training.model_files import from_files
from mmt_ray.training.protocols import Predictor
from mmt_ray.training.stream_answers import Lines, case_lines, forecast_lines

CHUNK_CELLS = 2**22
"""At most so many cells of a table are encoded at once."""

log = logging.getLogger(__name__)


class _Block(NamedTuple):
    """Some rows of a table of arrivals."""

    cells: Table
    reached: Ints
    arrivals: list[Encoded | MediaEncoder]
    """Those that are due. Media are left to the caller's thread, where Ctrl-C can stop a slow backbone."""


class Model:
    """A model folder, loaded once for any number of predictions."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.schema = predictor, predictor.schema
        self._classes = pd.array(self.schema.target.classes, "str")
        for encoder in self.schema.arrivals:
            if isinstance(encoder, MediaEncoder):
                encoder.check_backbone()

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        try:
            return cls(from_files(files.Folder(files.absolute(folder)).read))
        except OSError as error:
            raise InputError(
                f"{folder} is not a model folder. Make one with: mmt-ray export STUDY --out DIR"
            ) from error

    def predict(
        self,
        table: str | Path | pd.DataFrame,
        *,
        step: int | str | None = None,
        step_column: str | None = None,
        encoding: str | None = None,
        decimal: Literal[".", ","] | None = None,
    ) -> pd.DataFrame:
        """One line for each instance and step, or for the one step that `step` or `step_column` gives each.

        Arrivals after that step are not due yet: they are not read, and their columns may be absent.
        """
        frames = list(
            self.predict_blocks(table, step=step, step_column=step_column, encoding=encoding, decimal=decimal)
        )
        return pd.concat(frames, ignore_index=True) if frames[1:] else frames[0]

    def predict_blocks(
        self,
        table: str | Path | pd.DataFrame,
        *,
        step: int | str | None = None,
        step_column: str | None = None,
        encoding: str | None = None,
        decimal: Literal[".", ","] | None = None,
    ) -> Iterator[pd.DataFrame]:
        """The lines of `predict`, a block at a time. A later block may still raise an InputError, which voids them all.

        A CSV or Parquet table of arrivals is never held whole.
        """
        if step is not None and step_column is not None:
            raise InputError("Give either --step or --step-column, not both.")
        schema, spelling = self.schema, self._spelling(encoding, decimal)
        at = None if step is None else schema.steps.index(ByStep(schema.steps).spell(str(step), "--step"))
        source = table if isinstance(table, pd.DataFrame) else files.absolute(table)
        if streams := schema.streams:
            if streams.target and step_column:
                raise InputError("A forecast has one step. Remove --step-column.")
            cells = read_table(source, spelling, [*self._stream_columns(streams), *filter(None, [step_column])])
            if streams.target:
                yield self._frame(forecast_lines(self.predictor, streams, cells), cells)
            else:
                yield self._frame(case_lines(self.predictor, streams, cells, at, step_column), cells)
            return
        columns = [c for arrival in schema.arrivals[: None if at is None else at + 1] for c in arrival.columns]
        required, optional = [step_column] if step_column else columns, [*columns, *filter(None, [schema.id])]
        blocks = read_blocks(source, spelling, required, optional, max(1, CHUNK_CELLS // len(columns)))
        encoded, start = self._encode(blocks, at, step_column), 0
        origin = source if isinstance(source, str) else None
        for block in ahead(encoded) if origin else encoded:
            lines = self._lines(block, origin, every_step=at is None and step_column is None)
            yield self._frame(lines._replace(rows=lines.id_rows + start), block.cells)
            start += len(block.cells)

    def impute(
        self,
        table: str | Path | pd.DataFrame,
        *,
        as_text: bool = False,
        encoding: str | None = None,
        decimal: Literal[".", ","] | None = None,
    ) -> pd.DataFrame:
        """The long table with its gaps filled and marked. With `as_text`, numbers keep the spelling of a text file."""
        from mmt_ray.training.imputing import filler_of, imputed

        fill, streams = filler_of(self.predictor), self.schema.streams
        assert streams
        source = table if isinstance(table, pd.DataFrame) else files.absolute(table)
        cells, whole = read_whole(source, self._spelling(encoding, decimal), self._stream_columns(streams))
        return imputed(fill, streams, self.schema.id, cells, whole, as_text)

    def _spelling(self, encoding: str | None, decimal: str | None) -> Spelling:
        given = {key: value for key, value in (("encoding", encoding), ("decimal", decimal)) if value}
        return self.schema.spelling.model_copy(update=given)

    def _stream_columns(self, streams: StreamEncoder) -> list[str]:
        return [*filter(None, [self.schema.id]), streams.clock.column, *streams.columns]

    def _encode(self, blocks: Iterable[Table], step: int | None, step_column: str | None) -> Iterator[_Block]:
        steps, warned = self.schema.steps, set[str]()
        for cells in blocks:
            reached = steps_reached(cells, step_column, steps) if step is None else np.full(len(cells), step)
            arrivals: list[Encoded | MediaEncoder] = []
            for t, arrival in enumerate(self.schema.arrivals[: reached.max() + 1]):
                if absent := [column for column in arrival.columns if column not in cells]:
                    raise InputError(
                        f"{cells.name} has no column {absent[0]!r}, and some row has reached {arrival.name!r}."
                    )
                if isinstance(arrival, MediaEncoder):
                    arrivals.append(arrival)
                    continue
                arrivals.append(encoded := arrival.encode(cells, reached >= t))
                for warning in sorted({*strange_columns(arrival, encoded)} - warned):
                    log.warning(warning)
                    warned.add(warning)
            yield _Block(cells, reached, arrivals)

    def _lines(self, block: _Block, origin: str | None, every_step: bool) -> Lines:
        cells, reached, arrivals = block
        with contextlib.ExitStack() as stack:  # new cases leave nothing in the cache
            encoded = [
                a if isinstance(a, Encoded) else a.encode(cells, reached >= t, origin, _scratch_workshop(stack))
                for t, a in enumerate(arrivals)
            ]
            predictions = self.predictor.predict(encoded)
        if every_step:
            instances, steps = np.indices(predictions.shape[:2]).reshape(2, -1)
            return Lines(instances, instances, steps, predictions.reshape(len(instances), -1))
        instances = np.arange(len(cells))
        return Lines(instances, instances, reached, predictions[instances, reached])

    def _frame(self, lines: Lines, cells: Table) -> pd.DataFrame:
        answers = {"step": lines.steps, **self._spell(lines.predictions)}
        taken, about = {"row", *answers}, {}
        if (name := self.schema.id) and name in cells:
            about[f"id_{name}" if name in taken else name] = cells.raw(name).array.take(lines.id_rows)
        if self.schema.streams and lines.times is not None:
            name = self.schema.streams.clock.column
            about[f"time_{name}" if name in taken else name] = lines.times.array
        return pd.DataFrame({"row": lines.rows, **about, **answers}, copy=False)

    def _spell(self, predictions: Floats) -> dict[str, object]:
        classes = self.schema.target.classes
        if not classes:
            return {"prediction": predictions[:, 0]}
        chances = {f"p_{name}": predictions[:, index] for index, name in enumerate(classes)}
        return {"prediction": self._classes.take(predictions.argmax(1)), **chances}


def _scratch_workshop(stack: contextlib.ExitStack) -> Workshop:
    return Workshop(Cache(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
