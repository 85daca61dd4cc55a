"""Users' Tune callbacks, which see one Tune trial for each of the study's trials, and not the groups."""

import logging
import math
from collections.abc import Sequence
from typing import Any

from ray.tune import Callback
from ray.tune.experiment import Trial

from mmt_ray.search.brackets import Brackets
from mmt_ray.store.records import Config, Result

_GROUP_KEYS = {"epochs", "failures", "config"}

log = logging.getLogger(__name__)


class TrialCallbacks(Callback):
    """A callback that raises is dropped with a warning, since the search matters more than its log."""

    def __init__(self, callbacks: Sequence[Callback], brackets: Brackets) -> None:
        self._callbacks, self._brackets = list(callbacks), brackets
        self._trials: list[Trial] = []
        self._unfinished_trials: dict[int, Trial] = {}

    def setup(self, *args: Any, **info: Any) -> None:
        self._call_hook("setup", *args, **info)

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self._call_hook("on_step_begin", iteration=iteration, trials=self._trials, **info)

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self._call_hook("on_step_end", iteration=iteration, trials=self._trials, **info)

    def on_experiment_end(self, trials: list[Trial], **info: Any) -> None:
        self._call_hook("on_experiment_end", trials=self._trials, **info)

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        for number, config in zip(trial.config["trials"], trial.config["configs"], strict=True):
            if number not in self._unfinished_trials:
                self._unfinished_trials[number] = _create_trial(trial, number, config)
                self._trials.append(self._unfinished_trials[number])
            member = self._unfinished_trials[number]
            member.set_config(member.config | {key: trial.config[key] for key in ("length", "start")})
            member.set_status(Trial.RUNNING)
            self._call_hook("on_trial_start", iteration=iteration, trials=self._trials, trial=member)

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        shared = {key: value for key, value in result.items() if key not in _GROUP_KEYS}
        for epoch in result.get("epochs", []):
            member = self._unfinished_trials[epoch.trial]
            values = shared | _get_metrics(epoch) | {"config": member.config, "trial_id": member.trial_id}
            progress = self._brackets.trials[epoch.trial]
            values["done"] = progress.state in ("complete", "stopped") and epoch.epoch == progress.epoch
            self._call_hook("on_trial_result", iteration=iteration, trials=self._trials, trial=member, result=values)
            member.update_last_result(values)
        self._end_trials(iteration)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._end_trials(iteration)

    def _end_trials(self, iteration: int) -> None:
        for number, member in list(self._unfinished_trials.items()):
            if (state := self._brackets.trials[number].state) == "paused":
                member.set_status(Trial.PAUSED)
            elif state != "running":
                del self._unfinished_trials[number]
                member.set_status(Trial.ERROR if state == "failed" else Trial.TERMINATED)
                hook = "on_trial_error" if state == "failed" else "on_trial_complete"
                self._call_hook(hook, iteration=iteration, trials=self._trials, trial=member)

    def _call_hook(self, hook: str, *args: Any, **kwargs: Any) -> None:
        for callback in list(self._callbacks):
            try:
                getattr(callback, hook)(*args, **kwargs)
            except Exception as error:
                log.warning("The callback %s failed, and is dropped: %r", type(callback).__name__, error)
                self._callbacks.remove(callback)


def _create_trial(group: Trial, number: int, config: Config) -> Trial:
    trial = Trial(
        group.trainable_name,
        config={"trial": number, **config},
        evaluated_params=dict(config),
        storage=group.storage,
        trial_name_creator=lambda _: f"trial-{number}",
        trial_dirname_creator=lambda trial: f"trial-{number}-{trial.trial_id}",
        stub=True,
    )
    trial.placement_group_factory = group.placement_group_factory
    trial.init_local_path()
    return trial


def _get_metrics(epoch: Result) -> dict[str, Any]:
    return {
        "val_reward": epoch.val_reward,
        "loss": math.nan if epoch.loss is None else epoch.loss,
        "validations": epoch.validations,
        "training_iteration": epoch.epoch,
        "time_this_iter_s": epoch.seconds,
    }
