"""What one worker asks of the cluster, and how many such workers the cluster can hold. Pure arithmetic."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mmt_ray.errors import InputError
from mmt_ray.experiment import Experiment
from mmt_ray.experiment.loading import off_cards
from mmt_ray.experiment.models import family_of

Node = Mapping[str, float]
"""A node's resources, by Ray's names."""

CONTEXT_BYTES = 600 * 2**20
"""What a process holds on a GPU besides its tensors."""
HEADROOM = 1.25
MAX_WORKERS_PER_GPU = 8
MAX_GROUPS_PER_GPU = 4
"""One group saturates a GPU. The others use it while that one scores its runs or saves its checkpoints."""
MAX_ATTEMPTS = 5
"""How often in a row a run may lose its worker, with no epoch between."""


@dataclass(frozen=True)
class GpuMemoryUsage:
    """The peak of a worker that trained `run_count` runs as a batch, and the size of the cluster's smallest GPU."""

    run_count: int
    peak_bytes: int
    total_bytes: int


@dataclass(frozen=True)
class TrialResources:
    cpu: float
    gpu: float
    max_group_size: int = 1

    def slots(self, nodes: Sequence[Node]) -> int:
        """A trial lies on one node, and on one card."""
        return sum(map(self._slots_on, nodes))

    def _slots_on(self, node: Node) -> int:
        limits = [math.floor(node.get("CPU", 0) / self.cpu + 1e-9)] if self.cpu else []
        if self.gpu:
            limits.append(int(node.get("GPU", 0)) * math.floor(1 / self.gpu + 1e-9))
        return min(limits)

    def assign_device(self, experiment: Experiment) -> Experiment:
        return experiment if self.gpu else off_cards(experiment)


def resolve_trial_resources(experiment: Experiment, nodes: Sequence[Node]) -> TrialResources:
    """As the experiment says, or else a whole card where there are cards. Refuses what no node can meet."""
    asked, device = experiment.resources, experiment.train.device
    use_cards = device == "cuda" or (device == "auto" and any(node.get("GPU") for node in nodes))
    request = TrialResources(
        cpu=experiment.train.threads if asked.cpu is None else asked.cpu,
        gpu=float(use_cards) if asked.gpu is None else asked.gpu,
    )
    if not family_of(experiment.model.name).network:
        request = TrialResources(request.cpu or experiment.train.threads, 0)
    if not (request.cpu or request.gpu):
        raise InputError("A trial asks for no CPU and no GPU, so nothing limits the trials. Raise resources.cpu.")
    if not request.slots(nodes):
        sizes = sorted({(node.get("CPU", 0), node.get("GPU", 0)) for node in nodes}, reverse=True)
        have = "; ".join(f"{cpu:g} CPU and {gpu:g} GPU" for cpu, gpu in sizes[:5])
        raise InputError(
            f"A trial asks for {request.cpu:g} CPU and {request.gpu:g} GPU, and no node has that (they have {have}). "
            "Change resources, train.threads or train.device, or add a node."
        )
    return request


def pack_gpus(
    resources: TrialResources, usage: GpuMemoryUsage, nodes: Sequence[Node], concurrency: int | None
) -> TrialResources:
    """Return the group size that fits the smallest GPU, and the GPU fraction that fits the most such workers on it.

    Ray fills one GPU before the next, so there are never more than the CPUs or `concurrency` can supply to every GPU.
    """
    run_bytes = max(1.0, usage.peak_bytes * HEADROOM / usage.run_count)
    group_size = max(1, min(usage.run_count, int((usage.total_bytes - CONTEXT_BYTES) / run_bytes)))
    hosts = [node for node in nodes if resources.slots([node])]
    limits = [
        MAX_GROUPS_PER_GPU if group_size > 1 else MAX_WORKERS_PER_GPU,
        int(usage.total_bytes / (group_size * run_bytes + CONTEXT_BYTES)),
    ]
    if resources.cpu:
        limits += [int(node["CPU"] / resources.cpu / node["GPU"]) for node in hosts]
    if concurrency:
        limits.append(math.ceil(concurrency / sum(node["GPU"] for node in hosts)))
    fraction = math.floor(10_000 / max(1, min(limits))) / 10_000  # Ray counts in ten-thousandths
    return TrialResources(resources.cpu, fraction, group_size)
