"""The description of a data set that `check` gives."""

from dataclasses import dataclass

import numpy as np

from mmt_ray.data.dataset import Dataset, TrainingData
from mmt_ray.data.encoding import TableEncoder
from mmt_ray.data.splits import SPLITS
from mmt_ray.data.streams.encoder import CategoryChannels, NumberChannel, StreamEncoder
from mmt_ray.errors import some
from mmt_ray.training.groups import type_bits, type_name
from mmt_ray.training.pitfalls import warnings
from mmt_ray.training.reward import Reward

SHOWN_TYPES = 32


@dataclass(frozen=True)
class ArrivalReview:
    name: str
    kind: str
    numbers: list[str]
    categories: list[str]
    missing: float
    """The share of training instances that reach this step and lack the whole arrival."""
    missing_cells: float


@dataclass(frozen=True)
class StreamReview:
    name: str
    channels: int
    numbers: list[str]
    categories: list[str]
    missing_cells: float


@dataclass(frozen=True)
class Review:
    instances: int
    steps: int
    splits: dict[str, int]
    task: str
    classes: dict[str, int]
    """Training instances of each."""
    positive: str | None
    metric: str
    arrivals: list[ArrivalReview]
    """For streams, the stretch of time before each step."""
    streams: list[StreamReview]
    grid: str | None
    """How the times of streams were read, in words."""
    types: dict[str, int]
    """Training samples of the most common types."""
    coefficients: dict[str, float]
    warnings: list[str]


def review(dataset: Dataset, reward: Reward) -> Review:
    data, target = dataset.training, dataset.training.schema.target
    train, streams = data.train, data.schema.streams
    types, counts = np.unique(type_bits(train)[train.counted & train.present], return_counts=True)
    return Review(
        instances=len(train) + len(data.val) + len(dataset.test),
        steps=len(train.arrivals),
        splits=dict(zip(SPLITS, map(len, (train, data.val, dataset.test)), strict=True)),
        task="classification" if target.classes else "regression",
        classes={name: int((train.labels == index).sum()) for index, name in enumerate(target.classes)},
        positive=None if target.positive is None else target.classes[target.positive],
        metric=reward.metric.name,
        arrivals=[_arrival(data, step) for step in range(len(train.arrivals))],
        streams=_streams(streams) if streams else [],
        grid=_grid(streams) if streams else None,
        types={type_name(int(types[i])): int(counts[i]) for i in np.argsort(-counts, kind="stable")[:SHOWN_TYPES]},
        coefficients=reward.coefficients,
        warnings=warnings(dataset, reward),
    )


def _arrival(data: TrainingData, step: int) -> ArrivalReview:
    due = data.train.last_step >= step
    arrival = data.train.arrivals[step].take(due)
    missing = float((arrival.frames == 0).mean()) if due.any() else 1.0
    if data.schema.streams:
        [values] = arrival.values
        cells = values if isinstance(values, np.ndarray) else values.grid
        gaps = float(np.isnan(cells).mean()) if due.any() else 1.0
        return ArrivalReview(data.schema.steps[step], "streams", [], [], missing, gaps)
    encoder = data.schema.arrivals[step]
    if not isinstance(encoder, TableEncoder):
        return ArrivalReview(encoder.name, encoder.arrival.kind, [], [], missing, missing)
    return ArrivalReview(
        encoder.name,
        encoder.kind,
        [number.column for number in encoder.numbers],
        [category.column for category in encoder.categories],
        missing=missing,
        missing_cells=float(encoder.missing_cells(*arrival.values).mean()) if due.any() else 1.0,
    )


def _streams(encoder: StreamEncoder) -> list[StreamReview]:
    return [
        StreamReview(
            stream.name,
            channels,
            [c.column for c in stream.columns if isinstance(c, NumberChannel)],
            [c.column for c in stream.columns if isinstance(c, CategoryChannels)],
            missing,
        )
        for stream, channels, missing in zip(encoder.streams, encoder.channels, encoder.missing, strict=True)
    ]


def _grid(encoder: StreamEncoder) -> str:
    clock = encoder.clock
    start = f"The times in {clock.column!r} are {clock.kind}, in periods of {clock.period}."
    if encoder.target:
        return f"{start} Each {encoder.target!r} is forecast from the {encoder.ends[0]:,} periods before it."
    origin = "each id's first row" if clock.kind == "dates" else "0"
    return f"{start} Predictions are due after {some(encoder.ends, 12)} periods, counted from {origin}."
