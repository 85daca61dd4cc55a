"""From Tune's events to the store: a group's results are written, and then the files that they outdate are removed."""

import contextlib
from collections.abc import Sequence
from typing import Any

from ray.tune import Callback
from ray.tune.experiment import Trial

from mmt_ray.search.brackets import Brackets
from mmt_ray.search.searcher import StudySearcher
from mmt_ray.store.artifacts import RETAINED_MODEL_COUNT
from mmt_ray.store.lease import Lease
from mmt_ray.store.records import Result, TrialState

FIRST_FAILURES = 3


class Recorder(Callback):
    """Runs after the scheduler has entered an event in the brackets."""

    def __init__(self, lease: Lease, brackets: Brackets, searcher: StudySearcher) -> None:
        self._lease, self._files, self._brackets, self._searcher = lease, lease.study.files, brackets, searcher
        self._stored_count = len(searcher.suggestions)
        self._models: list[int] = []
        self.error: Exception | None = None
        """What stopped a write. Tune would hide it in its own error, or blame the trial."""
        self._prune_files(brackets.take_changes())

    @property
    def initial_error(self) -> str | None:
        """The first trial's error, if the first trials have all failed and no epoch was trained."""
        errors = [trial.error for trial in self._brackets.trials[:FIRST_FAILURES]]
        return errors[0] if all(errors) and not self._brackets.spent else None

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._record_event([])

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        self._record_event(result.get("epochs", []))

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._record_event([])

    def _record_event(self, epochs: Sequence[Result]) -> None:
        if self.error is None:
            try:
                self._write_event(epochs)
            except Exception as error:
                self.error = error

    def _write_event(self, epochs: Sequence[Result]) -> None:
        suggestions, changes = self._searcher.suggestions, self._brackets.take_changes()
        if len(suggestions) > self._stored_count:
            self._lease.add_trials(dict(list(suggestions.items())[self._stored_count :]))
            self._stored_count = len(suggestions)
        errors = {number: error for number in changes if (error := self._brackets.trials[number].error)}
        if epochs or changes:
            self._lease.add_results(epochs, errors, changes)
        for result in epochs:
            if result.epoch == epochs[0].epoch:  # only the epoch before the group's first has a checkpoint
                self._remove_checkpoint(result.trial, result.length, result.epoch - 1)
        self._prune_files(changes)

    def _prune_files(self, changes: dict[int, TrialState]) -> None:
        trials, top = self._brackets.trials, self._brackets.ladder.top
        for number, state in changes.items():
            if state in ("stopped", "failed"):
                self._remove_checkpoint(number, trials[number].length, trials[number].epoch)
            elif state == "complete":
                self._models.append(number)
        self._models.sort(key=lambda number: (-trials[number].rewards[top], number))
        while len(self._models) > RETAINED_MODEL_COUNT:
            with contextlib.suppress(OSError):
                self._files.folder.remove_tree(self._files.model(self._models.pop()))

    def _remove_checkpoint(self, number: int, length: int, epoch: int) -> None:
        if 0 < epoch < length:
            with contextlib.suppress(OSError):  # a finished study removes what is left
                self._files.folder.remove(self._files.checkpoint(number, length, epoch))
