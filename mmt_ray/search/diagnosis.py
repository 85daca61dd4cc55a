"""Checks of a cluster, each run on the node that it is about."""

import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray

from mmt_ray.errors import MmtRayError
from mmt_ray.experiment import load_experiment
from mmt_ray.files import Folder
from mmt_ray.search import cluster
from mmt_ray.search.findings import Finding
from mmt_ray.store.store import Store, library_versions


def diagnose(store: str | None, folder: Folder | None, smoke: Path | None) -> list[Finding]:
    """`store` is a URL without its password, and `smoke` an experiment file to train on."""
    nodes = cluster.living_nodes()
    findings = []
    faults = cluster.share_faults(folder, nodes) if folder else [None] * len(nodes)
    for node, fault in zip(nodes, faults, strict=True):
        name, resources = cluster.node_name(node), node["Resources"]
        cards = int(resources.get("GPU", 0))
        findings.append(Finding(name, "node", True, f"{resources.get('CPU', 0):g} CPU, {cards} GPU"))
        findings.append(_ask(node, "versions", _compare_versions, _versions()))
        if cards:
            findings.append(_ask(node, "cards", _list_cards, cards))
        if store:
            findings.append(_ask(node, "store", _open_store, store))
        if folder:
            findings.append(Finding(name, "storage", fault is None, fault or folder.location))
        if smoke:
            from mmt_ray.data.dataset import load_dataset

            experiment = load_experiment(smoke)
            data = ray.put(load_dataset(experiment.data).training)
            findings += [_ask(node, "smoke", _train, experiment, data, card) for card in range(cards) or [None]]
    return findings


def _ask(node: dict[str, Any], check: str, function: Callable[..., str], *args: Any) -> Finding:
    max_calls = int(function in (_list_cards, _train))  # a process that has initialized CUDA is not reused
    try:
        answer = ray.get(cluster.run_on(node, function, *args, max_calls=max_calls), timeout=cluster.NODE_SECONDS)
    except ray.exceptions.RayError as error:
        return Finding(
            cluster.node_name(node), check, False, str(getattr(error, "cause", error)).strip().splitlines()[-1]
        )
    return Finding(cluster.node_name(node), check, True, answer)


def _versions() -> dict[str, str]:
    """Without build tags, so that a head with torch for CPUs matches workers with torch for CUDA."""
    versions = {"python": ".".join(platform.python_version_tuple()[:2]), **library_versions()}
    return {name: version.partition("+")[0] for name, version in versions.items()}


def _compare_versions(expected: dict[str, str]) -> str:
    found = _versions()
    if differences := [
        f"{name} {found[name]}, not {expected[name]}" for name in expected if found[name] != expected[name]
    ]:
        raise MmtRayError(f"unlike the driver: {'; '.join(differences)}")
    return ", ".join(f"{name} {found[name]}" for name in ("python", "torch", "ray"))


def _list_cards(promised: int) -> str:
    import torch

    from mmt_ray.training.device import choose_precision
    from mmt_ray.training.gpu_driver import find_driver_error

    if error := find_driver_error():
        raise MmtRayError(error)
    if (seen := torch.cuda.device_count()) < promised:
        raise MmtRayError(f"Ray counts {promised} GPU, but torch sees {seen}. Check the driver and torch's CUDA build")
    cards = [
        (torch.cuda.get_device_properties(i), choose_precision("auto", torch.device("cuda", i))) for i in range(seen)
    ]
    return "; ".join(f"{card.name}, {card.total_memory / 2**30:.0f} GiB, {dtype}" for card, dtype in cards)


def _open_store(location: str) -> str:
    with Store(location) as store:
        return store.location


def _train(experiment: Any, data: Any, card: int | None) -> str:
    import torch

    from mmt_ray.experiment import with_settings
    from mmt_ray.training.probe import train_briefly

    experiment = with_settings(experiment, {"train.device": "cpu" if card is None else "cuda"})
    with torch.cuda.device(card if card is not None and torch.cuda.is_available() else -1):
        trainer = train_briefly(experiment, data)
    return f"trained on {'the CPU' if card is None else f'card {card}'} in {trainer.dtype}"
