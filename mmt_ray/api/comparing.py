"""Comparing studies on fresh seeds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mmt_ray.api.arguments import Place, given
from mmt_ray.errors import InputError
from mmt_ray.experiment import load_experiment
from mmt_ray.search import runtime
from mmt_ray.search.jobs import Cluster
from mmt_ray.store.records import Choice, Comparison
from mmt_ray.store.store import Store

if TYPE_CHECKING:
    from mmt_ray.arrays import Floats
    from mmt_ray.data.dataset import Dataset
    from mmt_ray.search.comparing import Rematch

SEEDS, MOST_SEEDS = 5, 100


def compare(
    studies: Sequence[str], *, seeds: int = SEEDS, data: Place = None, store: Place = None, address: str | None = None
) -> list[Comparison]:
    """Train each study's winner on fresh seeds, and give its gain in test reward over the first study's.

    Stored runs are used again. New ones train where the first study ran, unless `address` names another cluster or
    `local`. `data` says where the table has moved to.
    """
    from mmt_ray.analysis import comparison
    from mmt_ray.data.dataset import survey_dataset
    from mmt_ray.search.comparing import Rematch
    from mmt_ray.training.reward import Reward

    runtime.check_address(address)
    if isinstance(studies, str) or len(studies) < 2 or len({*studies}) < len(studies):
        raise InputError("compare needs two or more different studies. The first is the one to beat.")
    if not 2 <= seeds <= MOST_SEEDS:
        raise InputError(f"--seeds should be from 2 to {MOST_SEEDS}, not {seeds}. One seed cannot show its own noise.")
    with Store(store) as opened:
        rematch = Rematch(opened, studies, seeds)
        first = rematch.studies[0]
        if runtime.is_jobs_address(address := address or (first.address if rematch.due else None)):
            options = ["--seeds", str(seeds), "--store", opened.location, *(["--data", str(data)] if data else [])]
            return [Comparison(**values) for values in Cluster(str(address)).ask(["compare", *studies, *options])]
        experiment = load_experiment(first.experiment, given(None, {"data.table": data}))
        dataset = survey_dataset(experiment.data, first.fingerprint)
        if rematch.due:
            _train(rematch, dataset, address)
        predictions = {study.name: rematch.predictions(study) for study in rematch.studies}
        found = comparison.compare(Reward(experiment.reward, dataset.training), dataset.test, predictions)
        for study, result in zip(rematch.studies, found, strict=True):
            opened.add_comparison(study, first, result)
        return found


def fresh_predictions(study: str, *, seeds: int | None = None, store: Place = None) -> Floats:
    """The test predictions of the runs that `compare` has trained, as (seed, instance, step, output)."""
    from mmt_ray.search.comparing import Rematch

    with Store(store) as opened:
        rematch = Rematch(opened, [study], seeds or MOST_SEEDS)
    if len(found := rematch.predictions(rematch.studies[0])) < (seeds or 1):
        raise InputError(f"{study!r} has no such runs yet. Run: mmt-ray compare OTHER {study}")
    return found


def _train(rematch: Rematch, dataset: Dataset, address: str | None) -> None:
    with runtime.session(address):
        from mmt_ray.search import cluster
        from mmt_ray.search.encoding import encode_media
        from mmt_ray.search.executor import RayExecutor
        from mmt_ray.search.resources import TrialResources, resolve_trial_resources
        from mmt_ray.search.workers import choose_group_size, require_usable_gpus, size_workers

        by_trial: dict[tuple[str, int], list[Choice]] = {}
        for choice in rematch.due.values():
            by_trial.setdefault((choice.study.id, choice.trial.trial), []).append(choice)
        by_resources: dict[TrialResources, list[Choice]] = {}
        prepared_resources = set()
        for choices in by_trial.values():
            experiment = choices[0].experiment
            resources = resolve_trial_resources(experiment, cluster.node_resources())
            if resources not in prepared_resources:  # the check starts a process on each GPU node
                require_usable_gpus(resources)
                dataset = encode_media(dataset, resources)
                prepared_resources.add(resources)
            resources = size_workers(experiment, dataset.training, resources, len(choices))
            by_resources.setdefault(resources, []).extend(choices)
        first = rematch.studies[0].experiment
        for resources, choices in by_resources.items():
            group_size = choose_group_size(choices[0].experiment, resources, len(choices))
            with RayExecutor(resources, max_workers=first.search.concurrency, return_lost=True) as execute:
                rematch.train(choices, dataset, resources, execute, group_size)
