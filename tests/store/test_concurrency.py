"""Many clients at once, on both databases."""

import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import pytest

from mmt_ray.errors import InputError
from mmt_ray.store import lease as leases
from mmt_ray.store.lease import Lease
from mmt_ray.store.store import Store
from tests.services import wait_until
from tests.store.steps import EPOCHS, open_and_finish, train


def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "psycopg", "alembic.command", "tests.store.steps"])  # import them once
    return ProcessPoolExecutor(4, context)


def threads():
    return ThreadPoolExecutor(8)


@pytest.mark.parametrize("pool", [threads, processes])
def test_many_drivers_set_up_one_new_store_and_each_finishes_its_own_study(store_url, tmp_path, pool):
    rewards = [[driver + trial / 10 for trial in range(3)] for driver in range(8)]
    with pool() as drivers:
        names = list(drivers.map(partial(open_and_finish, store_url, tmp_path), rewards))
    with Store(store_url) as store:
        assert {s.study: (s.state, s.epochs) for s in store.statuses()} == dict.fromkeys(names, ("finished", 9))
        assert [[trial.val_reward for trial in store.trials(store.study(name).id)] for name in names] == rewards


def test_threads_set_up_different_stores_at_once(tmp_path):
    places = [tmp_path / str(number) for number in range(8)]
    with threads() as drivers:
        names = list(drivers.map(lambda place: open_and_finish(place, None, [0.5]), places))
    for place, name in zip(places, names, strict=True):
        with Store(place) as store:
            assert [status.study for status in store.statuses()] == [name]


def test_the_same_result_from_many_threads_counts_once(store, lease):
    with threads() as writers:
        list(writers.map(lambda _: train(lease, 0, 0.5), range(8)))
    assert store.status("first").epochs == len(store.results(lease.study.id)) == EPOCHS


def test_of_drivers_that_start_together_exactly_one_runs(store, study, monkeypatch):
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.05)
    together, outcomes = threading.Barrier(4), []

    def drive(_):
        together.wait()
        try:
            with Lease(store, study).held():
                outcomes.append("ran")
                wait_until(lambda: len(outcomes) == together.parties)
        except InputError:
            outcomes.append("refused")

    with threads() as drivers:
        list(drivers.map(drive, range(together.parties)))
    assert sorted(outcomes) == ["ran", "refused", "refused", "refused"]
