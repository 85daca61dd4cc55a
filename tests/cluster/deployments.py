"""The files in cluster/, and the Ray nodes that each would start."""

import shlex
from dataclasses import dataclass
from pathlib import Path

import yaml
from ray.scripts.scripts import start

ROOT = Path(__file__).parents[2]
CLUSTER = ROOT / "cluster"
SECRETS = {"RAY_AUTH_TOKEN", "PGPASSWORD", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}

DOCKERFILE = (CLUSTER / "Dockerfile").read_text()
COMPOSE = yaml.safe_load((CLUSTER / "compose.yaml").read_text())
LAUNCHER = yaml.safe_load((CLUSTER / "launcher.yaml").read_text())
RAY_CLUSTER, NETWORK_POLICY = yaml.safe_load_all((CLUSTER / "kuberay.yaml").read_text())
GROUPS = dict(
    zip(
        ("head", "worker"),
        (RAY_CLUSTER["spec"]["headGroupSpec"], *RAY_CLUSTER["spec"]["workerGroupSpecs"]),
        strict=True,
    )
)


@dataclass
class Node:
    arguments: list[str]
    """Of `ray start`."""
    environment: dict

    @property
    def options(self):
        """The arguments as Ray's own parser reads them. Nothing is started."""
        return start.make_context("start", list(self.arguments)).params


def _compose_node(role):
    service = COMPOSE["services"][role]
    return Node(shlex.split(service["command"].removeprefix("ray start")), service["environment"])


def _launcher_node(role):
    before, _, after = LAUNCHER[f"{role}_start_ray_commands"][-1].rpartition("&&")[2].partition("ray start")
    environment = {"RAY_AUTH_MODE": LAUNCHER["auth_mode"]} | dict(word.split("=", 1) for word in shlex.split(before))
    return Node(shlex.split(after), environment)


def _kuberay_node(role):
    [container] = GROUPS[role]["template"]["spec"]["containers"]
    arguments = [f"--{name}={value}" for name, value in GROUPS[role]["rayStartParams"].items()]
    return Node(arguments, {entry["name"]: entry.get("value", entry.get("valueFrom")) for entry in container["env"]})


NODES = {
    f"{route} {role}": read(role)
    for route, read in (("compose", _compose_node), ("launcher", _launcher_node), ("kuberay", _kuberay_node))
    for role in ("head", "worker")
}
