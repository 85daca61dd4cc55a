"""Where a study's files lie. Workers write them, and the driver removes those that can no longer win.

studies/<id>/checkpoints/<trial>-<length>-<epoch>.safetensors
studies/<id>/models/<run>/model.json, weights.safetensors, and an empty file `batched` if the run trained in a group
studies/<id>/val_predictions/<run>.safetensors
studies/<id>/test_predictions/<run>.safetensors
data/<fingerprint>/<table>
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from urllib.parse import unquote, urlsplit

from mmt_ray.files import Folder, is_url
from mmt_ray.model_folder import MODEL_FILES

if TYPE_CHECKING:
    from mmt_ray.arrays import Floats

RETAINED_MODEL_COUNT = 3
"""The number of a search's best full trainings that keep their weights."""
BLEND = "blend"
"""Stands for the run, in the name of an `auto` study's model."""


def data_folder(fingerprint: str) -> str:
    return f"data/{fingerprint}"


def data_copy(fingerprint: str, table: str) -> str:
    path = unquote(urlsplit(table).path) if is_url(table) else table
    return f"{data_folder(fingerprint)}/{Path(path).name}"


@dataclass(frozen=True)
class StudyFiles:
    folder: Folder
    study_id: str

    @property
    def root(self) -> str:
        return f"studies/{self.study_id}"

    @property
    def checkpoints(self) -> str:
        return f"{self.root}/checkpoints"

    @property
    def marker(self) -> str:
        """The driver writes this, and a worker that cannot read it does not share the folder."""
        return f"{self.checkpoints}/marker"

    def checkpoint(self, trial: int, length: int, epoch: int) -> str:
        return f"{self.checkpoints}/{trial}-{length}-{epoch}.safetensors"

    def model(self, run: int | str) -> str:
        """A run of the search goes by its trial's number."""
        return f"{self.root}/models/{run}"

    def write_model(self, run: int | str, contents: Mapping[str, bytes], is_batched: bool = False) -> None:
        for name, content in {**({"batched": b""} if is_batched else {}), **contents}.items():
            self.folder.write(f"{self.model(run)}/{name}", content)

    def is_batched(self, run: int | str) -> bool:
        """Return whether the model trained in a group, so that a run alone equals it only up to rounding."""
        try:
            self.folder.read(f"{self.model(run)}/batched")
        except FileNotFoundError:
            return False
        return True

    def replace_batched_model(self, run: int | str, contents: Mapping[str, bytes]) -> None:
        self.write_model(run, contents)
        self.folder.remove(f"{self.model(run)}/batched")

    def read_model(self, run: int | str) -> dict[str, bytes]:
        return {name: self.folder.read(f"{self.model(run)}/{name}") for name in MODEL_FILES}

    def predictions(self, split: Literal["val", "test"], run: int | str) -> str:
        return f"{self.root}/{split}_predictions/{run}.safetensors"

    def write_predictions(self, split: Literal["val", "test"], run: int | str, values: "Floats") -> None:
        import safetensors.numpy

        self.folder.write(self.predictions(split, run), safetensors.numpy.save({"predictions": values.copy("C")}))

    def read_predictions(self, split: Literal["val", "test"], run: int | str) -> "Floats":
        import safetensors.numpy

        return safetensors.numpy.load(self.folder.read(self.predictions(split, run)))["predictions"]
