"""One media arrival: its cells to sources, its sources to features, and the statistics of its training features."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from mmt_ray.arrays import Mask
from mmt_ray.data.encoding import Encoded
from mmt_ray.data.media import backbones, extraction
from mmt_ray.data.media.cache import Cache, Features, Fetch, Pack, Shapes, key_of
from mmt_ray.data.media.sources import Fault, Source, find_sources, names_files, refuse
from mmt_ray.data.table import Table
from mmt_ray.errors import InputError
from mmt_ray.experiment.arrivals import AnyMedia, MediaArrival, NumbersArrival, Pretrained, TextArrival
from mmt_ray.experiment.data import Spelling

RECIPE = 1
"""Raise this when a decoder comes to give other features for the same file."""
FITTED_VALUES = 2**24
"""The statistics come from evenly spaced frames that hold about this many."""


@dataclass(frozen=True)
class Workshop:
    """Where features are made and kept."""

    cache: Cache = field(default_factory=Cache)
    executor: extraction.Executor = map
    fetch: Fetch | None = None
    """How other machines get a pack."""
    allow_gpu: bool = True
    """Whether backbones run on a GPU where there is one."""


class MediaEncoder(BaseModel, frozen=True):
    kind: Literal["media"] = "media"
    arrival: AnyMedia
    """With nothing left to be looked up or guessed."""
    spelling: Spelling = Spelling()
    """Of the tables that its cells name, if they do."""
    locations: int = 0
    """Of the cached features. Where there is more than one, the first stands for the whole frame."""
    mean: list[list[float]] = []
    scale: list[list[float]] = []
    """Of each channel: at the first location, and then at the others if there are any."""

    @classmethod
    def of(cls, arrival: MediaArrival, table: Table, training: Mask, data: Spelling) -> Self:
        if isinstance(arrival, NumbersArrival) and arrival.channels:
            return cls(arrival=arrival, spelling=Spelling(**data.model_dump(include=set(Spelling.model_fields))))
        if isinstance(arrival, TextArrival) and arrival.files is None:
            arrival = arrival.model_copy(update={"files": names_files(table, arrival.column, training)})
        return cls(arrival=backbones.pinned(arrival) if isinstance(arrival, Pretrained) else arrival)

    @property
    def name(self) -> str:
        return self.arrival.name

    @property
    def columns(self) -> list[str]:
        return self.arrival.columns

    @cached_property
    def recipe(self) -> str:
        """All that decides the features of a source."""
        settings = sorted(self.arrival.model_dump(mode="json", exclude={"name", "column", "files"}).items())
        return key_of(RECIPE, settings, *self.spelling.model_dump(exclude_defaults=True).items())

    def check_backbone(self) -> None:
        """Refuse a folder that no longer holds the recorded revision."""
        if isinstance(self.arrival, Pretrained):
            backbones.pinned(self.arrival)

    def encode(self, table: Table, due: Mask, origin: str | None, workshop: Workshop) -> Encoded:
        """The three steps below in one."""
        [sources] = self.sources(table, due, origin, workshop.cache).values
        refuse(self.faults(sources, workshop))
        return self.features(sources, workshop)

    def sources(self, table: Table, due: Mask, origin: str | None, cache: Cache) -> Encoded:
        """The arrival before it is encoded: a Source or None for each row, and 1 frame for each Source."""
        found = np.array(find_sources(self.arrival, table, due, origin, cache, self.spelling), object)
        return Encoded((found,), np.array([source is not None for source in found], np.int64))

    def faults(self, sources: Sequence[Source | None], workshop: Workshop, decode_only: bool = False) -> list[Fault]:
        """Encode what the cache lacks, or only try to decode it, and describe each row where that fails."""
        wanted, cache = self._by_key(sources), workshop.cache
        if decode_only:
            new = ((key, source) for key, source in wanted.items() if not cache.item(key).exists())
            failed = {key: extraction.try_decoding(self.arrival, source.loaded())[1] for key, source in new}
        else:
            failed = dict(extraction.fill(cache.create(), self.arrival, wanted, workshop.executor, workshop.allow_gpu))
        return [source.fault(reason) for source in sources if source and (reason := failed.get(self._key(source)))]

    def features(self, sources: Sequence[Source | None], workshop: Workshop) -> Encoded:
        """The arrival as features on disk. `faults` must have found none."""
        wanted, cache = self._by_key(sources), workshop.cache
        shape = (self.locations, len(self.mean[0])) if self.mean else None
        pack = cache.pack([self.recipe, *(wanted or [str(shape)])])
        if cache.lengths(pack) is None or shape not in (None, Pack(pack).frames.shape[1:]):
            items = {key: cache.shape(key) for key in wanted}
            cache.write_pack(pack, items, self._frame_shape(wanted, items, shape), extraction.dtype_of(self.arrival))
        lengths = np.append(np.asarray(cache.lengths(pack)), 0)  # the last stands for a missing arrival
        position = {key: n for n, key in enumerate(wanted)}
        rows = np.array([position[self._key(source)] if source else -1 for source in sources], np.int64)
        starts = 1 + np.cumsum(lengths) - lengths
        return Encoded((Features(Pack(pack, workshop.fetch), starts[rows], lengths[rows]),), lengths[rows])

    def fitted(self, training: Features) -> Self:
        frames = training.pack.frames[1:]
        sample = frames[:: max(1, frames.size // FITTED_VALUES)].astype(np.float64)
        parts = [part for part in (sample[:, :1], sample[:, 1:]) if part.size]
        with warnings.catch_warnings(action="ignore"):  # a channel may have nothing but gaps
            mean, scale = (np.nan_to_num([of(part, (0, 1)) for part in parts]) for of in (np.nanmean, np.nanstd))
        scale = np.where(scale > 1e-6 * np.abs(mean), scale, 1)
        return self.model_copy(update={"locations": frames.shape[1], "mean": mean.tolist(), "scale": scale.tolist()})

    def keys(self, sources: Sequence[Source | None]) -> list[str]:
        """Of the cache's items that these sources become."""
        return [*self._by_key(sources)]

    def _key(self, source: Source) -> str:
        return key_of(self.recipe, source.digest, source.window)

    def _by_key(self, sources: Sequence[Source | None]) -> dict[str, Source]:
        return {self._key(source): source for source in sources if source}

    def _frame_shape(self, wanted: dict[str, Source], items: Shapes, known: tuple[int, ...] | None) -> tuple[int, ...]:
        """The shape that all frames must have: as in training, or for training itself the commonest."""
        shapes = {key: shape[1:] for key, shape in items.items()}
        if not (known or shapes):
            raise InputError(f"No training row has the arrival {self.name!r}. Fill its column, or remove the arrival.")
        shape = known or Counter(shapes.values()).most_common(1)[0][0]
        odd = ((wanted[key], found[-1]) for key, found in shapes.items() if found != shape)
        refuse(source.fault(f"it has {count} channels, and the others {shape[-1]}") for source, count in odd)
        return shape
