"""What a driver does to a store, without any training."""

import sqlalchemy as sa

from mmt_ray.experiment import validate, with_settings
from mmt_ray.store import lease as leases
from mmt_ray.store.lease import Lease
from mmt_ray.store.records import Result
from mmt_ray.store.store import Store
from mmt_ray.store.tables import metadata, studies
from tests.builders import EXPERIMENT

EPOCHS = EXPERIMENT["train"]["epochs"]
BRACKETS = [(0, 3), (1, 1)]
FINGERPRINT = "f" * 64
CONFIG = {"train.learning_rate": 0.01}
EVALUATION = {
    "val_reward": 0.75,
    "test_reward": 0.7,
    "metric": "accuracy",
    "val_metrics": {"intake": 0.8},
    "test_metrics": {"intake": None},
}


def experiment(settings=None):
    return with_settings(validate(EXPERIMENT), settings or {})


def new_study(store, name="first", settings=None, artifacts=None):
    return store.create(name, experiment(settings), BRACKETS, FINGERPRINT, artifacts)


def train(lease, trial, reward, epochs=EPOCHS):
    """Record a trial that is complete, or was stopped after fewer epochs."""
    lease.add_trials({trial: (CONFIG, "random")})
    end = "complete" if epochs == EPOCHS else "stopped"
    for epoch in range(1, epochs + 1):
        lease.add_results([Result(trial, EPOCHS, epoch, reward)], {}, {trial: end} if epoch == epochs else {})


def finish(store, study, rewards=(0.5, 0.75)):
    lease = Lease(store, study)
    with lease.held():
        for trial, reward in enumerate(rewards):
            train(lease, trial, reward)
        lease.finish(store.winner(study), EVALUATION)
    return lease.study


def open_and_finish(url, artifacts, rewards):
    """A whole life of a driver, for a thread or a process of its own. Returns the study's name."""
    with Store(url, create=True) as store:
        return finish(store, new_study(store, None, artifacts=artifacts), rewards).name


def let_time_pass(store):
    """As if more than a lease's length had gone by on the database's clock."""
    with store.engine.begin() as connection:
        connection.execute(studies.update().values(lease_until=studies.c.lease_until - leases.LEASE_SECONDS - 60))


def rows(store):
    """All that the database holds, by table."""
    with store.engine.connect() as connection:
        return {
            name: connection.execute(sa.select(table).order_by(*table.primary_key)).all()
            for name, table in metadata.tables.items()
        }
