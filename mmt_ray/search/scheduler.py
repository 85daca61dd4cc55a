"""HyperBandForBOHB on groups of trials. `Brackets` holds its state, which a budget bounds and the store rebuilds."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ray import cloudpickle
from ray.exceptions import RayTaskError
from ray.tune.experiment import Trial
from ray.tune.schedulers import HyperBandForBOHB

from mmt_ray.errors import GpuError, GpuMemoryError, MmtRayError, WorkerLostError
from mmt_ray.search.groups import Group, GroupPlanner, SuggestConfigs
from mmt_ray.search.resources import MAX_ATTEMPTS

METRIC = "val_reward"
MAX_GROUP_ATTEMPTS = 2
"""A group of several trials that loses its worker this often in a row is split."""


class BohbScheduler(HyperBandForBOHB):
    """A Tune trial carries one group up to the next rung. Promoted trials continue in a new group.

    Tune takes no checkpoints. The worker saves one for each trial, and the group's config says which to load.
    """

    def __init__(self, planner: GroupPlanner, count_worker_slots: Callable[[], int]) -> None:
        ladder = planner.brackets.ladder
        super().__init__(
            metric=METRIC, mode="max", max_t=ladder.reduction**ladder.top, reduction_factor=ladder.reduction
        )
        self.brackets, self._planner, self._count_worker_slots = planner.brackets, planner, count_worker_slots
        self._lost_worker_counts: Counter[int] = Counter()
        self.error: MmtRayError | None = None
        """Why the study cannot continue for now."""

    def get_next_group(self, suggest_configs: SuggestConfigs) -> Group | None:
        """Return the group for Tune's next trial, if a worker slot is free."""
        if self.error or len(self._planner.active_groups) >= self._count_worker_slots():
            return None
        return self._planner.start_group(suggest_configs)

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        """A trial's number decides its bracket."""

    def choose_trial_to_run(self, tune_controller: Any, allow_recurse: bool = True) -> None:
        """No Tune trial is ever paused, and Tune starts new ones by itself."""

    def on_trial_remove(self, tune_controller: Any, trial: Trial) -> None:
        """Tune removes pending trials only when it shuts down."""

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        group = self._planner.active_groups[trial.config["trial"]]
        self._reset_attempts(group)
        if error := result.get("error"):
            self._fail_or_split(group, error)
            return self.STOP
        for epoch in result["epochs"]:
            self.brackets.record(epoch.trial, epoch.length, epoch.epoch, epoch.val_reward)
        for number, message in result["failures"]:
            self.brackets.fail(number, message)
        if result["training_iteration"] < group.stop and not all(self.brackets.trials[n].error for n in group.numbers):
            return self.CONTINUE
        self._planner.end_group(group)
        return self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        """The worker died, or raised an error that a retry may not meet. The trials continue from their checkpoints."""
        if (group := self._planner.active_groups.get(trial.config["trial"])) is None:
            return
        self._lost_worker_counts.update(group.numbers)
        attempt_count = self._lost_worker_counts[group.numbers[0]]
        error = cloudpickle.loads(Path(trial.pickled_error_file).read_bytes()) if trial.pickled_error_file else None
        cause = error.cause if isinstance(error, RayTaskError) else None
        # A group can shrink to fit beside other processes, but a single trial is not to blame for them.
        is_too_large = isinstance(cause, GpuMemoryError) and (len(group.numbers) > 1 or not isinstance(cause, GpuError))
        if cause is not None and not is_too_large:
            if attempt_count >= MAX_ATTEMPTS:
                self.error = MmtRayError(
                    f"Trial {group.numbers[0]} failed {MAX_ATTEMPTS} consecutive times with a GPU or artifact storage "
                    f"error: {cause}. Fix it (mmt-ray doctor may help), and resume the study."
                )
        elif attempt_count >= (MAX_GROUP_ATTEMPTS if len(group.numbers) > 1 else MAX_ATTEMPTS):
            self._reset_attempts(group)
            self._fail_or_split(group, str(cause or WorkerLostError.from_attempts(MAX_ATTEMPTS)))
            return
        self._planner.end_group(group)

    def _reset_attempts(self, group: Group) -> None:
        for number in group.numbers:
            del self._lost_worker_counts[number]

    def _fail_or_split(self, group: Group, error: str) -> None:
        """An error of a whole group fails a trial only once that trial has met it alone."""
        self._planner.end_group(group, split=len(group.numbers) > 1)
        if len(group.numbers) == 1:
            self.brackets.fail(group.numbers[0], error)
