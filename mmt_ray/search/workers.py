"""Sizes the workers of a connected cluster: the fraction of a GPU that each takes, and the runs that it batches."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import ray

from mmt_ray.data.dataset import TrainingData
from mmt_ray.errors import InputError
from mmt_ray.experiment import Experiment
from mmt_ray.search import cluster
from mmt_ray.search.groups import balance_group_size
from mmt_ray.search.plan import supports_groups
from mmt_ray.search.resources import GpuMemoryUsage, TrialResources, pack_gpus
from mmt_ray.training.gpu_driver import find_driver_error, get_gpu_memory_sizes
from mmt_ray.training.grouping import estimate_group_size

MIN_CPU_GROUP_SIZE = 4
"""Below this, `vmap` costs a CPU more than batching saves."""

log = logging.getLogger(__name__)


def _measure_gpu_memory(experiment: Experiment, data: TrainingData, run_count: int) -> tuple[int, int] | None:
    from mmt_ray.training.probe import measure_gpu_memory

    return measure_gpu_memory(experiment, data, run_count)


def require_usable_gpus(resources: TrialResources, check: Callable[[], None] = lambda: None) -> None:
    """Reject a node on which Ray would assign GPUs that torch cannot use. `check` raises when waiting should stop."""
    nodes = _get_gpu_nodes(resources)
    for node, error in zip(nodes, _get_results(_run_on_each(nodes, find_driver_error), resources, check), strict=True):
        if error:
            raise InputError(f"The node {cluster.node_name(node)} cannot train on its GPUs. {error}")


def size_workers(
    experiment: Experiment,
    data: TrainingData,
    resources: TrialResources,
    max_run_count: int,
    check: Callable[[], None] = lambda: None,
) -> TrialResources:
    """Return `resources` with the GPU fraction and `max_group_size` that suit the model of `experiment`.

    No group will have more than `max_run_count` runs.
    """
    size = experiment.resources.trials_per_worker
    if size is None and not experiment.search.trainable:
        size = estimate_group_size(experiment, data, on_gpu=bool(resources.gpu))
    resources = replace(
        resources, max_group_size=min(size, max_run_count) if size and supports_groups(experiment) else 1
    )
    if not resources.gpu or experiment.resources.gpu is not None or experiment.search.trainable:
        return resources
    task: Any = ray.remote(num_cpus=0, num_gpus=1, max_calls=1)(_measure_gpu_memory)
    probe_ref = task.remote(experiment, ray.put(data), resources.max_group_size)
    size_refs = _run_on_each(_get_gpu_nodes(resources), get_gpu_memory_sizes)
    measurement, *sizes_by_node = _get_results([probe_ref, *size_refs], resources, check)
    if measurement and (memory_sizes := [size for sizes in sizes_by_node for size in sizes or []]):
        run_count, peak_bytes = measurement
        usage = GpuMemoryUsage(run_count, peak_bytes, min(memory_sizes))
        return pack_gpus(resources, usage, cluster.node_resources(), experiment.search.concurrency)
    log.info("A worker's GPU memory could not be measured, so each takes a whole GPU. resources.gpu overrides.")
    return resources


def choose_group_size(experiment: Experiment, resources: TrialResources, run_count: int, min_rounds: int = 1) -> int:
    """Return the size that spreads `run_count` runs over all workers, by default in at least `min_rounds` rounds."""
    worker_count = cluster.Slots(resources, experiment.search.concurrency)()
    if experiment.resources.trials_per_worker:
        return min(resources.max_group_size, balance_group_size(run_count, run_count, worker_count))
    size = balance_group_size(resources.max_group_size, run_count, worker_count, min_rounds)
    return size if resources.gpu or size >= MIN_CPU_GROUP_SIZE else 1


def _get_gpu_nodes(resources: TrialResources) -> list[dict[str, Any]]:
    return [node for node in cluster.living_nodes() if resources.gpu and resources.slots([node["Resources"]])]


def _run_on_each(nodes: Sequence[dict[str, Any]], function: Callable[[], Any]) -> list[Any]:
    """Each process exits after its task: it has initialized CUDA, so it could not take another GPU later."""
    return [cluster.run_on(node, function, max_calls=1) for node in nodes]


def _get_results(result_refs: Sequence[Any], resources: TrialResources, check: Callable[[], None]) -> list[Any]:
    """Wait for the tasks as a trial would, also while another study holds the GPUs. One that fails gives None."""
    slots, warning_time, pending = (
        cluster.Slots(resources, None),
        time.monotonic() + cluster.WAITING_SECONDS,
        result_refs,
    )
    try:
        while pending := ray.wait(list(pending), num_returns=len(pending), timeout=0.2)[1] if pending else []:
            check()
            slots()
            if error := slots.error:
                raise error
            if time.monotonic() > warning_time:
                warning_time = math.inf
                log.warning(cluster.WAITING_MESSAGE)
    finally:
        for result_ref in pending:
            ray.cancel(result_ref, force=True)
    return [_get_result(result_ref) for result_ref in result_refs]


def _get_result(result_ref: Any) -> Any:
    try:
        return ray.get(result_ref)
    except ray.exceptions.RayError:
        return None
