"""Complete runs on replicate seeds, for confirming and comparing. Any `map` can execute them: Ray's, or Python's."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, get_args

import numpy as np

from mmt_ray.arrays import Floats
from mmt_ray.data.dataset import TrainingData
from mmt_ray.errors import WorkerLostError
from mmt_ray.experiment import Experiment, with_settings
from mmt_ray.search.plan import build_search_trainer
from mmt_ray.store.artifacts import StudyFiles
from mmt_ray.store.records import Config, Result, Role, Run
from mmt_ray.training.gpu_driver import require_usable_gpu
from mmt_ray.training.grouping import get_static_config
from mmt_ray.training.model_files import to_files
from mmt_ray.training.protocols import RunFailure
from mmt_ray.training.runs import format_run_error, run_epochs, translate_gpu_errors


class Executor(Protocol):
    def __call__[T](self, function: Callable[[Any], T], items: Iterable[Any], /) -> Iterator[T]: ...


def get_replicate_seeds(experiment: Experiment, role: Role, count: int) -> list[int]:
    """They follow from the study's seed, differ between roles, and begin alike for any count."""
    sequence = np.random.SeedSequence([experiment.train.seed, get_args(Role).index(role)])
    return [int(seed) for seed in sequence.generate_state(count)]


@dataclass(frozen=True)
class RunRequest:
    run: Run
    config: Config
    experiment: Experiment


@dataclass
class RunResult:
    epochs: list[Result] = field(default_factory=list)
    model: dict[str, bytes] = field(default_factory=dict)
    val_predictions: Floats | None = None
    is_batched: bool = False
    error: str | None = None

    def write_predictions(self, files: StudyFiles, run: Run) -> None:
        if self.val_predictions is not None:
            files.write_predictions("val", run.name, self.val_predictions)


def execute_runs(
    requests: Sequence[RunRequest], data: TrainingData, execute: Executor, group_size: int
) -> Iterator[tuple[RunRequest, RunResult]]:
    """Train the requests in groups. If a whole group fails, its runs are repeated alone."""
    compatible = defaultdict(list)
    for request in requests:
        compatible[request.experiment.model_dump_json(), get_static_config(request.config)].append(request)
    groups = [group for peers in compatible.values() for group in itertools.batched(peers, group_size)]
    while groups:
        retries: list[tuple[RunRequest, ...]] = []
        for group, results in zip(groups, execute(_GroupTrainer(data), groups), strict=True):
            if not isinstance(results, str | WorkerLostError):
                yield from zip(group, results, strict=True)
            elif len(group) > 1:
                retries += itertools.batched(group, 1)
            else:
                yield group[0], RunResult(error=str(results))
        groups = retries


@dataclass(frozen=True)
class _GroupTrainer:
    """What a worker is sent. As for a trial, that never includes the test rows."""

    data: TrainingData

    def __call__(self, requests: Sequence[RunRequest]) -> list[RunResult] | str:
        """Return each run's result, or the error of the whole group."""
        try:
            with translate_gpu_errors():
                return self._train_group(requests)
        except Exception as error:
            return format_run_error(error)

    def _train_group(self, requests: Sequence[RunRequest]) -> list[RunResult]:
        first, length = requests[0], requests[0].experiment.train.epochs
        require_usable_gpu(first.experiment.train.device)
        configs = [request.config | {"train.seed": request.run.seed} for request in requests]
        experiments = [with_settings(first.experiment, config) for config in configs]
        trainer = build_search_trainer(experiments, self.data, configs[0] | {"trial": first.run.trial})
        results = [RunResult(is_batched=trainer.is_batched) for _ in requests]
        for outcomes in run_epochs(trainer, length):
            for index, outcome in outcomes.items():
                if isinstance(outcome, RunFailure):
                    results[index] = RunResult(error=format_run_error(outcome.error))
                else:
                    results[index].epochs.append(Result.from_epoch(requests[index].run.trial, length, outcome))
        if not all(result.error for result in results):
            for index, (result, predictions) in enumerate(zip(results, trainer.predict_validation(), strict=True)):
                if not result.error:
                    result.model, result.val_predictions = to_files(trainer.get_predictor(index)), predictions
        return results
