"""Sources to features, each once. The work goes in chunks to whatever runs it: this process, or a cluster."""

import functools
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmt_ray import dotted
from mmt_ray.data.media.cache import Cache
from mmt_ray.data.media.sources import Source
from mmt_ray.errors import InputError
from mmt_ray.experiment.arrivals import KINDS, MediaArrival, TextArrival

PROGRESS_SECONDS = 10
CHUNK_BYTES = 2**26

Outcome = NDArray[Any] | str
"""A source's features, or why it has none."""
Work = Callable[[list[Source]], list[Outcome]]
Executor = Callable[[Work, Iterable[list[Source]]], Iterator[list[Outcome]]]
"""As `map`."""

log = logging.getLogger(__name__)


def dtype_of(arrival: MediaArrival) -> type:
    return np.float16 if KINDS[arrival.kind].half else np.float32


def extract(arrival: MediaArrival, allow_gpu: bool, sources: list[Source]) -> list[Outcome]:
    decoded = [try_decoding(arrival, source) for source in sources]
    good = [content for content, fault in decoded if fault is None]
    if good and (embed := KINDS[arrival.kind].embed):
        good = dotted.load(embed)(arrival, good, allow_gpu)
    features = iter(good)
    return [next(features).astype(dtype_of(arrival)) if fault is None else fault for _, fault in decoded]


def try_decoding(arrival: MediaArrival, source: Source) -> tuple[Any, str | None]:
    """What a source holds, or else why it cannot be read."""
    if not source.content and not isinstance(arrival, TextArrival):
        return None, "the file is empty"
    decode = dotted.load(KINDS[arrival.kind].decode)
    try:
        return decode(source, arrival), None
    except Exception as error:  # decoders raise errors of every kind on a damaged file
        if isinstance(error, InputError) and isinstance(error.__cause__, ImportError):
            raise
        return None, getattr(error, "strerror", None) or str(error) or type(error).__name__


def fill(
    cache: Cache, arrival: MediaArrival, wanted: Mapping[str, Source], executor: Executor, allow_gpu: bool
) -> dict[str, str]:
    """Encode the sources whose keys are not in the cache, and return the faults of those that cannot be."""
    keys = [key for key in wanted if not cache.item(key).exists()]
    keys.sort(key=lambda key: (len(wanted[key].content), wanted[key].digest))  # like lengths need no padding
    faults, done, reported = {}, 0, time.monotonic()
    if keys:
        log.info("Encoding %s: %d new of %d", arrival.name, len(keys), len(wanted))
    for outcomes in executor(
        functools.partial(extract, arrival, allow_gpu), chunks(map(wanted.__getitem__, keys), KINDS[arrival.kind].chunk)
    ):
        chunk = keys[done : done + len(outcomes)]
        for key, outcome in zip(chunk, outcomes, strict=True):
            if isinstance(outcome, str):
                faults[key] = outcome
            else:
                cache.put(key, outcome)
        done += len(chunk)
        if time.monotonic() - reported >= PROGRESS_SECONDS:
            reported = time.monotonic()
            log.info("Encoding %s: %d of %d done", arrival.name, done, len(keys))
    return faults


def chunks(sources: Iterable[Source], most: int) -> Iterator[list[Source]]:
    """Loaded, in order, and of bounded size. Parts of one file that follow each other share its bytes."""
    chunk: list[Source] = []
    held, last = 0, None
    for source in sources:
        same_file = last is not None and last.digest == source.digest
        if len(chunk) == most or (held > CHUNK_BYTES and not same_file):
            yield chunk
            chunk, held = [], 0
        last = replace(source, content=last.content) if last and same_file else source.loaded()
        held += 0 if same_file and chunk else len(last.content)
        chunk.append(last)
    if chunk:
        yield chunk
