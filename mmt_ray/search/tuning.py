"""One run of Ray Tune, which takes a study from what the store holds towards its end."""

import os
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest import mock

from ray import tune

from mmt_ray import dotted
from mmt_ray.errors import NothingTrained
from mmt_ray.experiment.models import family_of
from mmt_ray.search.brackets import Brackets
from mmt_ray.search.callbacks import TrialCallbacks
from mmt_ray.search.cluster import Slots
from mmt_ray.search.deadline import TimeLimit
from mmt_ray.search.groups import GroupPlanner
from mmt_ray.search.plan import Plan, trainable_of
from mmt_ray.search.recorder import Recorder
from mmt_ray.search.resources import TrialResources
from mmt_ray.search.scheduler import BohbScheduler
from mmt_ray.search.searcher import make_searcher
from mmt_ray.store.lease import Lease
from mmt_ray.store.records import Trial

TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune's own would return as if all were well
    "RAY_AIR_NEW_OUTPUT": "0",  # the newer reporter prints even at verbose=0
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),  # the store is the record
    "TUNE_MAX_PENDING_TRIALS_PG": str(10**6),  # the scheduler admits only what fits
    "TUNE_FORCE_TRIAL_CLEANUP_S": "5",
    "TUNE_RESULT_BUFFER_LENGTH": "1",
}


class _Halt(tune.Stopper):
    def __init__(self, due: Callable[[], bool]) -> None:
        self._due = due

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._due()

    def __reduce__(self) -> tuple[Any, ...]:
        """Tune pickles its stopper into snapshots, which nothing reads."""
        return _Halt, (bool,)


class _PreloadCallback(tune.Callback):
    """Imports the model's libraries, which the final scores need, in the background as soon as a core is idle."""

    def __init__(self, name: str, has_idle_core: Callable[[], bool], pool: ThreadPoolExecutor) -> None:
        self._name: str | None = name
        self._has_idle_core, self._pool = has_idle_core, pool

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if self._name and trials and self._has_idle_core():
            self._pool.submit(dotted.load, self._name)
            self._name = None


def run_tune(
    plan: Plan,
    lease: Lease,
    brackets: Brackets,
    stored: Sequence[Trial],
    resources: TrialResources,
    group_size: int,
    monitor: tune.Callback,
    callbacks: Sequence[tune.Callback],
    logs: str | None,
) -> None:
    """Return when the brackets are finished or a stop is requested."""
    settings = plan.experiment.search
    slots = Slots(resources, settings.concurrency)
    suggestions = {trial.trial: (trial.config, trial.origin) for trial in stored}
    time_limit = TimeLimit(brackets, max(suggestions, default=0), settings.minutes) if settings.minutes else None
    planner = GroupPlanner(brackets, group_size, time_limit)
    scheduler = BohbScheduler(planner, slots)
    searcher = make_searcher(
        settings.searcher, plan.space, settings.seed, brackets, scheduler.get_next_group, suggestions
    )
    recorder = Recorder(lease, brackets, searcher)

    def get_error() -> Exception | None:
        if recorder.initial_error:
            return NothingTrained(f"The first trials all failed. {recorder.initial_error}")
        return recorder.error or scheduler.error or slots.error

    trainable = tune.with_parameters(
        kind := trainable_of(plan.experiment),
        experiment=resources.assign_device(plan.experiment),
        data=plan.dataset.training,
        files=lease.study.files,
        name=lease.study.name,
    )
    trainable.__qualname__ = kind.__name__  # the dashboard's name for the actors' class
    user_callbacks = [TrialCallbacks(callbacks, brackets)] if callbacks else []
    core_count, trainer_name = len(os.sched_getaffinity(0)), family_of(plan.experiment.model.name).trainer
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.dict(os.environ, TUNE_ENVIRONMENT),
        ThreadPoolExecutor(1) as pool,
    ):
        preload = _PreloadCallback(trainer_name, lambda: slots() < core_count or planner.is_draining(core_count), pool)
        tune.run(
            trainable,
            name=lease.study.name,
            search_alg=searcher,
            scheduler=scheduler,
            num_samples=-1,
            resources_per_trial={"cpu": resources.cpu, "gpu": resources.gpu},
            reuse_actors=True,
            stop=_Halt(lambda: lease.stop_requested.is_set() or get_error() is not None),
            callbacks=[recorder, monitor, *user_callbacks, preload],
            trial_name_creator=lambda trial: f"group-{trial.config['trial']}",
            trial_dirname_creator=lambda trial: f"group-{trial.config['trial']}-{trial.trial_id}",
            storage_path=logs or scratch,
            raise_on_failed_trial=False,
            verbose=0,
        )
    if error := get_error():
        raise error
