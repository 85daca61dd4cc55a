"""Finding a data set's files under a folder, unpacked or inside tar and zip archives.

No archive is ever unpacked by its own names, and its links are ignored. So it cannot reach outside the new folder.
"""

import contextlib
import lzma
import os
import posixpath
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, cast

from mmt_ray.errors import InputError

Opener = Callable[[], IO[bytes]]

_ARCHIVE = re.compile(r"\.(tar|tgz|tar\.(gz|xz|bz2)|zip)$", re.IGNORECASE)
_HIDDEN = re.compile(r"(^|/)(\.|__MACOSX)")
_DAMAGE = (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error)


@contextlib.contextmanager
def readable(name: object, *faults: type[Exception]) -> Iterator[None]:
    """Report a damaged file as bad input. `faults` are what its parser raises."""
    expected: tuple[type[Exception], ...] = (*_DAMAGE, *faults)
    try:
        yield
    except expected as error:
        reason = str(error).partition("\n")[0].rstrip(":.")
        raise InputError(f"Cannot read {name}: {reason}. Download it again.") from error


@dataclass(frozen=True, order=True)
class File:
    """A file on the disk, or in an archive. Read many in sorted order, because a tar archive is slow to rewind."""

    place: tuple[str, int]
    """Its archive, if any, and its position there."""
    path: str
    """For a packed file, the archive's path and then the name inside."""
    unpack: Opener | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return self.path

    def open(self) -> IO[bytes]:
        return self.unpack() if self.unpack else Path(self.path).open("rb")

    def read(self) -> bytes:
        with readable(self), self.open() as stream:
            return stream.read()

    def text(self) -> str:
        with readable(self, UnicodeError):
            return self.read().decode("utf-8-sig")


class Sources(contextlib.ExitStack):
    """All files under a folder. Archives stay open until the block ends."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give the folder under which the downloads lie.")
        self.folder = folder.resolve()
        self._loose = [File(("", 0), path) for path in _walk(self.folder)]
        self._archives = [Path(file.path) for file in self._loose if _ARCHIVE.search(file.path)]
        self._packed: dict[Path, list[File]] = {}

    def find(self, pattern: str, archives: str) -> dict[tuple[str, ...], File]:
        """The files whose path ends in `pattern`, by its groups. Of two copies, the unpacked one is taken.

        An archive is opened only if its name, or its folder's, holds the pattern `archives`.
        """
        likely = [path for path in self._archives if re.search(archives, f"{path.parent.name}/{path.name}", re.I)]
        ending = re.compile(f"(?:{pattern})$")
        found: dict[tuple[str, ...], File] = {}
        for files in (self._loose, *map(self._members, likely)):
            for file in files:
                if match := ending.search(file.path):
                    found.setdefault(match.groups(""), file)
        return dict(sorted(found.items()))

    def lacks(self, name: str, layout: str) -> InputError:
        return InputError(f"Found no {name} under {self.folder}. Put there {layout}.")

    def _members(self, archive: Path) -> list[File]:
        if archive not in self._packed:
            with readable(archive):
                members = [(posixpath.normpath(name), unpack) for name, unpack in self._list(archive)]
            self._packed[archive] = [
                File((str(archive), position), f"{archive}/{name}", unpack)
                for position, (name, unpack) in enumerate(members)
                if not _HIDDEN.search(name)
            ]
        return self._packed[archive]

    def _list(self, archive: Path) -> list[tuple[str, Opener]]:
        if archive.suffix.lower() == ".zip":
            zipped = self.enter_context(zipfile.ZipFile(archive))
            return [(entry.filename, partial(zipped.open, entry)) for entry in zipped.filelist if not entry.is_dir()]
        tar = self.enter_context(tarfile.open(archive))  # noqa: SIM115 - the stack closes it
        return [(entry.name, cast(Opener, partial(tar.extractfile, entry))) for entry in tar if entry.isfile()]


def _walk(folder: Path) -> Iterator[str]:
    """Follow links to folders, as people keep large data on other disks, but enter each folder once."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not _HIDDEN.search(name))
        yield from (f"{parent}/{name}" for name in sorted(names) if not _HIDDEN.search(name))
