"""A database that goes away, and a driver that does."""

import contextlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from mmt_ray.errors import MmtRayError
from mmt_ray.store import lease as leases
from mmt_ray.store.lease import Lease, LeaseLost
from mmt_ray.store.records import Result
from tests.services import wait_until
from tests.store.steps import CONFIG, EPOCHS, new_study, train

on_postgresql = pytest.mark.parametrize("store_url", ["postgresql"], indirect=True)
on_sqlite = pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)


@contextlib.contextmanager
def down(postgres):
    postgres.crash()
    try:
        yield
    finally:
        postgres.start()


def before_the_next_commit(store, action):
    pending = [action]
    sa.event.listen(store.engine, "commit", lambda connection: pending and pending.pop()(connection))


@on_postgresql
def test_a_short_outage_is_waited_out_with_no_result_lost_or_doubled(store, lease, postgres, caplog):
    train(lease, 0, 0.5)
    with ThreadPoolExecutor(1) as driver:
        with down(postgres):
            writing = driver.submit(train, lease, 1, 0.75)
            wait_until(lambda: "The store does not answer" in caplog.text)
        writing.result()
    status = store.status("first")
    assert (status.state, status.epochs, status.val_reward) == ("running", 2 * EPOCHS, 0.75)
    assert not lease.stop_requested.is_set()


@on_postgresql
def test_a_long_outage_ends_with_advice_and_without_the_password(store, study, postgres, monkeypatch):
    monkeypatch.setattr(leases, "OUTAGE_SECONDS", 0)
    lease = Lease(store, study)
    lease.take_back()
    with down(postgres), pytest.raises(MmtRayError, match="resume the study") as caught:
        train(lease, 0, 0.5)
    assert postgres.password not in str(caught.getrepr(style="short"))
    assert store.trials(study.id) == []


def test_a_write_whose_answer_was_lost_is_repeated_and_counts_once(no_renewals, store, lease, caplog):
    def commit_and_hang_up(connection):
        connection.connection.commit()
        raise sa.exc.OperationalError("COMMIT", None, ConnectionResetError())

    lease.add_trials({0: (CONFIG, "first")})
    before_the_next_commit(store, commit_and_hang_up)
    lease.add_results([Result(0, EPOCHS, 1, 0.5)], {}, {})
    assert "The store does not answer" in caplog.text
    assert store.status("first").epochs == len(store.results(lease.study.id)) == 1


@on_postgresql
def test_a_driver_that_freezes_inside_a_write_does_not_lock_out_the_next(no_renewals, store, study, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 1)
    frozen, successor = Lease(store, study), Lease(store, study)
    with ThreadPoolExecutor(1) as other, frozen.held():
        before_the_next_commit(store, lambda _: other.submit(successor.take_back).result(timeout=30))
        with pytest.raises(LeaseLost):
            frozen.add_trials({0: (CONFIG, "first")})
    assert store.trials(study.id) == []


@on_sqlite
def test_a_locked_file_is_waited_for(no_renewals, store, lease, caplog):
    sa.event.listen(store.engine, "checkout", lambda connection, *_: connection.execute("PRAGMA busy_timeout = 0"))
    with ThreadPoolExecutor(1) as driver:
        with contextlib.closing(sqlite3.connect(store.location)) as other:
            other.execute("BEGIN EXCLUSIVE")
            writing = driver.submit(train, lease, 0, 0.5)
            wait_until(lambda: "The store does not answer" in caplog.text)
        writing.result()
    assert store.status("first").epochs == EPOCHS


def test_a_store_that_is_read_only_says_so_and_is_not_waited_for(store, study, monkeypatch):
    monkeypatch.setattr(leases, "OUTAGE_SECONDS", 0)
    read_only = "PRAGMA query_only = ON" if store.engine.name == "sqlite" else "SET TRANSACTION READ ONLY"
    sa.event.listen(store.engine, "begin", lambda connection: connection.connection.cursor().execute(read_only))
    for write in (lambda: new_study(store, "second"), lambda: store.delete(study), Lease(store, study).take_back):
        with pytest.raises(MmtRayError, match=r"read-?only"):
            write()
    assert [status.study for status in store.statuses()] == ["first"]
