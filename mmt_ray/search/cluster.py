"""Asking the cluster that we are connected to about its nodes and cards."""

import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mmt_ray.errors import InputError, MmtRayError
from mmt_ray.files import Folder
from mmt_ray.search.resources import Node, TrialResources

NODE_SECONDS = 120
NO_NODE_SECONDS = 300
RECOUNT_SECONDS = 1.0
WAITING_SECONDS = 60
WAITING_MESSAGE = "No trial has started yet. The study waits for other work on the cluster to free a slot."


def living_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def node_resources() -> list[Node]:
    return [node["Resources"] for node in living_nodes()]


def node_name(node: dict[str, Any]) -> str:
    return f"{node['NodeManagerHostname']} ({node['NodeID'][:8]})"


def run_on(node: dict[str, Any], function: Callable[..., Any], *args: Any, max_calls: int = 0) -> Any:
    """Start a function on one node. It asks for no CPU or card, so a busy node runs it, and it sees all cards."""
    there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
    return ray.remote(num_cpus=0, max_calls=max_calls)(function).options(scheduling_strategy=there).remote(*args)


class Slots:
    """How many workers may run at once, as nodes come and go."""

    def __init__(self, request: TrialResources, cap: int | None) -> None:
        self._request, self._cap = request, cap
        self._count, self._counted = 0, -RECOUNT_SECONDS
        self._none_since: float | None = None

    def __call__(self) -> int:
        if (now := time.monotonic()) - self._counted >= RECOUNT_SECONDS:
            self._count, self._counted = self._request.slots(node_resources()), now
            self._none_since = None if self._count else self._none_since or now
        return max(1, min(self._count, self._cap or self._count))  # with no trial at all, Tune would stop listening

    @property
    def error(self) -> MmtRayError | None:
        if self._none_since and time.monotonic() - self._none_since > NO_NODE_SECONDS:
            return MmtRayError(
                f"No node could run a trial for {NO_NODE_SECONDS} seconds. Add one, and resume the study."
            )
        return None


def share_fault(folder: Folder, marker: str) -> str | None:
    """Run on a node: what keeps it from reading the driver's marker and writing beside it."""
    try:
        folder.write(marker, folder.read(marker))
    except OSError as error:
        return "it does not see the driver's files" if isinstance(error, FileNotFoundError) else str(error)
    return None


def share_faults(folder: Folder, nodes: Sequence[dict[str, Any]]) -> list[str | None]:
    """For each node, why it cannot use the folder. A node that leaves meanwhile has no fault."""
    marker = f"marker-{uuid.uuid4().hex}"
    try:
        folder.write(marker, b"mmt-ray")
    except OSError as error:
        raise InputError(f"Cannot write to {folder.location}: {error}. Check --artifacts and the keys.") from error

    def fault(answer: Any) -> str | None:
        try:
            found: str | None = ray.get(answer, timeout=NODE_SECONDS)
        except (
            ray.exceptions.RayTaskError,
            ray.exceptions.RuntimeEnvSetupError,
            ray.exceptions.GetTimeoutError,
        ) as error:
            return str(error).strip().splitlines()[-1]
        except ray.exceptions.RayError:
            return None
        return found

    try:
        return [fault(answer) for answer in [run_on(node, share_fault, folder, marker) for node in nodes]]
    finally:
        folder.remove(marker)


def require_shared(folder: Folder, request: TrialResources) -> None:
    """Refuse a place for checkpoints that some node, of those that could run a trial, does not share."""
    here = ray.get_runtime_context().get_node_id()
    nodes = [node for node in living_nodes() if request.slots([node["Resources"]]) and node["NodeID"] != here]
    for node, fault in zip(nodes, share_faults(folder, nodes), strict=True):
        if fault:
            raise InputError(
                f"The node {node_name(node)} cannot use {folder.location}: {fault}. "
                "Give --artifacts a folder that all nodes share, or an s3:// URL that all have keys for."
            )
