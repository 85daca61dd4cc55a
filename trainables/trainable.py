"""A trainer as a Ray Tune Trainable, and one subclass for each method."""

import math
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar

import ray
import tenacity
from ray import tune
from ray._raylet import setproctitle  # type: ignore[attr-defined]

from mmt_ray.data.dataset import TrainingData
from mmt_ray.errors import some
from mmt_ray.experiment import Experiment, with_settings
from mmt_ray.store.artifacts import RETAINED_MODEL_COUNT, StudyFiles
from mmt_ray.store.records import Result
from mmt_ray.training.gpu_driver import require_usable_gpu
from mmt_ray.training.model_files import to_files
from mmt_ray.training.protocols import RunFailure, Trainer
from mmt_ray.training.runs import build_trainer, format_run_error, run_epochs, translate_gpu_errors

STORAGE_TIMEOUT_SECONDS = 60
STORAGE_THREAD_COUNT = 8
_CHECKPOINT_FILE = "learner.safetensors"
_retry_on_storage_error = tenacity.retry(
    retry=tenacity.retry_if_exception_type(OSError) & tenacity.retry_if_not_exception_type(FileNotFoundError),
    wait=tenacity.wait_exponential(0.2, max=5),
    stop=tenacity.stop_after_delay(STORAGE_TIMEOUT_SECONDS),
    reraise=True,
)


