"""Running a search to its end. A new study is only one whose store holds no results yet."""

import contextlib
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from mmt_ray import files
from mmt_ray.analysis.confirmation import FINALISTS
from mmt_ray.data.dataset import Dataset
from mmt_ray.errors import InputError, MmtRayError, NothingTrained
from mmt_ray.experiment import with_settings
from mmt_ray.search import runtime
from mmt_ray.search.brackets import Brackets, replay
from mmt_ray.search.confirming import Finals
from mmt_ray.search.connection import Connection
from mmt_ray.search.groups import MIN_SEARCH_ROUNDS
from mmt_ray.search.ladder import Ladder
from mmt_ray.search.plan import Plan
from mmt_ray.search.replicates import RunRequest, execute_runs
from mmt_ray.search.resources import TrialResources, resolve_trial_resources
from mmt_ray.store.artifacts import RETAINED_MODEL_COUNT
from mmt_ray.store.lease import Lease, patiently
from mmt_ray.store.records import Choice, Trial
from mmt_ray.training.evaluation import Evaluation, calibration
from mmt_ray.training.model_files import from_files
from mmt_ray.training.reward import Reward

log = logging.getLogger(__name__)


def drive(plan: Plan, lease: Lease, connection: Connection) -> None:
    """Train what is left to train, then score the winner and finish the study. The lease must be held."""
    brackets, stored = _rebuild(plan, lease)
    resources = None
    if not brackets.finished:
        resources = _prepare(plan, lease, connection)
        _search(replace(plan, dataset=connection.dataset), lease, connection, resources, brackets, stored)
    if not any(trial.state == "complete" for trial in brackets.trials):
        first = next(trial.error for trial in brackets.trials if trial.error)
        raise NothingTrained(f"No trial was trained in full. {first}")
    finals = Finals(lease)
    if finals.due:
        _confirm(finals, plan, connection, resources := resources or _prepare(plan, lease, connection))
    winner, confirmation = finals.decide()
    study_files = lease.study.files
    # An `auto` study blends any of its children's stored models.
    choices = (
        patiently(lambda: lease.store.leaders(lease.study, RETAINED_MODEL_COUNT)) if lease.study.parent_id else [winner]
    )
    if batched_runs := [choice for choice in choices if study_files.is_batched(choice.run.name)]:
        _retrain_alone(batched_runs, plan, connection, resources or _prepare(plan, lease, connection))
    study_files.folder.remove_tree(study_files.checkpoints)
    scores = final_scores(study_files.read_model(winner.run.name), plan.reward, connection.conclude())
    outcome = {"winner": asdict(winner.trial), "confirmation": confirmation and asdict(confirmation)}
    lease.finish([winner], scores | outcome)


def final_scores(model: Mapping[str, bytes], reward: Reward, dataset: Dataset) -> dict[str, Any]:
    """Score a stored model, as `export` will hand it out. Nothing before this has touched the test rows."""
    predictor, data = from_files(model.__getitem__), dataset.training
    val, test = (predictor.predict(split.arrivals) for split in (data.val, dataset.test))
    return asdict(Evaluation.of(val, test, reward, dataset)) | {"calibration": calibration(val, data.val, data.schema)}


def _rebuild(plan: Plan, lease: Lease) -> tuple[Brackets, list[Trial]]:
    store, study = lease.store, lease.study
    results = patiently(lambda: store.results(study.id))
    if not results:
        lease.forget_failures()
    stored = patiently(lambda: store.trials(study.id))
    brackets = Brackets(Ladder.of(plan.experiment), study.brackets)
    errors = {trial.trial: trial.error for trial in stored if trial.error is not None}
    replay(brackets, [(r.trial, r.length, r.epoch, r.val_reward) for r in results], errors)
    return brackets, stored


