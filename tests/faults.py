"""Faults in a running search, and what must hold after them. The tests and the fault benchmark share this."""

import itertools
import os
import signal
import time
from collections import Counter

import psutil
import pytest
import sqlalchemy as sa

from mmt_ray.errors import InputError
from mmt_ray.store.store import Store
from tests.builders import write_experiment
from tests.commands import Terminal
from tests.services import still_alive, wait_until

KINDS = ("ctrl_c", "kill_driver", "kill_worker", "remove_node", "restart_database")
BUDGET, EPOCHS = 6, 9
"""Too few trials for BOHB's model, so the picks follow from the seed whatever order the results come in."""
SETTINGS = {
    "search.budget": BUDGET,
    "train.epochs": EPOCHS,
    "train.device": "auto",
    "search.trainable": "tests.stand_ins:SlowTrainable",
}
GROUP_SETTINGS = {"resources.trials_per_worker": 3, "train.precision": "fp32"}
LOSS_TOLERANCE, REWARD_TOLERANCE = 1e-3, 0.025
"""Regrouping changes the order of summation. That can move one of the 80 validation rows across the threshold."""


class Rig:
    """Grouped studies on PostgreSQL and S3, each of which must end as one that met no fault, up to rounding."""

    def __init__(self, folder, postgres, s3, cluster):
        self.postgres, self.s3, self.cluster = postgres, s3, cluster
        self.url, self.artifacts = postgres.new_database(), s3.new_prefix()
        self.experiment, self._numbers = write_experiment(folder, SETTINGS | GROUP_SETTINGS), itertools.count()
        self.terminal = Terminal(
            folder, **cluster.environment, MMT_RAY_STORE=self.url, MMT_RAY_ARTIFACTS=self.artifacts
        )
        self.store = Store(self.url)
        self.unbroken = None
        self.unbroken = self.run([])

    def run(self, faults, embedded=False):
        """Run a study through (kind, epochs spent, seconds after that) faults, and check how it ends."""
        self.study, self.embedded, self.started = f"study-{next(self._numbers)}", embedded, []
        self.landed = []
        self._launch()
        for kind, epochs, seconds in faults:
            wait_until(lambda epochs=epochs: self._ended() or self._spent() >= epochs, what=f"{epochs} epochs")
            time.sleep(seconds)
            if not self._ended() and getattr(self, kind)() is not False:
                self.landed.append(kind)
        assert self.driver.wait().code == 0, self.driver.err
        return self._check()

    def _launch(self):
        where = [] if self.embedded else ["--address", self.cluster.address]
        exists = self.study in [status.study for status in self.store.statuses()]
        words = ["resume", self.study] if exists else ["search", self.experiment, "--study", self.study]
        self.driver = self.terminal.start(*words, *where)

    def _ended(self):
        return self.driver.process.poll() is not None

    def _spent(self):
        try:
            return self.store.status(self.study).epochs
        except (InputError, sa.exc.DBAPIError):
            return 0

    def _note_processes(self):
        self.started += psutil.Process(self.driver.process.pid).children(recursive=True)

    def ctrl_c(self):
        self._note_processes()
        os.killpg(self.driver.process.pid, signal.SIGINT)
        self.driver.wait()
        assert self.driver.code in (0, 130, -signal.SIGINT), self.driver.err  # 0: it had trained all there was
        self._launch()

    def kill_driver(self):
        self._note_processes()
        self.driver.process.kill()
        self.driver.wait()
        self._launch()

    def kill_worker(self):
        parents = [self.driver.process] if self.embedded else self.cluster.workers

        def training():
            family = [child for parent in parents for child in psutil.Process(parent.pid).children(recursive=True)]
            return [process for process in family if _title(process).startswith(f"ray::{self.study} trial")]

        workers = wait_until(lambda: self._ended() or training(), what="a trial's worker")
        if workers is True:
            return False
        return workers[0].kill()

    def remove_node(self):
        self.cluster.remove_worker()
        self.cluster.add_worker()

    def restart_database(self):
        self.postgres.crash()
        time.sleep(2)
        self.postgres.start()

    def _check(self):
        status, study = self.store.status(self.study), self.store.study(self.study)
        results = self.store.results(study.id)
        assert status.state == "finished"
        assert status.epochs == len(results) == BUDGET * EPOCHS
        assert not [name for name in self.s3.names(self.artifacts) if name.startswith(study.files.checkpoints)]
        assert get_largest_group_size(results) > 1
        trials = self.store.trials(study.id)
        outcome = {
            "epochs": [(result.trial, result.length, result.epoch) for result in results],
            "trials": [(trial.trial, trial.state, trial.epochs, trial.config, trial.origin) for trial in trials],
            "losses": [result.loss for result in results],
            "rewards": [*(record.val_reward for record in (*results, *trials, status)), status.test_reward],
        }
        if expected := self.unbroken:
            assert outcome["epochs"] == expected["epochs"]
            assert outcome["trials"] == expected["trials"]
            assert outcome["losses"] == pytest.approx(expected["losses"], rel=LOSS_TOLERANCE)
            assert outcome["rewards"] == pytest.approx(expected["rewards"], abs=REWARD_TOLERANCE)
        wait_until(lambda: not still_alive(self.started), what="the drivers' processes to end")
        wait_until(lambda: not self.cluster.trial_actors(), what="the trials' actors to end")
        return outcome


def get_largest_group_size(results):
    """The trials of a group share one measurement of each epoch's duration."""
    return max(Counter((result.length, result.epoch, result.seconds) for result in results).values())


def _title(process):
    try:
        return " ".join(process.cmdline())
    except psutil.Error:
        return ""