class StagedTrainable(tune.Trainable):
    """The config holds settings by their dotted keys, and for a user's own run or subclass one step is one epoch.

    A study gives `files`, in which a step's checkpoints are saved before it is reported. It adds to the config a group:
    its `trials` and their `configs`, the `length` of their runs, and the epochs to `start` from and to `stop` at.
    """

    method: ClassVar[str | None] = None
    """Overrides the experiment's."""
    report_interval_seconds: ClassVar[float] = 2.0
    """In a study, a step takes further epochs until this has passed, so that checkpoints and reports cost little."""

    def build_learner(self, experiment: Experiment, data: TrainingData) -> Trainer:
        """Return the trainer of one run. The trials of a subclass that overrides this train one at a time."""
        return build_trainer([experiment], data)

    def setup(  # type: ignore[override]
        self,
        config: dict[str, Any],
        experiment: Experiment,
        data: TrainingData,
        files: StudyFiles | None = None,
        name: str = "",
    ) -> None:
        self.experiment, self.data, self.files, self.name = experiment, data, files, name or experiment.name
        self.reset_config(config)

    def __repr__(self) -> str:
        """Ray asks once, and the actor then continues with other trials. Its log and process title follow them."""
        return f"{self.name}: trial {self.trial} and later ones" if hasattr(self, "trial") else type(self).__name__

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.settings = {key: value for key, value in new_config.items() if "." in key}
        self.trial, self.start = new_config.get("trial", 0), new_config.get("start", 0)
        self.trials: list[int] = new_config.get("trials", [self.trial])
        self.length = new_config.get("length", self.experiment.train.epochs)
        self._configs, self._stop_epoch = new_config.get("configs", []), new_config.get("stop", self.length)
        self._failed_indices: set[int] = set()
        self._trainer: Trainer | None = None
        if "torch" in sys.modules:  # the allocator would keep the last group's peak from the GPU's other workers
            from mmt_ray.training.device import release_gpu_memory

            release_gpu_memory()
        return True

    @property
    def trainer(self) -> Trainer:
        if self._trainer is None:
            shared = {"method": self.method or self.experiment.method, "train.epochs": self.length}
            if len(self.trials) == 1:
                self._trainer = self.build_learner(with_settings(self.experiment, self.settings | shared), self.data)
            else:
                experiments = [with_settings(self.experiment, config | shared) for config in self._configs]
                self._trainer = build_trainer(experiments, self.data)
        return self._trainer

    @classmethod
    def build_standalone_trainer(cls, config: dict[str, Any], experiment: Experiment, data: TrainingData) -> Trainer:
        """Return the trainer that a trial of this config would have, for a run outside Tune."""
        trainable = cls.__new__(cls)  # Tune's own __init__ would create a log directory
        trainable.setup(config, experiment, data)
        return trainable.trainer

    def step(self) -> dict[str, Any]:
        """An error that the trials caused is a result. One of the storage or the GPU is raised, and ends the actor."""
        checkpoints = []
        if self.files and self._trainer is None:
            label = f"trial{'s' * (len(self.trials) > 1)} {some(self.trials)}"
            setproctitle(f"ray::{self.name} {label}")  # the dashboard shows it under Cluster
            require_usable_gpu(self.experiment.train.device)
            checkpoints = self._read_checkpoints(self.files)
        try:
            with translate_gpu_errors():
                for index, checkpoint in enumerate(checkpoints):
                    self.trainer.load_checkpoint(index, checkpoint)
                epochs, failures = self._train_epochs()
        except Exception as error:
            return {"val_reward": math.nan, "error": format_run_error(error), "done": self.files is None}
        latest = [result for result in epochs if result.epoch == self.trainer.epoch]
        result: dict[str, Any] = {"val_reward": math.nan, "training_iteration": self.trainer.epoch}
        if latest:
            best = max(latest, key=lambda result: result.val_reward)
            result |= {"val_reward": best.val_reward, "loss": best.loss, "validations": best.validations}
        if self.files is None:
            result["done"] = bool(failures) or self.trainer.epoch >= self.length
            return result | {"error": failures[0][1]} if failures else result
        self._write_files(self.files, latest)
        print(*(f"trial {e.trial}, epoch {e.epoch} of {e.length}: reward {e.val_reward:.4g}" for e in epochs), sep="\n")
        return result | {"epochs": epochs, "failures": failures}

    def _train_epochs(self) -> tuple[list[Result], list[tuple[int, str]]]:
        """Return the step's results, ordered by epoch, and the number and error of each trial that failed in it."""
        node = ray.get_runtime_context().get_node_id() if ray.is_initialized() else ""
        is_one_epoch = self.files is None or (self.experiment.search.trainable and len(self.trials) == 1)
        deadline = time.monotonic() + (0 if is_one_epoch else self.report_interval_seconds)
        epochs, failures = [], []
        for outcomes in run_epochs(self.trainer, self._stop_epoch, self._failed_indices):
            for index, outcome in outcomes.items():
                if isinstance(outcome, RunFailure):
                    failures.append((self.trials[index], format_run_error(outcome.error)))
                else:
                    epochs.append(Result.from_epoch(self.trials[index], self.length, outcome, node))
            if time.monotonic() >= deadline:
                break
        return epochs, failures

    def _read_checkpoints(self, files: StudyFiles) -> list[bytes]:
        # A node that lacks the mount cannot read the marker. It would otherwise write to its own disk.
        names = [files.checkpoint(number, self.length, self.start) for number in self.trials if self.start]
        return _map_storage(files.folder.read, [files.marker, *names])[1:]

    @translate_gpu_errors()
    def _write_files(self, files: StudyFiles, latest: Sequence[Result]) -> None:
        """Write the checkpoints, or after a full training the predictions and the models that can be among the best."""
        trainer, indices = self.trainer, {number: index for index, number in enumerate(self.trials)}
        numbers = [result.trial for result in sorted(latest, key=lambda result: (-result.val_reward, result.trial))]
        if trainer.epoch < self.length:
            names = {number: files.checkpoint(number, self.length, trainer.epoch) for number in numbers}
            _map_storage(lambda n: files.folder.write(names[n], trainer.save_checkpoint(indices[n])), numbers)
        elif numbers and self.length == self.experiment.train.epochs:
            predictions = trainer.predict_validation()
            _map_storage(lambda n: files.write_predictions("val", n, predictions[indices[n]]), numbers)
            models = {
                number: to_files(trainer.get_predictor(indices[number])) for number in numbers[:RETAINED_MODEL_COUNT]
            }
            _map_storage(lambda n: files.write_model(n, models[n], trainer.is_batched), models)

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        Path(checkpoint_dir, _CHECKPOINT_FILE).write_bytes(self.trainer.save_checkpoint(0))

    def load_checkpoint(self, checkpoint: Any) -> None:
        self.trainer.load_checkpoint(0, Path(checkpoint, _CHECKPOINT_FILE).read_bytes())


def _map_storage[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Read or write a group's files in parallel, and retry through a short outage."""
    with ThreadPoolExecutor(STORAGE_THREAD_COUNT) as pool:
        return list(pool.map(_retry_on_storage_error(function), items))


class BaselineTrainable(StagedTrainable):
    method = "baseline"


class MwoTrainable(StagedTrainable):
    method = "mwo"


class MmclTrainable(StagedTrainable):
    method = "mmcl"