def _prepare(plan: Plan, lease: Lease, connection: Connection) -> TrialResources:
    """Have Ray ready, and find what one worker is to ask of it, for the largest model of the space."""
    connection.open()
    from mmt_ray.search import cluster
    from mmt_ray.search.workers import size_workers

    lease.study.files.folder.write(lease.study.files.marker, b"mmt-ray")
    resources, largest = resolve_trial_resources(plan.experiment, cluster.node_resources()), plan.experiment
    with contextlib.suppress(InputError):  # the largest values may not be valid together
        largest = with_settings(largest, plan.space.largest)
    trial_count = sum(count for _, count in lease.study.brackets)
    replicate_count = (1 + FINALISTS) * plan.experiment.search.confirm
    max_run_count = 1 if "model.name" in plan.space.names else max(trial_count, replicate_count)
    resources = size_workers(largest, connection.dataset.training, resources, max_run_count, connection.check)
    connection.check()
    return resources


def _search(
    plan: Plan, lease: Lease, connection: Connection, resources: TrialResources, brackets: Brackets, stored: list[Trial]
) -> None:
    from mmt_ray.search.monitor import Monitor
    from mmt_ray.search.tuning import run_tune
    from mmt_ray.search.workers import choose_group_size

    study, launch = lease.study, connection.launch
    monitor = Monitor(lambda: lease.store.status(connection.lease.study.name), launch.on_progress)
    logs = files.absolute(launch.logs) if launch.logs else None
    group_size = choose_group_size(plan.experiment, resources, len(brackets.trials), MIN_SEARCH_ROUNDS)
    if not plan.experiment.resources.trials_per_worker and group_size < 2 * plan.space.static_config_count:
        group_size = 1  # few configs would share their static keys, and suggesting them early only delays feedback
    if group_size > 1:
        log.info("Each worker trains up to %d trials as one batch.", group_size)
    run_tune(plan, lease, brackets, stored, resources, group_size, monitor, launch.callbacks, logs)
    if not brackets.finished:
        connection.check()
        raise MmtRayError(f"Ray Tune ended before the search did. Go on with: mmt-ray resume {study.name}")
    if brackets.plan != study.brackets:  # the time was up
        epochs = sum(brackets.ladder.cost(*bracket) for bracket in brackets.plan)
        spent = math.ceil(epochs / plan.experiment.train.epochs)
        lease.revise(with_settings(study.experiment, {"search.budget": spent}), brackets.plan)


def _confirm(finals: Finals, plan: Plan, connection: Connection, resources: TrialResources) -> None:
    from mmt_ray.search.executor import RayExecutor
    from mmt_ray.search.workers import choose_group_size

    group_size = choose_group_size(plan.experiment, resources, len(finals.due))
    with RayExecutor(resources, connection.check, plan.experiment.search.concurrency, return_lost=True) as execute:
        finals.train(resources.assign_device(plan.experiment), connection.dataset.training, execute, group_size)


def _retrain_alone(choices: Sequence[Choice], plan: Plan, connection: Connection, resources: TrialResources) -> None:
    """Replace models that trained in a group, whose sums round differently, by those that `train` reproduces."""
    from mmt_ray.search.executor import RayExecutor

    experiment, study_files = resources.assign_device(plan.experiment), choices[0].study.files
    requests = [RunRequest(choice.run, choice.trial.config, experiment) for choice in choices]
    with RayExecutor(resources, connection.check, experiment.search.concurrency, return_lost=True) as on_ray:
        # Beside an embedded Ray the driver has the same CPU, and a new worker takes longer to start than to train.
        needs_worker = resources.gpu or runtime.lasting_address() or experiment.search.trainable
        execute: Any = on_ray if needs_worker else map
        for request, result in execute_runs(requests, connection.dataset.training, execute, 1):
            if result.error:
                log.warning("Trial %d failed alone, so its batched model stays: %s", request.run.trial, result.error)
            else:
                result.write_predictions(study_files, request.run)
                study_files.replace_batched_model(request.run.name, result.model)
            connection.check()
