"""An `auto` study: child studies of several models, one after another, and then a blend of their best runs."""

import logging
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from mmt_ray.errors import NothingTrained
from mmt_ray.experiment import Experiment, with_settings
from mmt_ray.search import portfolio
from mmt_ray.search.connection import Connection
from mmt_ray.search.driver import drive, final_scores
from mmt_ray.search.plan import Plan, brackets_for
from mmt_ray.search.searcher import BEST
from mmt_ray.store.artifacts import BLEND, RETAINED_MODEL_COUNT
from mmt_ray.store.lease import Lease, patiently
from mmt_ray.store.records import Choice, Member, Study
from mmt_ray.training.blend import Blend
from mmt_ray.training.blend_weights import choose_weights, contributions
from mmt_ray.training.model_files import from_files, to_files

log = logging.getLogger(__name__)


def drive_auto(plan: Plan, lease: Lease, connection: Connection) -> None:
    """The lease must be held. A child that is finished is left as it is, so this resumes too."""
    store, settings, started = lease.store, plan.experiment.search, time.monotonic()
    children = portfolio.children(plan.experiment, plan.dataset.training)
    names = [f"{lease.study.name}.{child.name}" for child in children]
    had = {own.name: own.experiment.search.budget for own in patiently(lambda: store.children(lease.study))}
    budgets = divide(settings.budget, [child.share for child in children], [had.get(name, 0) for name in names])
    faults: list[NothingTrained] = []
    for index, (child, budget) in enumerate(zip(children, budgets, strict=True)):
        minutes = None
        if settings.minutes:
            left = settings.minutes - (time.monotonic() - started) / 60
            minutes = max(left * child.share / sum(later.share for later in children[index:]), 1e-3)
            budget *= left > 0 or index == len(faults)
        if budget:
            try:
                _search(names[index], _experiment(plan, child, budget, minutes), connection)
            except NothingTrained as error:
                faults.append(error)
                log.warning("The blend does without %s. %s", child.name, error)
    found = patiently(
        lambda: [run for own in store.children(lease.study) for run in store.leaders(own, RETAINED_MODEL_COUNT)]
    )
    if not found:
        raise faults[0]
    if settings.minutes:
        spent = sum(own.experiment.search.budget for own in patiently(lambda: store.children(lease.study)))
        lease.revise(with_settings(lease.study.experiment, {"search.budget": min(spent, settings.budget)}), [])
    _blend(found, plan, lease, connection)


def divide(budget: int, shares: Sequence[float], had: Sequence[int]) -> list[int]:
    """Whole trainings that sum to the budget, from what each `had` before. Each gets one before any gets a second."""
    counts = list(had)
    for _ in range(budget - sum(counts)):
        neediest = max(range(len(shares)), key=lambda index: shares[index] / (counts[index] + 0.5))
        counts[counts.index(0) if 0 in counts else neediest] += 1
    return counts


def _experiment(plan: Plan, child: portfolio.Child, budget: int, minutes: float | None) -> Experiment:
    """The blend chooses among a child's runs, so the child confirms none."""
    search = {"search.budget": budget, "search.minutes": minutes, "search.confirm": 0, "search.searcher": BEST}
    experiment = with_settings(plan.experiment, {"method": "mwo"} | child.settings | search)
    if experiment.model.name != plan.experiment.model.name:  # for which these were written
        return with_settings(experiment, {"search.space": {}, "search.trainable": None})
    return experiment if experiment.method == "mwo" else with_settings(experiment, {"search.trainable": None})


def _search(name: str, wanted: Experiment, connection: Connection) -> None:
    """Run one child to its end. One that exists keeps its settings, but for the budget, the time and the table."""
    store, parent = connection.lease.store, connection.lease.study
    existing = [study for study in patiently(lambda: store.children(parent)) if study.name == name]
    study = existing[0] if existing else _create(name, wanted, connection)
    finished = patiently(lambda: store.status(name)).state == "finished"
    changes: dict[str, Any] = {"data": wanted.data}
    if not (finished and wanted.search.minutes):  # or else it has had its time
        changes |= {"search.budget": wanted.search.budget, "search.minutes": wanted.search.minutes}
    if (experiment := with_settings(study.experiment, changes)) == study.experiment and finished:
        return
    if experiment.search.budget > study.experiment.search.budget:
        connection.open()  # first, so that a cluster that is unfit leaves the child as it is
    lease = Lease(store, study, connection.lease.stop_requested)
    with lease.held():
        lease.revise(experiment, brackets_for(experiment, study.brackets))
        lease.launch(parent.address, None)
        drive(Plan.of(experiment, connection.dataset), lease, connection)


def _create(name: str, experiment: Experiment, connection: Connection) -> Study:
    connection.open()  # first, so that a cluster that is unfit leaves no child behind
    store, parent = connection.lease.store, connection.lease.study
    return store.create(name, experiment, brackets_for(experiment), parent.fingerprint, parent=parent)


def _blend(runs: Sequence[Choice], plan: Plan, lease: Lease, connection: Connection) -> None:
    val = plan.dataset.training.val
    predictions = [choice.study.files.read_predictions("val", choice.run.name) for choice in runs]
    weights = choose_weights(predictions, plan.reward, val)
    used = [index for index in range(len(runs)) if weights[index].any()]
    gains = contributions([predictions[index] for index in used], weights[used], plan.reward, val)
    winner = [replace(runs[index], weights=weights[index].tolist()) for index in used]
    predictors = [from_files(choice.study.files.read_model(choice.run.name).__getitem__) for choice in winner]
    model = to_files(Blend(predictors, weights[used]))
    lease.study.files.write_model(BLEND, model)
    members = [
        Member(
            c.study.name, c.trial.trial, c.study.experiment.model.name, c.weights or [], c.trial.val_reward or 0, gain
        )
        for c, gain in zip(winner, gains, strict=True)
    ]
    single = max(runs, key=lambda choice: choice.trial.val_reward or 0)
    outcome = {"members": [*map(asdict, members)], "best_single": single.study.name}
    lease.finish(winner, final_scores(model, plan.reward, connection.conclude()) | outcome)
