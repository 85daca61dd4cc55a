"""Writing runs and their results, inside a transaction of the caller's. Every write is safe to repeat."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from mmt_ray.store import database
from mmt_ray.store.records import Result, Run, Study
from mmt_ray.store.tables import results, runs


def run_id(study: Study, run: Run, length: int | None = None) -> sa.ScalarSelect[int]:
    """Without a `length`, of the full training."""
    return sa.select(runs.c.id).filter_by(**_key(study, run, length)).scalar_subquery()


def add_run(
    connection: sa.Connection, study: Study, run: Run, epochs: Sequence[Result], error: str | None = None
) -> None:
    """Insert a run on a replicate seed, with all of its epochs or with its error."""
    values = _key(study, run, None) | {"error": error and database.storable(error)}
    connection.execute(database.insert(connection.engine, runs).values(**values).on_conflict_do_nothing())
    _insert_results(connection, study, run, epochs)


def add_search_results(connection: sa.Connection, study: Study, epochs: Sequence[Result]) -> list[Result]:
    """Insert the epochs of a group, which share one length, and return those that are new."""
    keys = [_key(study, study.search_run(trial), epochs[0].length) for trial in {epoch.trial for epoch in epochs}]
    if keys:
        connection.execute(database.insert(connection.engine, runs).on_conflict_do_nothing(), keys)
    return _insert_results(connection, study, study.search_run(0), epochs)


def _insert_results(
    connection: sa.Connection, study: Study, reference_run: Run, epochs: Sequence[Result]
) -> list[Result]:
    """Insert epochs of existing runs that have the role and seed of `reference_run`, and return those that are new."""
    if not epochs:
        return []
    shared_key = {
        name: value for name, value in _key(study, reference_run, epochs[0].length).items() if name != "trial"
    }
    query = sa.select(runs.c.trial, runs.c.id).filter_by(**shared_key)
    run_ids = dict(connection.execute(query.where(runs.c.trial.in_({epoch.trial for epoch in epochs}))).all())
    columns = ("epoch", "val_reward", "validations", "loss", "seconds", "node")
    rows = [
        {"run_id": run_ids[epoch.trial], "recorded": time.time(), **{name: getattr(epoch, name) for name in columns}}
        for epoch in epochs
    ]
    insert = database.insert(connection.engine, results).on_conflict_do_nothing()
    inserted = set(map(tuple, connection.execute(insert.returning(results.c.run_id, results.c.epoch), rows)))
    return [epoch for epoch in epochs if (run_ids[epoch.trial], epoch.epoch) in inserted]


def _key(study: Study, run: Run, length: int | None) -> dict[str, Any]:
    return {"study_id": study.id, **asdict(run), "length": length or study.experiment.train.epochs}
