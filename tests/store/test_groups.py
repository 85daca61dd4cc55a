"""The results of a group of trials are one transaction, on both databases."""

import pytest
import sqlalchemy as sa

from mmt_ray.store.records import Result
from tests.store.steps import CONFIG, EPOCHS, rows

RESULTS = [Result(trial, EPOCHS, epoch, trial + epoch / 10) for epoch in (1, 2) for trial in (0, 1)]
ERRORS, STATES = {2: "It diverged."}, {0: "paused", 1: "stopped", 2: "failed"}


@pytest.fixture(autouse=True)
def three_trials(lease):
    lease.add_trials(dict.fromkeys(range(3), (CONFIG, "random")))


def get_contents(store):
    """Return all tables but `studies`, whose lease is renewed meanwhile."""
    return {name: content for name, content in rows(store).items() if name != "studies"}


def test_one_write_holds_several_epochs_errors_and_states(store, lease):
    lease.add_results(RESULTS, ERRORS, STATES)
    assert [(t.state, t.epochs, t.val_reward, t.error) for t in store.trials(lease.study.id)] == [
        ("paused", 2, 0.2, None),
        ("stopped", 2, 1.2, None),
        ("failed", 0, None, "It diverged."),
    ]
    assert store.results(lease.study.id) == sorted(RESULTS, key=lambda result: (result.trial, result.epoch))


def test_a_repeated_write_changes_nothing(store, lease):
    lease.add_results(RESULTS, ERRORS, STATES)
    expected = get_contents(store)
    lease.add_results(RESULTS, ERRORS, STATES)
    assert get_contents(store) == expected


def test_a_write_that_overlaps_an_earlier_one_counts_only_its_new_epochs(store, lease):
    lease.add_results(RESULTS[:3], {}, {})
    lease.add_results(RESULTS[1:], {}, {})
    assert store.status("first").epochs == len(store.results(lease.study.id)) == 4


def test_a_write_whose_last_statement_fails_stores_nothing(store, lease):
    def reject_states(connection, cursor, statement, *_):
        if statement.startswith("UPDATE trials SET state"):
            raise RuntimeError("rejected")

    expected = get_contents(store)
    sa.event.listen(store.engine, "before_cursor_execute", reject_states)
    with pytest.raises(RuntimeError, match="rejected"):
        lease.add_results(RESULTS, ERRORS, STATES)
    assert get_contents(store) == expected
