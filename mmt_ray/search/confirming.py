"""The end of a search: its finalists and the untuned default, trained again on fresh seeds."""

import logging

from mmt_ray.analysis.confirmation import FINALISTS, confirm
from mmt_ray.data.dataset import TrainingData
from mmt_ray.errors import some
from mmt_ray.experiment import Experiment
from mmt_ray.search.replicates import Executor, RunRequest, execute_runs, get_replicate_seeds
from mmt_ray.store.lease import Lease, patiently
from mmt_ray.store.records import Choice, Confirmation, Finalist, Run, Trial

log = logging.getLogger(__name__)


class Finals:
    """Of a study that has trained some trial in full. What it knows is in the store, so it can go on at any point."""

    def __init__(self, lease: Lease) -> None:
        self._lease, self._study, store = lease, lease.study, lease.store
        self._leaders = patiently(lambda: store.leaders(self._study, FINALISTS + 1))
        default = patiently(lambda: store.trials(self._study.id))[0]
        rivals = [choice.trial for choice in self._leaders if choice.trial.trial != default.trial]
        self._trials = {trial.trial: trial for trial in (default, *rivals[:FINALISTS])}
        self._seeds = get_replicate_seeds(self._study.experiment, "confirm", self._study.experiment.search.confirm)
        self._rewards = patiently(lambda: store.fresh_runs(self._study))
        self.due = [run for trial in self._trials.values() for run in self._runs(trial) if run not in self._rewards]

    def _runs(self, trial: Trial) -> list[Run]:
        return [Run(trial.trial, "confirm", seed) for seed in self._seeds]

    def train(self, experiment: Experiment, data: TrainingData, execute: Executor, group_size: int) -> None:
        log.info("Confirming trials %s on fresh seeds: %d trainings.", some(self._trials), len(self.due))
        requests = [RunRequest(run, self._trials[run.trial].config, experiment) for run in self.due]
        for request, result in execute_runs(requests, data, execute, group_size):
            run = request.run
            self._study.files.write_model(run.name, result.model, result.is_batched)
            result.write_predictions(self._study.files, run)
            self._lease.add_run(run, result.epochs, result.error)
            self._rewards[run] = None if result.error else result.epochs[-1].val_reward
            if result.error:
                log.warning("Trial %d failed on a fresh seed, which counts against it: %s", run.trial, result.error)

    def decide(self) -> tuple[Choice, Confirmation | None]:
        """The winner's best fresh run, or without such runs the best trial. Only each finalist's best model stays."""
        sound = {run: reward for run, reward in self._rewards.items() if reward is not None and run.role == "confirm"}
        if not sound:
            return self._leaders[0], None
        finalists = []
        best: dict[int, Run] = {}
        for number, trial in self._trials.items():
            searched = trial.val_reward if trial.state == "complete" else None
            finalists.append(Finalist(number, searched, [sound.get(run, 0.0) for run in self._runs(trial)]))
            ranked = sorted((run for run in self._runs(trial) if run in sound), key=lambda run: -sound[run])
            if ranked:
                best[number] = ranked[0]
            for run in ranked[1:]:
                self._study.files.folder.remove_tree(self._study.files.model(run.name))
        confirmation = confirm(finalists)
        if (number := confirmation.trial) not in best:
            return self._leaders[0], None
        return Choice(self._study, self._trials[number], best[number]), confirmation
