"""CIFAR-10, in its binary version, its Python version or as class folders."""

import io
import pickle
from collections import defaultdict
from typing import Any

import numpy as np

from mmt_ray.data.recipes.items import Item
from mmt_ray.data.recipes.media import Pixels
from mmt_ray.data.recipes.sources import File, Sources, readable

CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_BATCH = r"/(data_batch_[1-5]|test_batch)(?:\.bin)?"
_PICTURE = rf"^(.*)/(train|test)/({'|'.join(CLASSES)})/([^/]+)\.(?:jpe?g|png)"
_VALUES = 3 * 32 * 32


def pictures(sources: Sources) -> list[Item[File | Pixels]]:
    """The pictures of one copy, labelled with their class. A second copy would put a picture in two splits."""
    if batches := sources.find(_BATCH, "cifar"):
        return [item for (name,), file in batches.items() for item in _batch(file, test=name == "test_batch")]
    copies: dict[str, list[Item[File | Pixels]]] = defaultdict(list)
    for (root, split, name, _), file in sources.find(_PICTURE, "cifar").items():
        copies[root].append(Item(file, name, test=split == "test"))
    if whole := [copy for copy in copies.values() if len({item.label for item in copy}) == len(CLASSES)]:
        return max(whole, key=len)
    raise sources.lacks(
        "CIFAR-10", "cifar-10-binary.tar.gz, cifar-10-python.tar.gz, or pictures as <train|test>/<class>/<name>.png"
    )


def _batch(file: File, test: bool) -> list[Item[File | Pixels]]:
    with readable(file, pickle.UnpicklingError, ValueError, TypeError, LookupError, AttributeError):
        if file.path.endswith(".bin"):
            records = np.frombuffer(file.read(), np.uint8).reshape(-1, 1 + _VALUES)
            labels, values = records[:, 0].tolist(), records[:, 1:]
        else:
            batch = _PlainUnpickler(io.BytesIO(file.read()), encoding="bytes").load()
            *_, by_column, content = batch[b"data"].state
            labels = batch[b"labels"]
            values = np.frombuffer(content, np.uint8).reshape((-1, _VALUES), order="F" if by_column else "C")
        pixels = values.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        return [Item(picture, CLASSES[label], test) for picture, label in zip(pixels, labels, strict=True)]


class _Inert:
    """Stands in for NumPy's classes, and only keeps what the pickle hands it."""

    def __init__(self, *_: object) -> None:
        self.state: Any = None

    def __setstate__(self, state: object) -> None:
        self.state = state


class _PlainUnpickler(pickle.Unpickler):
    """Imports nothing and calls nothing, so a pickle cannot run code."""

    def find_class(self, module: str, name: str) -> type[_Inert]:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Inert
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which CIFAR-10 does not")
