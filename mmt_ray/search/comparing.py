"""Studies' winners, trained again on fresh seeds and scored on the test rows."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mmt_ray.arrays import Floats
from mmt_ray.data.dataset import Dataset
from mmt_ray.errors import InputError, MmtRayError, some
from mmt_ray.search.replicates import Executor, RunRequest, execute_runs, get_replicate_seeds
from mmt_ray.search.resources import TrialResources
from mmt_ray.store.lease import patiently
from mmt_ray.store.records import Choice, Status, Study
from mmt_ray.store.store import Store
from mmt_ray.training.blend import blended
from mmt_ray.training.model_files import from_files

PROGRESS_LINES = 5

log = logging.getLogger(__name__)


class Rematch:
    """The runs that some finished studies need. A blend needs one of each member for each seed."""

    def __init__(self, store: Store, names: Sequence[str], seeds: int) -> None:
        self._store, self.studies = store, [store.study(name) for name in names]
        _refuse_unlike(self.studies, [store.status(name) for name in names])
        self._runs: dict[str, list[list[Choice]]] = {}
        for study in self.studies:
            winner = store.winner(study)
            self._runs[study.name] = [
                [replace(choice, run=replace(choice.run, role="compare", seed=seed)) for choice in winner]
                for seed in get_replicate_seeds(study.experiment, "compare", seeds)
            ]
        needed = {(c.study.id, c.run): c for by_seed in self._runs.values() for runs in by_seed for c in runs}
        owners = {choice.study.id: choice.study for choice in needed.values()}
        stored = {(key, run) for key, study in owners.items() for run in store.fresh_runs(study)}
        self.due = {key: choice for key, choice in needed.items() if key not in stored}
        """By study and run."""

    def train(
        self, due: Sequence[Choice], dataset: Dataset, resources: TrialResources, execute: Executor, group_size: int
    ) -> None:
        """Of a run, only its predictions are kept. Its worker never sees the test rows."""
        requests = [RunRequest(c.run, c.trial.config, resources.assign_device(c.study.experiment)) for c in due]
        choices = dict(zip(map(id, requests), due, strict=True))
        for done, (request, result) in enumerate(execute_runs(requests, dataset.training, execute, group_size), 1):
            choice = choices[id(request)]
            if result.error:
                raise MmtRayError(f"The winner of {choice.study.name!r} failed on a fresh seed. {result.error}")
            predictions = from_files(result.model.__getitem__).predict(dataset.test.arrivals)
            choice.study.files.write_predictions("test", choice.run.name, predictions)
            result.write_predictions(choice.study.files, choice.run)
            patiently(partial(self._store.add_run, choice.study, choice.run, result.epochs))
            del self.due[choice.study.id, choice.run]
            if done * PROGRESS_LINES % len(due) < PROGRESS_LINES:
                log.info("Fresh runs: %d of %d done", done, len(due))

    def predictions(self, study: Study) -> Floats:
        """(seed, test instance, step, output), up to the first seed that has a run due."""

        def trained(runs: Sequence[Choice]) -> bool:
            return all((choice.study.id, choice.run) not in self.due for choice in runs)

        return np.array([_blended(runs) for runs in itertools.takewhile(trained, self._runs[study.name])])


def _blended(runs: Sequence[Choice]) -> Floats:
    each = [choice.study.files.read_predictions("test", choice.run.name) for choice in runs]
    return blended(each, np.array([choice.weights or [1.0] for choice in runs]))


def _refuse_unlike(studies: Sequence[Study], statuses: Sequence[Status]) -> None:
    def terms(study: Study, status: Status) -> dict[str, object]:
        data = study.experiment.data.model_dump(exclude={"table", "labels", "store"})
        reward = study.experiment.reward.model_dump() | {"metric": status.metric}
        return (
            {"the data itself": study.fingerprint}
            | {f"data.{key}": value for key, value in data.items()}
            | {f"reward.{key}": value for key, value in reward.items()}
        )

    first = terms(studies[0], statuses[0])
    for study, status in zip(studies, statuses, strict=True):
        if status.state != "finished":
            raise InputError(
                f"{study.name!r} is {status.state}, and has no winner yet. See: mmt-ray status {study.name}"
            )
        if unlike := [key for key, value in terms(study, status).items() if value != first[key]]:
            raise InputError(
                f"{study.name!r} differs from {studies[0].name!r} in {some(unlike)}, so their rewards cannot be "
                "compared. Search again with the same data, split and reward."
            )
