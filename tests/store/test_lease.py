"""One driver at a time, on both databases."""

import contextlib

import pytest

from mmt_ray.errors import InputError, MmtRayError, StudyInterrupted
from mmt_ray.store import lease as leases
from mmt_ray.store.lease import Lease, LeaseLost
from mmt_ray.store.records import Result
from tests.services import wait_until
from tests.store.steps import BRACKETS, CONFIG, EPOCHS, EVALUATION, experiment, let_time_pass, new_study, rows, train

ADDRESS = "http://127.0.0.1:8265"


@pytest.fixture(autouse=True)
def quick_renewals(monkeypatch):
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.05)


def test_a_second_driver_is_refused_and_the_first_goes_on(store, lease):
    with pytest.raises(InputError, match="Another driver is running 'first'"), Lease(store, lease.study).held():
        pass
    train(lease, 0, 0.5)
    status = store.status("first")
    assert (status.state, status.epochs) == ("running", EPOCHS)


def test_a_living_driver_renews_its_lease_without_writing_results(store, lease):
    let_time_pass(store)
    assert wait_until(lambda: store.status("first").state == "running")


def test_a_dead_drivers_study_shows_as_interrupted_and_its_trials_as_paused(no_renewals, store, lease):
    lease.add_trials({0: (CONFIG, "first")})
    assert store.status("first").trial_states == {"running": 1}
    let_time_pass(store)
    [listed] = store.statuses()
    assert (listed.state, listed.trial_states) == ("interrupted", {"paused": 1})
    assert store.trials(lease.study.id)[0].state == "paused"


def test_a_study_that_no_driver_takes_shows_as_interrupted(store, study):
    let_time_pass(store)
    assert store.status("first").state == "interrupted"


def test_a_new_driver_waits_for_a_dead_ones_lease_to_lapse(no_renewals, store, lease, monkeypatch):
    waits = []

    def sleep(seconds):
        waits.append(seconds)
        if len(waits) == 3:
            let_time_pass(store)

    monkeypatch.setattr(leases.time, "sleep", sleep)
    with Lease(store, lease.study).held():
        assert (len(waits), store.status("first").state) == (3, "running")


def test_a_driver_that_slept_goes_on_if_nobody_took_over(no_renewals, store, lease):
    let_time_pass(store)
    train(lease, 0, 0.5)
    assert store.status("first").state == "running"


def test_a_driver_that_lost_its_lease_cannot_write(no_renewals, store, lease):
    train(lease, 0, 0.5)
    let_time_pass(store)
    writes = [
        lambda: lease.add_trials({1: (CONFIG, "random")}),
        lambda: lease.add_results([Result(0, 9, 1, 0.9)], {}, {0: "running"}),
        lambda: lease.add_results([], {0: "Late."}, {0: "failed"}),
        lambda: lease.revise(experiment({"search.budget": 6}), BRACKETS),
        lambda: lease.launch(ADDRESS, "job"),
        lambda: lease.hand_over(ADDRESS, "job"),
        lambda: lease.finish([], EVALUATION),
        lease.forget_failures,
    ]
    with Lease(store, lease.study).held():
        before = rows(store)
        for write in writes:
            with pytest.raises(LeaseLost):
                write()
        assert rows(store) == before


def test_a_driver_that_lost_its_lease_does_not_end_its_successors_study(no_renewals, store, study):
    with contextlib.ExitStack() as successor:
        with contextlib.suppress(RuntimeError), Lease(store, study).held():
            let_time_pass(store)
            successor.enter_context(Lease(store, study).held())
            raise RuntimeError("Late.")
        status = store.status("first")
    assert (status.state, status.error) == ("running", None)


def test_a_driver_that_no_longer_has_the_lease_is_told_to_stop(lease):
    lease.hand_over(ADDRESS, "job")
    assert wait_until(lease.stop_requested.is_set)


@pytest.mark.parametrize(
    ("cause", "state", "error"),
    [
        (KeyboardInterrupt(), "interrupted", None),
        (StudyInterrupted("Stopped."), "interrupted", None),
        (InputError("No such node."), "interrupted", "No such node."),
        (MmtRayError("All failed."), "failed", "All failed."),
        (MemoryError(), "failed", "MemoryError()"),
    ],
)
def test_how_a_driver_ended_is_recorded_until_the_next_one_starts(store, study, cause, state, error):
    with pytest.raises(type(cause)), Lease(store, study).held():
        raise cause
    ended = store.status("first")
    with Lease(store, study).held():
        resumed = store.status("first")
    assert [(ended.state, ended.error), (resumed.state, resumed.error)] == [(state, error), ("running", None)]


def test_a_driver_that_leaves_without_finishing_frees_the_study_at_once(store, study):
    with Lease(store, study).held():
        pass
    assert store.status("first").state == "interrupted"


def test_ctrl_c_just_after_the_end_leaves_the_study_finished(store, study):
    lease = Lease(store, study)
    with contextlib.suppress(KeyboardInterrupt), lease.held():
        train(lease, 0, 0.5)
        lease.finish([], EVALUATION)
        raise KeyboardInterrupt
    assert store.status("first").state == "finished"


def test_a_deleted_study_cannot_be_taken_even_if_its_name_is_in_use_again(store, study):
    store.delete(study)
    new_study(store, "first")
    with pytest.raises(InputError, match="'first' was deleted"), Lease(store, study).held():
        pass


def test_a_stop_request_reaches_its_driver_and_no_other(store, lease):
    other = Lease(store, new_study(store, "second"))
    with other.held():
        store.request_stop(lease.study)
        other.forget_failures()
        assert wait_until(lease.stop_requested.is_set)
        assert not other.stop_requested.is_set()


def test_a_stop_request_to_a_dead_driver_does_not_stop_the_next(no_renewals, store, lease):
    store.request_stop(lease.study)
    let_time_pass(store)
    store.request_stop(lease.study)
    successor = Lease(store, lease.study)
    with successor.held():
        successor.forget_failures()
    assert not successor.stop_requested.is_set()


def test_a_job_takes_over_a_study_and_a_stop_request_that_came_meanwhile(store, study):
    submitter, job = Lease(store, study), Lease(store, study)
    with submitter.held():
        submitter.hand_over(ADDRESS, "job")
    assert (store.status("first").state, store.study("first").launched) == ("running", False)
    store.request_stop(study)
    with job.held():
        job.launch(job.study.address, job.study.job)
    found = store.study("first")
    assert (found.address, found.job, found.launched) == (ADDRESS, "job", True)
    assert job.stop_requested.is_set()


def test_a_study_stays_running_while_its_job_is_slow_to_start(store, lease):
    lease.hand_over(ADDRESS, "job")
    let_time_pass(store)
    assert store.status("first").state == "interrupted"
    lease.hold_for_job()
    assert store.status("first").state == "running"


def test_a_study_is_taken_back_from_a_job_that_did_not_start(store, lease):
    lease.hand_over(ADDRESS, "job")
    lease.take_back()
    train(lease, 0, 0.5)
    assert store.status("first").epochs == EPOCHS
