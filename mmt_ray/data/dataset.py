"""An experiment's table, read, split and encoded once."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from pydantic import BaseModel

from mmt_ray.data.encoding import TableEncoder, nulls_in
from mmt_ray.data.media.cache import Cache, key_of
from mmt_ray.data.media.encoder import MediaEncoder, Workshop
from mmt_ray.data.media.sources import Source, refuse
from mmt_ray.data.reading import read_table, refuse_changed
from mmt_ray.data.splits import SPLITS, TRAIN, Roles, Split
from mmt_ray.data.streams.cases import case_instances
from mmt_ray.data.streams.encoder import StreamEncoder
from mmt_ray.data.streams.forecasts import forecast_instances
from mmt_ray.data.streams.timeline import Timeline
from mmt_ray.data.table import Table
from mmt_ray.data.target import Target
from mmt_ray.errors import InputError
from mmt_ray.experiment.arrivals import TableArrival
from mmt_ray.experiment.data import DataSettings, Spelling


class Schema(BaseModel, frozen=True):
    """All that a model must know to read a table and to spell its answers."""

    spelling: Spelling
    id: str | None
    arrivals: list[TableEncoder | MediaEncoder]
    target: Target
    streams: StreamEncoder | None = None
    """In place of the arrivals."""

    @property
    def steps(self) -> list[str]:
        return self.streams.steps if self.streams else [arrival.name for arrival in self.arrivals]


@dataclass(frozen=True)
class TrainingData:
    """What a trial may see. The test rows are not in it."""

    schema: Schema
    train: Split
    val: Split


@dataclass(frozen=True)
class Dataset:
    training: TrainingData
    test: Split
    fingerprint: str
    """Of the table and all the files that it names."""
    table_fingerprint: str
    labels_fingerprint: str | None = None
    notes: list[str] = field(default_factory=list)
    """What loading left out, or found that may mislead."""

    @property
    def splits(self) -> tuple[Split, Split, Split]:
        return self.training.train, self.training.val, self.test

    def unencoded(self) -> Iterator[tuple[MediaEncoder, list[Source | None]]]:
        """Each media arrival that has no features yet, with the sources of all its rows."""
        for step, encoder in enumerate(self.training.schema.arrivals):
            if isinstance(encoder, MediaEncoder) and not encoder.mean:
                yield encoder, list(np.concatenate([split.arrivals[step].values[0] for split in self.splits]))


def load_dataset(data: DataSettings, allow_gpu: bool = True) -> Dataset:
    """Ready for training. With `allow_gpu`, media backbones run on a GPU where there is one."""
    return with_features(survey_dataset(data), Workshop(allow_gpu=allow_gpu))


def survey_dataset(data: DataSettings, fingerprint: str | None = None) -> Dataset:
    """The quick half of loading. Media arrivals are found, but not decoded: they hold their sources.

    Given a `fingerprint`, refuse data that has another.
    """
    if data.streams:
        return _of_streams(data, fingerprint)
    only_tables = all(isinstance(arrival, TableArrival) for arrival in data.arrivals)
    table = read_table(data.table, data, data.columns, expected=fingerprint if only_tables else None)
    roles = Roles.read(table, data, data.group or data.id)
    due = [roles.last_step >= step for step in range(len(data.arrivals))]
    training_rows = [
        (arrival, rows & (roles.splits == TRAIN)) for arrival, rows in zip(data.arrivals, due, strict=True)
    ]
    nulls = {m for a, rows in training_rows if isinstance(a, TableArrival) for m in nulls_in(table, a.columns, rows)}
    encoders = [
        TableEncoder.fit(arrival, table, rows, data.categories, nulls)
        if isinstance(arrival, TableArrival)
        else MediaEncoder.of(arrival, table, rows, data)
        for arrival, rows in training_rows
    ]
    arrivals = [
        encoder.encode(table, rows)
        if isinstance(encoder, TableEncoder)
        else encoder.sources(table, rows, data.table, Cache())
        for encoder, rows in zip(encoders, due, strict=True)
    ]
    splits = roles.cut(lambda rows: [arrival.take(rows) for arrival in arrivals])
    dataset = _assembled(data, table, splits, roles.target, encoders)
    if only_tables:
        return dataset
    digests = (source.digest for _, sources in dataset.unencoded() for source in sources if source)
    whole = key_of(table.fingerprint, *digests)
    refuse_changed(f"{data.table}, or a file that it names,", whole, fingerprint)
    return replace(dataset, fingerprint=whole)


def _of_streams(data: DataSettings, fingerprint: str | None) -> Dataset:
    assert data.time
    labels, required = None, data.columns
    if data.labels and data.id:
        labels = read_table(data.labels, data, [data.id, data.target], data.case_columns)
        required = [data.id, data.time, *data.features]
    table = read_table(data.table, data, required, data.columns, expected=None if labels else fingerprint)
    whole = key_of(table.fingerprint, labels.fingerprint) if labels else table.fingerprint
    refuse_changed(f"{data.table} or {data.labels}", whole, fingerprint)
    timeline = Timeline.fit(table, data.id, data.time, data.period, weekdays=bool(data.forecast))
    if data.forecast:
        found = forecast_instances(table, timeline, data, data.forecast)
    else:
        found = case_instances(table, timeline, data, labels)
    return replace(
        _assembled(data, table, found.splits, found.target, [], found.encoder),
        fingerprint=whole,
        labels_fingerprint=labels.fingerprint if labels else None,
        notes=[*timeline.notes(), *found.notes],
    )


def _assembled(
    data: DataSettings,
    table: Table,
    splits: list[Split],
    target: Target,
    arrivals: list[TableEncoder | MediaEncoder],
    streams: StreamEncoder | None = None,
) -> Dataset:
    for name, split in zip(SPLITS, splits, strict=True):
        if not split.weights.any():
            raise InputError(f"Every {name} row has weight 0 in {data.weight!r}. Give some a weight.")
    spelling = Spelling(missing=data.missing)  # a later file's encoding and decimal mark are its own
    schema = Schema(spelling=spelling, id=data.id, arrivals=arrivals, target=target, streams=streams)
    train, val, test = splits
    return Dataset(TrainingData(schema, train, val), test, table.fingerprint, table.fingerprint)


def with_features(dataset: Dataset, workshop: Workshop | None = None) -> Dataset:
    """The slow half of loading. Each split has packs of its own, so no trial is sent the test rows' features."""
    workshop, unencoded = workshop or Workshop(), list(dataset.unencoded())
    for encoder, sources in unencoded:  # first, so that even an interrupted encoding can be deleted
        workshop.cache.note_items(dataset.fingerprint, encoder.keys(sources))
    if faults := [fault for encoder, sources in unencoded for fault in encoder.faults(sources, workshop)]:
        workshop.cache.release(dataset.fingerprint)
        refuse(faults)
    schema = dataset.training.schema
    encoders, arrivals = list(schema.arrivals), [list(split.arrivals) for split in dataset.splits]
    for encoder, _ in unencoded:
        step = schema.steps.index(encoder.name)
        for of_split in arrivals:  # the training rows come first, and fit the encoder
            of_split[step] = encoder.features(of_split[step].values[0], workshop)
            [features] = of_split[step].values
            workshop.cache.note_pack(dataset.fingerprint, features.pack.path)
            encoders[step] = encoder = encoder if encoder.mean else encoder.fitted(features)
    train, val, test = (replace(split, arrivals=new) for split, new in zip(dataset.splits, arrivals, strict=True))
    training = TrainingData(schema.model_copy(update={"arrivals": encoders}), train, val)
    return replace(dataset, training=training, test=test)


def check_media(dataset: Dataset) -> None:
    """List the files that cannot be decoded. No backbone runs, and nothing is kept."""
    refuse(f for encoder, sources in dataset.unencoded() for f in encoder.faults(sources, Workshop(), decode_only=True))
