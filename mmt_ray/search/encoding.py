"""Encoding media on Ray. The features end in the driver's cache, and each node copies what it needs from there."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

from mmt_ray.data.dataset import Dataset, with_features
from mmt_ray.data.media.encoder import Workshop
from mmt_ray.search import cluster
from mmt_ray.search.executor import RayExecutor
from mmt_ray.search.resources import TrialResources

PIECE_BYTES = 2**26


def encode_media(dataset: Dataset, resources: TrialResources, check: Callable[[], None] = lambda: None) -> Dataset:
    """Encode in the slots that trials will have. The driver sends each file, so only it needs to see them."""
    fetch = _FromNode({"NodeID": ray.get_runtime_context().get_node_id()})
    with RayExecutor(resources, check) as execute:
        return with_features(dataset, Workshop(executor=execute, fetch=fetch, allow_gpu=bool(resources.gpu)))


@dataclass(frozen=True)
class _FromNode:
    node: dict[str, Any]

    def __call__(self, path: Path) -> Iterator[bytes]:
        for start in itertools.count(0, PIECE_BYTES):
            yield (piece := ray.get(cluster.run_on(self.node, _read_piece, path, start)))
            if len(piece) < PIECE_BYTES:
                return


def _read_piece(path: Path, start: int) -> bytes:
    with path.open("rb") as stream:
        stream.seek(start)
        return stream.read(PIECE_BYTES)
