"""Features on this machine's disk. Every file is written whole or not at all, and named by what it was made from.

items/<key>.npy         the features of one text or file, so that nothing is encoded twice
packs/<key>.npy         the items of one arrival and split, end to end after one frame of zeros; trials map this
packs/<key>.index.npy   their lengths
uses/<fingerprint>/     lists of the items and packs that this data set reads
digests/<key>           the SHA-256 of a large file, by its path, size and times
"""

import contextlib
import hashlib
import itertools
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from platformdirs import user_cache_path

from mmt_ray.files import replacing

REMEMBERED_BYTES = 2**20
"""A smaller file is hashed as quickly as it is looked up."""
Fetch = Callable[[Path], Iterator[bytes]]
"""Reads a file of the machine that made a pack, in pieces."""

Shapes = dict[str, tuple[int, ...]]
"""Of items, by their keys."""


def key_of(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="surrogateescape")).hexdigest()


class Cache:
    def __init__(self, root: Path | None = None) -> None:
        self.root = root or Path(os.environ.get("MMT_RAY_CACHE") or user_cache_path("mmt-ray")).expanduser().resolve()

    def path(self, kind: str, name: str) -> Path:
        return self.root / kind / name

    def create(self) -> Self:
        for kind in ("items", "packs", "uses", "digests"):  # private, since features tell much of their sources
            (self.root / kind).mkdir(0o700, parents=True, exist_ok=True)
        return self

    def digest(self, file: Path) -> str:
        """The SHA-256 of a file."""
        stat = file.stat()
        note = self.path("digests", key_of(file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
        remembered = stat.st_size >= REMEMBERED_BYTES
        if remembered and os.path.exists(note):  # noqa: PTH110 - Path's raises where the cache cannot be read
            return note.read_text()
        with file.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        if remembered:
            with contextlib.suppress(OSError), replacing(self.create().root / note) as draft:  # it only saves time
                draft.write_text(digest)
        return digest

    def item(self, key: str) -> Path:
        return self.path("items", f"{key}.npy")

    def put(self, key: str, features: NDArray[Any]) -> None:
        with replacing(self.item(key)) as draft:
            np.save(draft, features)

    def shape(self, key: str) -> tuple[int, ...]:
        with self.item(key).open("rb") as stream:
            np.lib.format.read_magic(stream)
            return np.lib.format.read_array_header_1_0(stream)[0]

    def pack(self, keys: Sequence[str]) -> Path:
        return self.path("packs", f"{key_of(*keys)}.npy")

    def lengths(self, pack: Path) -> NDArray[np.int64] | None:
        """The frames of each item in a pack, or None if there is no such pack."""
        index = pack.with_suffix(".index.npy")
        return np.load(index) if index.exists() and pack.exists() else None

    def write_pack(self, pack: Path, items: Shapes, shape: tuple[int, ...], dtype: type) -> None:
        """`shape` is that of one frame."""
        lengths = np.array([own[0] for own in items.values()], np.int64)
        frame: NDArray[Any] = np.zeros((1, *shape), dtype)
        header = np.lib.format.header_data_from_array_1_0(frame) | {"shape": (1 + int(lengths.sum()), *shape)}
        with replacing(pack) as draft, draft.open("wb") as stream:
            np.lib.format.write_array_header_1_0(stream, header)
            stream.write(frame.tobytes())
            for key in items:
                stream.write(np.load(self.item(key)).tobytes())
        with replacing(pack.with_suffix(".index.npy")) as draft:
            np.save(draft, lengths)

    def note_items(self, fingerprint: str, keys: Sequence[str]) -> None:
        with replacing(self.create().path("uses", fingerprint) / f"{key_of(*keys)}.items") as draft:
            draft.write_text("\n".join(keys))

    def note_pack(self, fingerprint: str, pack: Path) -> None:
        with replacing(self.path("uses", fingerprint) / f"{pack.stem}.packs") as draft:
            draft.write_text(pack.stem)

    def release(self, fingerprint: str) -> None:
        """Leave the items of a refused data set for its mended successor to use, and to be removed with."""
        shutil.rmtree(self.path("uses", fingerprint), ignore_errors=True)

    def forget(self, fingerprint: str) -> None:
        """Remove a data set's features, but for those that another reads."""
        if not (own := self.path("uses", fingerprint)).exists():
            return
        for kind in ("items", "packs"):
            keys, kept = set[str](), set[str]()
            for note in self.root.glob(f"uses/*/*.{kind}"):
                (keys if note.parent == own else kept).update(note.read_text().split())
            for key, suffix in itertools.product(keys - kept, (".index.npy", ".npy")):
                self.path(kind, key + suffix).unlink(missing_ok=True)
        self.release(fingerprint)


class Pack:
    """A pack, mapped into memory where it is first read. With `fetch`, that machine first gets a copy of its own."""

    def __init__(self, path: Path, fetch: Fetch | None = None) -> None:
        self.path, self.fetch = path, fetch

    def __reduce__(self) -> tuple[Any, ...]:
        return Pack, (self.path, self.fetch)

    @cached_property
    def frames(self) -> NDArray[Any]:
        return np.asarray(np.load(self._copy(self.fetch) if self.fetch else self.path, mmap_mode="r"))

    def _copy(self, fetch: Fetch) -> Path:
        cache = Cache().create()
        own = cache.path("packs", self.path.name)
        with FileLock(cache.root / "copying.lock"):
            if not own.exists():
                with replacing(own) as draft, draft.open("wb") as stream:
                    stream.writelines(fetch(self.path))
        return own


@dataclass(frozen=True)
class Features:
    """One arrival of many instances, which stays on disk. It is indexed by instance, as an array is."""

    pack: Pack
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]

    @property
    def row_size(self) -> int:
        """The values of the longest instance."""
        return int(self.lengths.max(initial=1) * self.pack.frames[0].size)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, starts=self.starts[rows], lengths=self.lengths[rows])

    def read(self) -> NDArray[Any]:
        """(instance, frame, location, channel), padded with zeros to the longest of these instances."""
        frame = np.arange(self.lengths.max(initial=1))
        return np.asarray(self.pack.frames[np.where(frame < self.lengths[:, None], self.starts[:, None] + frame, 0)])
