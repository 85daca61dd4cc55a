"""The status of a running study, for the caller and as Ray metrics."""

import contextlib
import logging
import time
from collections.abc import Callable
from typing import Any, get_args

import sqlalchemy as sa
from ray.tune import Callback
from ray.util.metrics import Gauge

from mmt_ray.search.cluster import WAITING_MESSAGE, WAITING_SECONDS
from mmt_ray.store.records import Status, TrialState

REPORT_SECONDS = 0.5

log = logging.getLogger(__name__)


class Monitor(Callback):
    def __init__(self, status: Callable[[], Status], on_progress: Callable[[Status], None] | None) -> None:
        self._status, self._on_progress, self._reported = status, on_progress, -REPORT_SECONDS
        self._waiting_since: float | None = time.monotonic()
        tags = ("study", "method")
        self._spent = Gauge("mmt_epochs_spent", "Epochs that the study has spent.", tags)
        self._budget = Gauge("mmt_epochs_budget", "Epochs that the study may spend.", tags)
        self._best = Gauge("mmt_best_reward", "Best validation reward of a full training.", tags)
        self._trials = Gauge("mmt_trials", "Trials in each state.", (*tags, "state"))

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._waiting_since = None

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if self._waiting_since and time.monotonic() - self._waiting_since > WAITING_SECONDS:
            self._waiting_since = None
            log.warning(WAITING_MESSAGE)
        if time.monotonic() - self._reported >= REPORT_SECONDS:
            with contextlib.suppress(sa.exc.DBAPIError):  # the recorder waits an outage out
                self._publish(self._status())
            self._reported = time.monotonic()

    def _publish(self, status: Status) -> None:
        tags = {"study": status.study, "method": status.method}
        self._spent.set(status.epochs, tags)
        self._budget.set(status.budget_epochs, tags)
        if status.val_reward is not None:
            self._best.set(status.val_reward, tags)
        for state in get_args(TrialState):
            self._trials.set(status.trial_states.get(state, 0), tags | {"state": state})
        if self._on_progress:
            self._on_progress(status)
